"""A `deploy` step's run: makes its revision once, and sees the rollout through."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING

from stoker.control.endpoints.endpoint import Endpoint
from stoker.control.endpoints.refusals import iso_time
from stoker.control.registry import Update
from stoker.control.runs.deploying import Deployment
from stoker.control.runs.run import Outcome, Run
from stoker.control.showing import status
from stoker.core.runs.shipping import shipper_of
from stoker.core.schedules.duty import Mode
from stoker.spec.errors import SpecError
from stoker.store import tables
from stoker.store.records import RevisionRecord
from stoker.store.runs import RunRecord
from stoker.store.schema import StoreError

if TYPE_CHECKING:
    from stoker.control.runs.runs import Runs


class DeployRun(Run):
    """Its revision names it, so a restart at any moment finds out whether there is one."""

    def __init__(self, record: RunRecord, parent: Run | None, runs: "Runs") -> None:
        super().__init__(record, parent, runs)
        self._deployment = Deployment(self)
        self._name = self._deployment.name
        self._is_preview = bool(self._deployment.spec.preview)
        self._watched: Endpoint | None = None
        self._has_succeeded = False

    @property
    def waiting_for(self) -> str | None:
        if self._watched and (rollout := status.rollout_of(self._watched)):
            how = f" ({rollout.detail.removeprefix('waiting for ')})" if rollout.detail else ""
            return f"revision {rollout.revision} of {self._watched.name}{how}"
        return self._deployment.chores.waiting_for

    async def work(self) -> Outcome:
        if self.record.state == "queued":
            await self.save(state="running", started_at=time.time(), attempts=1)
        try:
            self.folders.output.mkdir(parents=True, exist_ok=True)
            (self.folders.output / "url").write_text(f"{self._url}\n")
            has_revision = await self._own_revisions() or await self._make_revision()
            news = await self._see_through() if has_revision else f"{self._name} has these very files already"
        except (OSError, StoreError) as error:
            raise SpecError(f"The server's disk failed it: {error}") from None
        self._has_succeeded = True
        self.output(news)
        return Outcome(0, news)

    async def wind_down(self) -> None:
        """A revision that is cancelled does not go live later, and a preview that never served is not left behind."""
        registry = self.runs.registry
        if self._has_succeeded:
            return
        async with registry.lock:
            endpoint = registry.endpoints.get(self._name)
            if not (endpoint and (fleet := endpoint.rollout.candidate) and self._is_own(fleet.version.record)):
                return
            if self._is_preview:
                with suppress(StoreError):  # it still expires
                    await registry.commit(Update(removed_workloads=[self._name]))
            elif serving := endpoint.rollout.serving:
                endpoint.rollout.abandon()
                serving.reporter.event(f"revision {serving.version.number} keeps serving")
                endpoint.reconcile()

    @property
    def _url(self) -> str:
        return f"{self.runs.control.gateway_url}/endpoints/{self._name}"

    def _is_own(self, revision: RevisionRecord) -> bool:
        return shipper_of(revision.pins) == self.record.id

    async def _own_revisions(self) -> list[RevisionRecord]:
        """An apply carries the weights on to further ones."""
        return list(filter(self._is_own, await self.runs.services.store.run(tables.revisions, self._name)))

    async def _make_revision(self) -> bool:
        """False if there is nothing to change."""
        while True:
            like = (await self._at_rest()).rollout.newest.version
            if (version := await self._deployment.version_after(like)) is None:
                return False
            if await self._deployment.commit(version, like):
                return True

    async def _at_rest(self) -> Endpoint:
        """Once it is known whether the revision that it would build on works."""
        while True:
            endpoint = self._deployment.target()
            rollout, name = status.rollout_of(endpoint), endpoint.name
            if rollout and rollout.canary_percent and not self._is_preview:
                raise SpecError(f"{name} has a canary. `stoker promote {name}` or `stoker rollback {name}` first.")
            if not (rollout and rollout.state == "starting"):
                return endpoint
            await self._news_of(endpoint)

    async def _see_through(self) -> str:
        """Raises SpecError if it will never serve."""
        name = self._name
        while endpoint := self.runs.registry.endpoints.get(name):
            shown, serving = status.rollout_of(endpoint), endpoint.rollout.serving
            on_trial = endpoint.rollout.candidate or endpoint.rollout.last_failed
            if serving and self._is_own(record := serving.version.record):
                if self._is_preview and record.expires_at:
                    return f"a preview is at {self._url} until {iso_time(record.expires_at)}"
                return f"{name} serves revision {record.number} at {self._url}"
            if not (shown and on_trial and self._is_own(on_trial.version.record)):
                return await self._how_it_ended()
            if shown.state == "failed":
                for line in shown.output:
                    self.output(line)
                raise self._failure(shown.revision, shown.detail or "")
            if shown.state == "deferred" and endpoint.duty.mode is not Mode.IN_HOURS:
                hours = "it is outside its hours, and " * (endpoint.duty.mode is not Mode.STOPPED)
                return f"revision {shown.revision} of {name} is stored, but has not started: {hours}{shown.detail}"
            await self._news_of(endpoint)
        raise SpecError(f"{name} was removed meanwhile.")

    async def _how_it_ended(self) -> str:
        """Before a restart, or before another change."""
        own = await self._own_revisions()
        if served := next((record for record in own if record.status == "replaced"), None):
            return f"{self._name} served revision {served.number}, which a later change has replaced"
        if own and own[-1].status == "failed":
            raise self._failure(own[-1].number, own[-1].note)
        raise SpecError(f"A later change to {self._name} overtook its revision.")

    def _failure(self, revision: int, why: str) -> SpecError:
        endpoint = self.runs.registry.endpoints.get(self._name)
        serving = endpoint.rollout.serving if endpoint else None
        old = f" Revision {serving.version.number} keeps serving." if serving else ""
        return SpecError(f"Revision {revision} of {self._name} failed: {why.rstrip('.')}.{old}")

    async def _news_of(self, endpoint: Endpoint) -> None:
        self._watched = endpoint
        try:
            await endpoint.next_look()
        finally:
            self._watched = None
