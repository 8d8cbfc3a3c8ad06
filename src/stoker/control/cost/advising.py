"""Sets the ledger and the traffic beside what is applied now, to say what could be saved."""

import asyncio
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from stoker.control.cost.estimating import tenancies
from stoker.control.cost.traffic import server_zone
from stoker.core.cost.entries import HOUR, Entry
from stoker.core.cost.holders import Holder, cards_of_task
from stoker.core.cost.periods import Period
from stoker.core.cost.proposals import Proposed, propose
from stoker.core.cost.proposals_history import History
from stoker.core.cost.waste import waste
from stoker.core.cost.waste_found import Finding
from stoker.core.cost.waste_of_pools import keeps_it_up_empty
from stoker.core.gpus.layout import Layout
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.project import parse_definition
from stoker.spec.runs.job import JobSpec
from stoker.store import ledger, runs, traffic
from stoker.views.cost import Proposal, Traffic, Waste

if TYPE_CHECKING:
    from stoker.control.control import Control

Advice = tuple[list[Waste], list[Proposal]]


async def advise(
    control: "Control", period: Period, totals: Sequence[Entry], pool: str | None, workload: str | None
) -> Advice:
    """`totals` are the period's, of that pool and workload. Proposals go by the last weeks, whatever the period."""
    registry, layout, store = control.registry, control.room.layout, control.store
    versions = [each.rollout.newest.version for each in registry.endpoints.values()]
    pools = layout.pools if pool is None else [pool]
    applied = tenancies(versions, registry.definitions.values(), layout, pools, control.meter.bills)
    for name, tenancy in applied.items():
        if workload is not None and keeps_it_up_empty(workload, tenancy):
            totals = await store.run(ledger.totals, *period, pool=name)
    endpoints = [
        each
        for tenancy in applied.values()
        for each in tenancy.holders
        if each.cards and isinstance(each.spec, EndpointSpec) and workload in (None, each.name)
    ]
    histories = await store.run(_histories, [each.name for each in endpoints], time.time())

    payers = {entry.account.payer for entry in totals}
    unapplied = {each.workload for each in payers if each.kind == "job" and not registry.record_of(each.workload)}
    last_runs = await store.run(_last_runs, unapplied)

    def weigh() -> Advice:
        findings = waste(totals, applied, histories, layout, list(_commands(last_runs, layout)))
        found = [_shown(each) for each in findings if workload in (None, each.workload)]
        proposals = (_proposal(each, _proposed(each, histories[each.name])) for each in endpoints)
        return found, sorted(filter(None, proposals), key=lambda each: -each.gpu_hours_freed)

    return await asyncio.to_thread(weigh)  # so that neither the gateway nor the store waits for it


def _histories(database: sqlite3.Connection, names: Sequence[str], now: float) -> dict[str, History]:
    return {name: traffic.history(database, name, now) for name in names}


def _last_runs(database: sqlite3.Connection, names: Iterable[str]) -> list[runs.RunRecord]:
    return [record for name in names for record in runs.history(database, name, limit=1)]


def _commands(last_runs: Iterable[runs.RunRecord], layout: Layout) -> Iterator[Holder]:
    """Each is judged as it was last run, so its advice goes once that is followed."""
    for record in (each for each in last_runs if each.is_command and each.kind != "pipeline"):
        spec = parse_definition("job", record.document)
        if isinstance(spec, JobSpec) and (pool := layout.pools.get(spec.pool)):
            yield Holder(record.name, spec, cards_of_task(spec, pool, layout.cards_of(spec.pool)), is_command=True)


async def traffic_of(control: "Control", name: str) -> Traffic:
    version = control.registry.find(name).rollout.newest.version
    applied = tenancies([version], [], control.room.layout, [version.spec.pool], {})
    holder = applied[version.spec.pool].holders[0] if applied else Holder(name, version.spec, 0)
    control.traffic.record()
    history = await control.store.run(traffic.history, name, time.time())
    zone, proposed = _zone_of(holder), _proposed(holder, history)
    note = proposed if isinstance(proposed, str) else proposed.note
    return Traffic(
        name, zone, history.days_seen, history.requests, history.week(zone), _proposal(holder, proposed), note
    )


def _zone_of(holder: Holder) -> str:
    assert isinstance(holder.spec, EndpointSpec)
    return holder.spec.schedule.zone if holder.spec.schedule else server_zone()


def _proposed(holder: Holder, history: History) -> Proposed | str:
    return propose(holder, history, _zone_of(holder))


def _proposal(holder: Holder, found: Proposed | str) -> Proposal | None:
    if isinstance(found, str):
        return None
    figures = round(found.covered, 4), found.days_seen, round(found.gpu_hours_freed, 2)
    return Proposal(holder.name, str(found.schedule), *figures, holder.spec.pool, found.lines, found.note)


def _shown(found: Finding) -> Waste:
    time, line = found.time, "\n".join(found.lines) or None
    return Waste(
        found.what, time.cost, time.seconds / HOUR, found.workload, found.pool, found.fix, line, found.stops_the_bill
    )
