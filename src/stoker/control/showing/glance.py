"""The dashboard's overview: who has each card, what waits and what has failed. Its size does not grow with a queue."""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from stoker import views
from stoker.control.runs.finding import summary
from stoker.control.showing import overview, status
from stoker.core.endpoints.lifecycle import Stage
from stoker.core.gpus.cards import are_simulated
from stoker.core.room.turns import Holder
from stoker.store import runs as stored

if TYPE_CHECKING:
    from stoker.control.control import Control

_MOST_LISTED = 5
_BETWEEN_PAUSES = 25
_RECENT_RUNS = 50
_RECENT_SECONDS = 86400
_USES = {Stage.WAITING: "starting", Stage.LOADING: "starting", Stage.DOZING: "asleep", Stage.LEAVING: "leaving"}


@dataclass(frozen=True)
class Tenant:
    name: str  # a run's label
    kind: str
    use: str
    memory_bytes: int | None  # null for the whole card


@dataclass(frozen=True)
class Card:
    id: str
    name: str
    memory_bytes: int | None
    foreign_bytes: int
    simulated: bool
    is_away: bool
    pools: list[str]
    tenants: list[Tenant]


@dataclass(frozen=True)
class HeldElsewhere:
    """Whole cards, which a cluster or a platform has chosen."""

    name: str
    kind: str
    pool: str
    gpus: int
    simulated: bool


@dataclass(frozen=True)
class Concern:
    name: str
    kind: str
    why: str | None
    since: str | None = None


@dataclass
class Concerns:
    first: list[Concern] = field(default_factory=list)
    count: int = 0

    @property
    def is_full(self) -> bool:
        """Further ones need only be counted, which saves working out why each waits."""
        return len(self.first) == _MOST_LISTED

    def add(self, concern: Concern) -> None:
        self.count += 1
        if not self.is_full:
            self.first.append(concern)


@dataclass
class Glance:
    cards: list[Card]
    driver_problem: str | None
    machines: list[views.Machine]
    elsewhere: list[HeldElsewhere] = field(default_factory=list)
    waiting: Concerns = field(default_factory=Concerns)
    failed: Concerns = field(default_factory=Concerns)
    jobs: dict[str, int] = field(default_factory=dict)  # by state. Each step and trial is one

    def add_cards_of(self, name: str, kind: str, pool: str, gpus: list[str]) -> None:
        if unknown := set(gpus).difference(card.id for card in self.cards if gpus):
            self.elsewhere.append(HeldElsewhere(name, kind, pool, len(unknown), are_simulated(unknown)))


async def glance(control: "Control") -> Glance:
    await control.room.read_cards()
    machines = control.pool.machines()
    found = Glance(_cards(control), control.room.layout.driver_problem, machines.report() if machines else [])
    await _add_endpoints(found, control)
    for name in list(control.notebooks.by_name):
        if name in control.notebooks.by_name:
            _add_workload(found, await overview.workload(control, name, control.gateway_url))
    _add_unfinished_runs(found, control)
    await _add_failed_runs(found, control)
    return found


def _cards(control: "Control") -> list[Card]:
    room = control.room
    holders = [claim.tenant.as_holder(claim) for claim in room.claims.values() if claim.cards]
    pools = {pool: {card.id for card in room.layout.cards_of(pool)} for pool in room.layout.pools}
    return [
        Card(
            *(card.id, card.name, card.memory_bytes, room.foreign.get(card.id, 0), card.is_simulated, card.is_away),
            pools=[pool for pool, cards in pools.items() if card.id in cards],
            tenants=[_tenant(control, holder) for holder in holders if card.id in holder.cards],
        )
        for card in room.layout.cards()
    ]


def _tenant(control: "Control", holder: Holder) -> Tenant:
    record = control.registry.record_of(holder.name)
    # A request may take a millisecond, so a look that comes every few seconds would hardly ever find one under way.
    endpoint = control.registry.endpoints.get(holder.name)
    was_just_used = endpoint is not None and time.monotonic() - endpoint.route.last_used < 5
    use = _USES.get(holder.stage, "busy" if holder.is_busy or was_just_used else "idle")
    return Tenant(holder.name, record.kind if record else "run", use, holder.need.memory or None)


async def _add_endpoints(found: Glance, control: "Control") -> None:
    stirring = [
        endpoint
        for endpoint in control.registry.endpoints.values()
        if endpoint.state not in ("sleeping", "closed", "stopped")
        or endpoint.rollout.main.shut_out_by
        or endpoint.rollout.candidate
        or endpoint.rollout.last_failed
    ]
    for number, endpoint in enumerate(stirring, 1):
        is_placed = any(slot.berth for fleet in endpoint.rollout.fleets() for slot in fleet.slots)
        if found.waiting.is_full and endpoint.state == "starting" and not is_placed:
            found.waiting.count += 1
        else:
            _add_workload(found, status.workload(endpoint, control.gateway_url))
        if number % _BETWEEN_PAUSES == 0:
            await asyncio.sleep(0)  # the gateway shares this loop


def _add_workload(found: Glance, workload: views.Workload) -> None:
    name, kind, rollout = workload.name, workload.kind, workload.rollout
    found.add_cards_of(name, kind, workload.pool, workload.gpus)
    is_kept_out = workload.state == "closed" and workload.detail is not None  # by a budget
    if workload.state == "failed":
        found.failed.add(Concern(name, kind, workload.detail))
    elif workload.state == "starting" or workload.is_blocked or is_kept_out:
        found.waiting.add(Concern(name, kind, workload.detail))
    elif rollout and rollout.state != "canary":
        concerns = found.failed if rollout.state == "failed" else found.waiting
        concerns.add(Concern(name, kind, f"revision {rollout.revision}: {rollout.detail or rollout.state}"))


def _add_unfinished_runs(found: Glance, control: "Control") -> None:
    jobs = [run for run in control.runs.live.values() if run.record.kind == "job" and not run.record.is_over]
    found.jobs = dict(Counter(run.record.state for run in jobs))
    for run in jobs:
        record = run.record
        found.add_cards_of(run.label, "run", str(record.document.get("pool") or ""), list(record.cards))
        if record.state == "queued" and found.waiting.is_full:
            found.waiting.count += 1
        elif record.state == "queued":
            view = summary(control.runs, record)
            found.waiting.add(Concern(run.label, "run", view.detail, view.created_at))


async def _add_failed_runs(found: Glance, control: "Control") -> None:
    """Those of the last day, unless the same name has been run again."""
    recent = await control.store.run(stored.history, None, _RECENT_RUNS)
    latest = {record.name: record.id for record in reversed(recent)}
    for record in recent:
        is_news = latest[record.name] == record.id and time.time() - (record.ended_at or 0) < _RECENT_SECONDS
        if record.state == "failed" and is_news:
            view = summary(control.runs, record)
            found.failed.add(Concern(view.label, "run", view.detail, view.ended_at))
