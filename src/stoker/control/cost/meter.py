"""Turns the time that passes into the ledger's entries."""

import asyncio
import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import msgspec

from stoker.background import wait_at_most
from stoker.control.cost import clock
from stoker.control.cost.sleepers import Sleepers
from stoker.control.cost.tab import Tabs
from stoker.core.cost.bills import PoolBills
from stoker.core.cost.entries import Account, Entry, Use
from stoker.core.cost.freeing import freed_by
from stoker.core.cost.local import local_bills
from stoker.core.cost.marks import Marks, carried_over, renewed
from stoker.core.cost.settling import Stay, Stretch, settle, stretches_of
from stoker.store import ledger, memos
from stoker.store.schema import StoreError

if TYPE_CHECKING:
    from stoker.control.control import Control

TICK_SECONDS = 5
_QUIET_SECONDS = 60  # between writes while nothing is held. A kill loses none of that, since it is caught up with
_WATCHED_SECONDS = (
    30  # after a longer silence, as when a laptop has slept, the last bills say nothing of the time since
)
_DRIVER_SECONDS = 10  # that a report waits for the first reading of the cards, which can hang
_MEMO = "ledger"
_HELD = (Use.BUSY, Use.IDLE, Use.STARTING)

_Key = tuple[int, Account, Use, bool]


class Meter:
    def __init__(self, control: "Control", tabs: Tabs) -> None:
        self.on_entries: list[Callable[[Sequence[Entry]], None]] = []  # called every few seconds, with what is new
        self.bills: dict[str, PoolBills] = {}  # by pool, as last read
        self.is_running = False
        self._control, self._tabs = control, tabs
        self._sleepers = Sleepers(control)
        self._boot = clock.boot_id()
        self._marks: dict[str, float] = {}
        self._watched: dict[str, PoolBills] = {}  # as they were at their marks
        self._declared: set[str] = set()
        self._unwritten: dict[_Key, Entry] = {}
        self._written_at = 0.0
        self._written_pools: set[str] = set()
        self._pools_changed = asyncio.Event()
        self._writing = asyncio.Lock()
        self._has_read_cards: asyncio.Event | None = None  # until it is started

    async def load(self) -> None:
        if stored := await self._control.store.run(memos.read, _MEMO):
            self._marks = carried_over(msgspec.convert(stored, Marks), self._boot, clock.to_wall(), clock.steady())

    async def run(self) -> None:
        """Call this once all that outlived the last server has been adopted."""
        self._has_read_cards = asyncio.Event()
        await self._control.room.read_cards()
        self._has_read_cards.set()
        self.is_running, is_failing = True, False
        while True:
            self._pools_changed.clear()
            is_held = any(entry.use in _HELD for entry in self._tick())
            is_due = self._unwritten and (is_held or clock.steady() > self._written_at + _QUIET_SECONDS)
            try:
                if is_due or self._marks.keys() != self._written_pools:
                    await self._write()
                is_failing = False
            except StoreError as error:
                if not is_failing:
                    self._control.journal.event(None, f"keeps the ledger in memory for now. {error}", is_warning=True)
                is_failing = True
            await wait_at_most(TICK_SECONDS, self._pools_changed)

    async def catch_up(self) -> None:
        """Afterwards the store has all up to now, and `on_entries` have been told of just that. Raises StoreError."""
        if self._has_read_cards and not self.is_running:
            await wait_at_most(_DRIVER_SECONDS, self._has_read_cards)
        if self.is_running:
            while seconds := self._brief_doubt():  # noqa: ASYNC110 (uvloop's timers can fire early)
                await asyncio.sleep(seconds)
            self._tick()
            await self._write()

    def mind_the_pools(self) -> None:
        """So that a new price holds from now."""
        self._pools_changed.set()

    def _brief_doubt(self) -> float:
        doubts = (tab.doubted_until - clock.steady() for tab in self._tabs.all)
        return max((seconds for seconds in doubts if 0 < seconds < 1), default=0)

    def _tick(self) -> list[Entry]:
        layout, to_wall = self._control.room.layout, clock.to_wall()
        lately = clock.steady() - _WATCHED_SECONDS
        self._watched = {pool: bills for pool, bills in self._watched.items() if self._marks[pool] > lately}
        local = local_bills(layout, to_wall)
        self.bills = {**self._control.pool.bills(), **local}
        doubted = {tab.pool for tab in self._tabs.all if tab.doubted_until > clock.steady()}
        if doubted & local.keys():  # they can share cards
            doubted |= local.keys()
        known = {pool: bills for pool, bills in self.bills.items() if pool not in doubted or pool in self._watched}
        stays = self._read_tabs(known.keys() | self._watched.keys())
        now, declared = clock.steady(), set(layout.pools)
        returned = declared - (self._declared or declared) - self._watched.keys()
        self._marks, self._declared = renewed(self._marks, declared | known.keys(), returned, now), declared
        entries = self._settle(known, stays, now, to_wall)
        self._marks |= dict.fromkeys((*known, *self._watched), now)
        self._watched = known
        self._keep(entries)
        for listener in self.on_entries:
            listener(entries)
        return entries

    def _read_tabs(self, pools: set[str]) -> list[Stay]:
        """Those of other pools wait for their bills."""
        tabs, declared = self._tabs.all, self._control.room.layout.pools
        stays = [stay for tab in tabs if tab.pool in pools for stay in tab.read()]
        tabs[:] = (
            tab for tab in tabs if not tab.is_closed or (tab.pool not in pools and tab.pool in declared and tab.is_owed)
        )
        return stays

    def _settle(self, known: Mapping[str, PoolBills], stays: list[Stay], now: float, to_wall: float) -> list[Entry]:
        watched = self._watched
        stretches: list[Stretch] = []
        for pool, bills in {**watched, **known}.items():
            stretches += stretches_of(pool, watched.get(pool), bills, (self._marks[pool], now), stays, to_wall)
        spent = settle(stretches, stays, to_wall)
        return spent + [
            entry
            for pool, sleepers in self._sleepers.by_pool().items()
            if pool in watched
            for entry in freed_by(pool, watched[pool], sleepers, (self._marks[pool], now), stays, spent, to_wall)
        ]

    def _keep(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            key = (entry.hour, entry.account, entry.use, entry.cost is None)
            self._unwritten[key] = entry.plus(self._unwritten[key]) if key in self._unwritten else entry

    async def _write(self) -> None:
        """The marks go with the entries, so no time is stored twice or left out."""

        def write(database: sqlite3.Connection, entries: list[Entry], marks: Marks) -> None:
            ledger.add(database, entries)
            memos.write(database, _MEMO, msgspec.to_builtins(marks))

        async def in_turn() -> None:
            async with self._writing:
                entries, self._unwritten = list(self._unwritten.values()), {}
                try:
                    marks = Marks(self._boot, clock.to_wall(), dict(self._marks))
                    await self._control.store.run(write, entries, marks)
                except StoreError:
                    self._keep(entries)
                    raise
                self._written_at, self._written_pools = clock.steady(), set(marks.pools)

        await asyncio.shield(in_turn())
