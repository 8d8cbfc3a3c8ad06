"""Holds the ledger against the budgets, tells people, and has all work heed what is spent."""

import asyncio
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from stoker.control.endpoints.refusals import iso_time
from stoker.control.registry import Update
from stoker.core.cost.budget_news import Told, cautions, in_words, news_of
from stoker.core.cost.budgets import Standing, Tally, Window, standings, window_at
from stoker.core.cost.entries import Entry
from stoker.core.gpus.layout import Layout
from stoker.core.holdup import Holdup
from stoker.core.machines.renting import Embargo
from stoker.core.notices.outbox import Notice
from stoker.spec.budget import BudgetSpec, Period, Unit
from stoker.spec.notify import NoticeKind
from stoker.spec.pools import budget_of
from stoker.spec.project import Project, ServerSpec, parse_server_key
from stoker.store import ledger, memos
from stoker.store.records import PoolRecord
from stoker.store.schema import StoreError
from stoker.views.cost import Budget

if TYPE_CHECKING:
    from stoker.control.control import Control

_MEMO = "budgets"


class Budgets:
    def __init__(self, control: "Control") -> None:
        self._control, self._registry, self._bars = control, control.registry, control.registry.services.bars
        self._budgets: dict[str | None, BudgetSpec] = {}
        self._tally, self._told = Tally(), Told()
        self._windows: set[Window] = set()  # those that have been read from the store
        self._judged_at = 0.0  # within those
        self._is_caught_up = False  # with the time for which no server ran
        self._has_turned = asyncio.Event()
        control.registry.on_settings.append(self._on_settings)
        control.meter.on_entries.append(self._on_entries)

    async def load(self) -> None:
        """Call this before the registry's, which starts work."""
        self._told = msgspec.convert(await self._control.store.run(memos.read, _MEMO) or {}, Told)
        await self._recall()

    async def run(self) -> None:
        """A clock that is set may bring back a period of which only the store knows."""
        while True:
            await self._has_turned.wait()
            with suppress(StoreError):  # then the tally has what the store lacks
                await self._control.meter.catch_up()
            with suppress(StoreError):  # the meter's next tick has it tried again
                await self._recall()
            self._judge()
            self._has_turned.clear()

    def views(self) -> list[Budget]:
        return list(map(_view, self._standings(self._budgets)))

    def notes_for_a_run(self, pools: Iterable[str]) -> list[str]:
        used = {None, *pools}
        return [
            in_words(s) for s in self._standings(self._budgets) if s.state == "warning" and s.allotment.pool in used
        ]

    def notes_for_a_plan(self, project: Project, update: Update, layout: Layout) -> list[str]:
        """On the budgets that the project has or runs under, as they are with the update."""
        pools = self._registry.pools | {each.name: each for each in (*update.pools, *update.rebudgeted_pools)}
        server = self._registry.server_specs.get("budget")
        if "budget" in update.server_keys:
            server = parse_server_key("budget", record.document) if (record := update.server_keys["budget"]) else None
        budgets = _budgets_in(server, {name: pools[name] for name in pools.keys() - update.removed_pools})
        own = {*project.pool_budgets, *([None] if project.budget else [])}
        used = {None, *own, *(spec.pool for spec in project.endpoints.values()), *(t.pool for _, t in project.tasks())}
        notes, is_news = [], bool(update.pools or update.rebudgeted_pools or "budget" in update.server_keys)
        for standing in (each for each in self._standings(budgets) if each.allotment.pool in used):
            # A dry run's notes are shown along with the real one's, and only those that are alike are merged.
            notes += [in_words(standing, is_exact=False)] * (standing.state != "ok")
            if is_news and standing.allotment.pool in own:
                notes += cautions(standing.allotment, layout, self._priced())
        return notes

    async def _recall(self) -> None:
        windows = _windows_at(now := time.time())
        stored = {window: await self._control.store.run(ledger.totals, *window) for window in windows}
        self._tally.recall(stored)
        self._windows, self._judged_at = windows, now

    def _on_settings(self) -> None:
        self._budgets = _budgets_in(self._registry.server_specs.get("budget"), self._registry.pools)
        self._judge(have_pools_changed=True)

    def _on_entries(self, entries: Sequence[Entry]) -> None:
        self._tally.add(entries)
        self._is_caught_up = True
        self._judge()

    def _judge(self, have_pools_changed: bool = False) -> None:
        if _windows_at(now := time.time()) == self._windows:
            self._judged_at = now
        else:
            self._has_turned.set()
        control, found = self._control, self._standings(self._budgets)
        self._tell(found)
        spent = tuple(each.allotment for each in found if each.state == "spent")
        has_changed = self._bars.publish(spent, self._priced() if spent else frozenset(), control.room)
        self._hold_machines()
        if has_changed or (spent and have_pools_changed):
            self._bars.stir()
            for endpoint in self._registry.endpoints.values():
                endpoint.poke()
            control.runs.mind_the_pools()
            asyncio.get_running_loop().call_soon(control.notebooks.carry_on)

    def _standings(self, budgets: Mapping[str | None, BudgetSpec]) -> list[Standing]:
        return standings(budgets, self._tally, self._judged_at)

    def _tell(self, found: Sequence[Standing]) -> None:
        news, told = news_of(found, self._told)
        for each in news:
            self._control.journal.event(None, each.text[0].lower() + each.text[1:], is_warning=each.is_warning)
            self._control.notices.send(Notice(NoticeKind.BUDGET, each.text, time.time(), is_urgent=True))
        if told != self._told:
            self._told = told
            self._control.store.note(memos.write, _MEMO, msgspec.to_builtins(told))

    def _hold_machines(self) -> None:
        """Whatever asks for one, and also before the ledger has what they cost while no server ran."""
        for pool, machine in (machines.rented if (machines := self._control.pool.machines()) else {}).items():
            if bar := self._bars.on_pool(pool):
                machine.set_embargo(Embargo(Holdup(bar.awaited, is_blocked=True), bar.cause * bar.budget.stop_work))
            else:
                is_unsure = not self._is_caught_up and not self._budgets.keys().isdisjoint((None, pool))
                machine.set_embargo(Embargo(Holdup("the ledger to catch up")) if is_unsure else None)

    def _priced(self) -> frozenset[str]:
        """A cluster shows a price only while it has a node, so what it has cost lately counts too."""
        bills, month = self._control.meter.bills, window_at(Period.MONTH, self._judged_at)
        seen = (pool for pool, each in bills.items() if each.card_price or any(bill.price for bill in each.bills))
        paid = (pool for pool in self._control.room.layout.pools if self._tally.spent(month, pool, Unit.MONEY))
        return frozenset((*seen, *paid))


def _windows_at(now: float) -> set[Window]:
    return {window_at(period, now) for period in Period}


def _budgets_in(server: ServerSpec | None, pools: Mapping[str, PoolRecord]) -> dict[str | None, BudgetSpec]:
    found: dict[str | None, BudgetSpec] = {None: server} if isinstance(server, BudgetSpec) else {}
    found.update((name, budget) for name, pool in pools.items() if (budget := budget_of(pool.document)))
    return found


def _view(standing: Standing) -> Budget:
    allotment, budget = standing.allotment, standing.allotment.budget
    return Budget(
        *(allotment.pool, budget.limit, budget.unit.value, budget.period.value),
        spent=standing.spent,
        state=standing.state,
        stops_work=budget.stop_work,
        resets_at=iso_time(allotment.window.until),
    )
