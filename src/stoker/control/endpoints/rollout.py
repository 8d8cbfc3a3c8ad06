"""Which of an endpoint's revisions serves, which is on trial, and which are on their way out."""

import math
from collections.abc import Callable

from stoker.control.endpoints.fleet import Fleet
from stoker.control.endpoints.version import Version


class Rollout:
    def __init__(self, make_fleet: Callable[[Version], Fleet]) -> None:
        self.serving: Fleet | None = None
        self.candidate: Fleet | None = None
        self.retired: list[Fleet] = []
        self.last_failed: Fleet | None = None  # until the next apply or rollback
        self.last_number = 0
        self._make_fleet = make_fleet
        self._stays_awake = False

    @property
    def newest(self) -> Fleet:
        fleet = self.candidate or self.serving
        assert fleet is not None
        return fleet

    @property
    def main(self) -> Fleet:
        """The one that takes the requests."""
        return self.serving or self.newest

    @property
    def canary_percent(self) -> int:
        candidate = self.candidate
        if candidate is None or not candidate.is_proven or candidate.shut_out_by:
            return 0
        is_blocked = not candidate.ready() and any(slot.is_blocked for slot in candidate.slots)
        return 0 if is_blocked else candidate.version.record.canary_percent or 0

    @property
    def is_under_way(self) -> bool:
        trial = self.candidate.slots if self.candidate and not self.candidate.is_proven else []
        return bool(self.retired) or self.newest.is_preparing or any(not slot.is_blocked for slot in trial)

    def fleets(self) -> list[Fleet]:
        return [fleet for fleet in (self.serving, self.candidate) if fleet and not fleet.is_retired] + self.retired

    def restore(self, version: Version) -> None:
        """Call this for each stored revision that is live, and for the newest, oldest first."""
        self.last_number = version.number
        if version.record.status == "serving":
            self._retire(self.serving, "replaced")
            self.serving = self._make_fleet(version)
        elif version.record.status in ("pending", "canary"):
            self.abandon()
            self.candidate = self._make_fleet(version)

    def carry_on(self) -> None:
        """After a restart, call this only once survivors are adopted, or a replica could be started beside its twin."""
        if self.candidate and not self.candidate.is_proven:
            self.candidate.prepare()

    def adopt(self, version: Version, is_forced: bool, stays_awake: bool) -> None:
        """Unless it is forced, a revision takes over the replicas of one that runs in the same way."""
        self.last_number, self.last_failed, self._stays_awake = version.number, None, stays_awake
        if self.serving and version.runs_as(self.serving.version) and not is_forced:
            self.abandon()
            self._hand_on(self.serving, version, "replaced", status="serving", canary_percent=None)
        elif (fleet := self.candidate) and version.runs_as(fleet.version) and not fleet.failure and not is_forced:
            self._hand_on(fleet, version, "dropped")
        else:
            self._try(version)

    def abandon(self) -> None:
        self._retire(self.candidate, "dropped")
        self.candidate = None

    def end(self) -> None:
        self.retired = self.fleets()
        for fleet in self.retired:
            fleet.is_retired = True

    def advance(self) -> None:
        for fleet in [fleet for fleet in self.retired if fleet.is_empty]:
            self.retired.remove(fleet)
            fleet.end()
        if (candidate := self.candidate) is None or candidate.is_retired:
            return
        record = candidate.version.record
        is_canary = bool(self.serving and record.canary_percent)
        candidate.predecessor = None if is_canary else self.serving
        if candidate.failure and self.serving and not candidate.ready():
            candidate.record(status="failed", note=candidate.services.secrets.mask.apply(str(candidate.failure)))
            self._retire(candidate, "failed")
            self.candidate, self.last_failed = None, candidate
            candidate.reporter.event(f"revision {self.serving.version.number} keeps serving")
        elif candidate.is_proven and not is_canary:
            candidate.record(status="serving", canary_percent=None)  # first, so that a kill never leaves none
            self._retire(self.serving, "replaced")
            self.serving, self.candidate, candidate.predecessor = candidate, None, None
            candidate.reporter.event(f"revision {record.number} is serving")
            if not self._stays_awake:
                candidate.woke_at = -math.inf
        elif candidate.is_proven and record.status == "pending":
            candidate.record(status="canary")
            candidate.reporter.event(f"revision {record.number} takes {record.canary_percent}% of requests")

    def _try(self, version: Version) -> None:
        self.abandon()
        self.candidate = self._make_fleet(version)
        self.carry_on()

    def _retire(self, fleet: Fleet | None, status: str) -> None:
        if fleet:
            fleet.record(status="failed" if fleet.failure and not fleet.is_proven else status)
            fleet.is_retired = True
            self.retired.append(fleet)

    @staticmethod
    def _hand_on(fleet: Fleet, version: Version, old_status: str, **fields: object) -> None:
        old, fleet.version = fleet.version, version.with_images_of(fleet.version)
        known = version.carrying(old.record.payload).record.payload if fleet.build else old.record.payload
        fleet.record(learnt=old.record.learnt, payload=known, **fields)
        fleet.services.keep_revision(old.changed(status=old_status).record)
