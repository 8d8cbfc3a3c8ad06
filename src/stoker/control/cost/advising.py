"""Sets the ledger and the traffic beside what is applied now, to say what could be saved."""

import sqlite3
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from stoker.control.cost.estimating import tenancies
from stoker.control.cost.traffic import server_zone
from stoker.core.cost.entries import HOUR, Entry
from stoker.core.cost.forecast import Tenancy
from stoker.core.cost.holders import Holder
from stoker.core.cost.proposals import Proposed, propose
from stoker.core.cost.proposals_history import History
from stoker.core.cost.waste import waste
from stoker.core.cost.waste_found import Finding
from stoker.core.layout import Layout
from stoker.spec.endpoint import EndpointSpec
from stoker.store import ledger, traffic
from stoker.views.cost import Proposal, Traffic, Waste

if TYPE_CHECKING:
    from stoker.control.control import Control

Advice = tuple[list[Waste], list[Proposal]]


async def advise(control: "Control", since: float, until: float, totals: Sequence[Entry] | None = None) -> Advice:
    """Each with the largest first. Proposals go by the last weeks' traffic, whatever the period.

    `totals` are all of the ledger's for the period, if the caller has read them already.
    """
    if totals is None:
        totals = await control.store.run(ledger.totals, since, until)
    registry, layout = control.registry, control.room.layout
    versions = [each.rollout.newest.version for each in registry.endpoints.values()]
    applied = tenancies(versions, registry.definitions.values(), layout, layout.pools, control.meter.bills)
    return await control.store.run(advice_from, totals, applied, layout, time.time())


def advice_from(
    database: sqlite3.Connection, totals: Sequence[Entry], applied: Mapping[str, Tenancy], layout: Layout, now: float
) -> Advice:
    """On the store's thread, so that the gateway goes on meanwhile."""
    holders = [each for tenancy in applied.values() for each in tenancy.holders]
    endpoints = [each for each in holders if each.cards and isinstance(each.spec, EndpointSpec)]
    histories = {each.name: traffic.history(database, each.name, now) for each in endpoints}
    found = waste(totals, applied, histories, layout)
    proposals = (_proposal(each, _proposed(each, histories[each.name])) for each in endpoints)
    return list(map(_shown, found)), sorted(filter(None, proposals), key=lambda each: -each.gpu_hours_freed)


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
