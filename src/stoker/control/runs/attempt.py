"""One attempt's ranks on their cards, from their start until the cards are free again."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from stoker.control.cost.tab import Tab, Tabs, seats_of
from stoker.control.queue import Ticket
from stoker.core.cost.entries import Payer, Use
from stoker.core.runs.attempts import RankEnd, is_decided
from stoker.core.runs.ranks import Rank
from stoker.pools.tasks import Nearby, Order, Task, Workbench

# How long it may take a new server to learn that a task has ended: on its own machine, and on another.
_DOUBT_SECONDS = (0.5, 5)
_CLOSING_SECONDS = 20  # for a busy server to read when one ended that is plainly gone


class Attempt:
    def __init__(self, ranks: Sequence[Rank], ticket: Ticket) -> None:
        self.ticket = ticket
        self.tasks: list[Task] = []
        self.held = ExitStack()  # its ports
        self._ranks = ranks
        self._starting: asyncio.Future[None] | None = None
        self._tab: Tab | None = None
        self._is_adopted = False  # so it may have begun, or ended, while no server ran

    @property
    def is_whole(self) -> bool:
        return len(self.tasks) == len(self._ranks)

    def add(self, at: int, task: Task) -> None:
        self.tasks.append(task)
        if task.pid:
            self.ticket.set_pid(at, task.pid)
        self._doubt_if_gone()

    def open_tab(self, tabs: Tabs, payer: Payer) -> None:
        """Call this once it has its room."""
        self._tab = tabs.open(payer, self._ranks[0].spec.pool, lambda: seats_of(self.ticket.claims, self.tasks))

    def backdate(self, since: float, use: Use, is_elsewhere: bool) -> None:
        assert self._tab is not None
        self._is_adopted = True
        self._tab.backdate(since, use, _DOUBT_SECONDS[is_elsewhere])
        self._doubt_if_gone()

    def set_running(self, is_idle: Callable[[float], bool], since: float | None = None) -> None:
        """`is_idle` is asked about that many last seconds."""
        if self._tab:
            self._tab.set_running(
                lambda seconds: 0 if is_idle(seconds) else seconds, since if self._is_adopted else None
            )

    def note_pids(self) -> None:
        """On a machine elsewhere they have none until they have begun."""
        for at, task in enumerate(self.tasks):
            if task.pid:
                self.ticket.set_pid(at, task.pid)

    async def start(self, orders: Sequence[tuple[Workbench, Order]]) -> None:
        """Raises StartFailed. It goes on if it is cancelled, so that no task is there unknown."""

        async def start_all() -> None:
            for at, (workbench, order) in enumerate(orders):
                self.add(at, await workbench.start(order))

        self._starting = asyncio.create_task(start_all())
        await asyncio.shield(self._starting)

    async def ends(self) -> list[RankEnd]:
        """Once one has failed, or all that are awaited are done, the others are stopped."""
        ends: list[RankEnd] = []

        async def see_out(rank: Rank, task: Task) -> None:
            ending = await task.ending()
            ends.append(RankEnd(rank.name, rank.is_awaited, ending.code, ending.cause, ending.at, ending.explanation))
            if len(ends) < len(self.tasks) and is_decided(ends, sum(each.is_awaited for each in self._ranks)):
                self.stop()

        await asyncio.gather(*map(see_out, self._ranks, self.tasks))
        return ends

    def stop(self) -> None:
        for task in self.tasks:
            task.stop()

    async def let_go(self) -> None:
        """Stops what still runs. Its tasks can be found again until they are removed."""
        if self._starting:
            await asyncio.gather(asyncio.shield(self._starting), return_exceptions=True)
        self.stop()
        endings = await asyncio.gather(*(task.ending() for task in self.tasks))
        if self._tab:
            self._tab.close(max(ending.at for ending in endings) if self._is_adopted and endings else None)
        self.held.close()
        await self.ticket.release()

    async def remove(self) -> None:
        await asyncio.gather(*(task.remove() for task in self.tasks))

    def _doubt_if_gone(self) -> None:
        """Or the ledger might bill it for all the time that no server ran."""
        is_found = self._is_adopted and self.is_whole
        if self._tab and is_found and all(isinstance(task, Nearby) and task.is_gone for task in self.tasks):
            self._tab.doubt(_CLOSING_SECONDS)
