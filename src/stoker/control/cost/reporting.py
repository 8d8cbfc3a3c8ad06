"""Reads the ledger, the advice and the budgets for one report."""

import asyncio
import sqlite3
import time
from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING

from stoker.control.cost.advising import advise
from stoker.control.errors import NotFound
from stoker.core.cost.periods import Grain, Period, span_at
from stoker.core.cost.report import GRAINS, Reading, report, widened
from stoker.spec.errors import did_you_mean, shown
from stoker.store import ledger, ledger_spans
from stoker.views.cost import Cost, Grouping

if TYPE_CHECKING:
    from stoker.control.control import Control


async def cost_of(
    control: "Control", period: Period, by: Grouping, pool: str | None, workload: str | None, with_advice: bool
) -> Cost:
    await control.meter.catch_up()
    if pool is not None or workload is not None:
        pools, workloads = await control.store.run(ledger.names)
        _require("pool", pool, pools.union(control.room.layout.pools))
        _require("workload", workload, workloads.union(control.registry.endpoints, control.registry.definitions))
    reading = await control.store.run(read, period, by, pool, workload)
    cost = await asyncio.to_thread(report, reading, by, time.time(), workload is not None)
    waste, proposals = (
        await advise(control, reading.period, reading.totals, pool, workload) if with_advice else ([], [])
    )
    return replace(
        cost,
        unpriced_pools=[name for name in cost.unpriced_pools if _lacks_a_price(control, name)],
        waste=waste,
        proposals=proposals,
        budgets=[each for each in control.budgets.views() if pool is None or each.pool in (None, pool)],
    )


def read(database: sqlite3.Connection, asked: Period, by: Grouping, pool: str | None, workload: str | None) -> Reading:
    """In one turn of the store's thread, so that the lines add up to the total."""
    if asked.since == 0:
        last_day = span_at(Grain.DAY, asked.until - 1).start
        asked = Period(min(ledger_spans.first_start(database) or last_day, last_day), asked.until)
    rolled_up = ledger_spans.rolled_up(database)
    period = widened(asked, rolled_up)
    totals = ledger.totals(database, *period, pool=pool, workload=workload)
    over_time = ledger.over_time(database, *period, GRAINS[by], pool=pool, workload=workload) if by in GRAINS else []
    return Reading(period, period != asked, totals, over_time, rolled_up)


def _lacks_a_price(control: "Control", pool: str) -> bool:
    spec, known = control.room.layout.pools.get(pool), control.meter.bills.get(pool)
    if spec is None or spec.price is not None:
        return False
    return not (known and known.bills) or any(bill.price is None for bill in known.bills)


def _require(noun: str, name: str | None, known: Collection[str]) -> None:
    if name is not None and name not in known:
        hint = did_you_mean(name, sorted(known)) or f" `stoker cost --by {noun}` lists those that have cost something."
        raise NotFound(f"No {noun} is named {shown(name)}, now or in the ledger.{hint}")
