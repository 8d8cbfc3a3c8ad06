"""Carries out the lifecycle's decisions for one fleet."""

import math
from dataclasses import dataclass
from time import monotonic

from stoker.control.endpoints.fleet import Fleet
from stoker.control.endpoints.slot import Slot
from stoker.core.endpoints.lifecycle import Replica, Snapshot, Stage, decide
from stoker.core.room.guarantees import Home, assign_homes
from stoker.core.room.turns import Rank
from stoker.core.schedules.duty import Duty, Mode
from stoker.gateway.route import Route
from stoker.spec.units import format_duration


@dataclass(frozen=True)
class Part:
    """What falls to one fleet of what its endpoint has to do."""

    floor: int
    for_load: int
    held_requests: int


def steer(fleet: Fleet, part: Part | None, duty: Duty, route: Route, now: float) -> float:
    """A fleet with no part drains. Returns when to look again."""
    last_used = max(route.last_used, fleet.woke_at)
    if fleet.failure and fleet.is_proven and part and now >= fleet.retry_at and not fleet.slots:
        # With nobody calling, trying again would only take the card. The next request tries instead.
        fleet.is_summoned = duty.is_open and now < last_used + duty.sleep_after
        if not (fleet.is_summoned or part.floor):
            fleet.failure = None
    if fleet.ready() and now >= fleet.retry_at:
        fleet.failure = None  # a further replica's
    if fleet.is_proven and (fleet.ready() or not duty.is_open):
        fleet.is_summoned = False
    fleet.may_doze = duty.is_open and part is not None and not (fleet.bar and fleet.bar.budget.stop_work)
    for dozer in () if fleet.may_doze else fleet.dozers:
        dozer.end()
    slots = list(fleet.slots)
    is_server = fleet.is_proxied  # its slot watches its health, and its requests may take as long as they do
    snapshot = Snapshot(
        tuple(
            Replica(
                Stage.WAITING if s.is_blocked else s.stage,  # a pod that can't be had keeps nothing awake
                (now if is_server else s.link.last_progress) if s.link and s.link.owed else None,
            )
            for s in slots
        ),
        last_used,
        duty.sleep_after,
        fleet.policy.predict_timeout,
        floor=part.floor if part else 0,
        for_load=part.for_load if part else 0,
        open_requests=route.open_requests,
        held_requests=part.held_requests if part else 0,
        is_open=duty.is_open and part is not None,
        is_summoned=fleet.is_summoned and duty.mode is not Mode.STOPPED and part is not None,
        retry_at=fleet.retry_at,
        most=fleet.most_replicas,
    )
    steps = decide(snapshot, now)
    fleet.most_replicas = steps.most
    for at in steps.hung:
        slots[at].give_up(f"gave no answer for {format_duration(fleet.policy.predict_timeout)}")
    for at in steps.retire:
        slots[at].retire(_why_retired(fleet, snapshot, now))
    fleet.slots += [Slot(fleet) for _ in range(steps.start)]
    return min(steps.until, fleet.retry_at if fleet.failure and now < fleet.retry_at else math.inf)


def rank(fleet: Fleet, kept: int, homes: tuple[Home, ...]) -> None:
    """Say how firmly each replica holds its room. The `kept` oldest are never put to sleep for it."""
    live = [slot for slot in fleet.slots if slot.stage.is_live]
    assigned = assign_homes(homes[:kept], [slot.cards or None for slot in live[:kept]])
    for at, slot in enumerate(live):
        slot.home = assigned[at] if at < kept else None
        new = Rank.GUARANTEED if slot.home else Rank.KEPT if at < kept else Rank.SPARE if at else Rank.ORDINARY
        if new is not slot.rank and slot.claim:
            fleet.services.room.reconsider()
            if slot.rank is Rank.SPARE:
                slot.claim.since = monotonic()  # or it would overtake the waiter that its endpoint has made room for
        slot.rank = new


def _why_retired(fleet: Fleet, snapshot: Snapshot, now: float) -> str | None:
    if fleet.bar and fleet.bar.budget.stop_work:
        return f"stopped, since {fleet.bar.cause}"
    if not snapshot.is_open or now - snapshot.last_used == math.inf:
        return None
    if snapshot.floor or now < snapshot.last_used + snapshot.sleep_after:
        return "one replica fewer"
    is_last = sum(slot.stage is Stage.READY for slot in fleet.slots) == 1
    return f"asleep after {format_duration(snapshot.sleep_after)} idle" if is_last else None
