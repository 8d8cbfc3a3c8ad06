"""The budgets that are spent, for all that is about to start work."""

import asyncio
from collections.abc import Collection, Iterable

from stoker.control.errors import OverBudget
from stoker.control.room import Room
from stoker.core.cost.budgets import Allotment, bar_on, takes_cards, units_spent_in
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.pins import Pins
from stoker.spec.task import TaskSpec


class Bars:
    def __init__(self) -> None:
        self.spent: tuple[Allotment, ...] = ()
        self._priced: Collection[str] = ()
        self._room: Room | None = None
        self._changed = asyncio.Event()

    def publish(self, spent: tuple[Allotment, ...], priced: frozenset[str], room: Room) -> bool:
        """Whether anything has changed."""
        has_changed = spent != self.spent or (bool(spent) and priced != self._priced)
        self.spent, self._priced, self._room = spent, priced, room
        if has_changed:
            self.stir()
        return has_changed

    def stir(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def next_change(self) -> None:
        await self._changed.wait()

    def on_replica(self, spec: EndpointSpec, pins: Pins) -> Allotment | None:
        if not (self.spent and self._room):
            return None
        return self.on_pool(spec.pool, takes_cards(self._room.layout, spec, pins))

    def on_tasks(self, tasks: Iterable[TaskSpec]) -> Allotment | None:
        found = (self.on_replica(task.as_command(), Pins()) for task in tasks) if self.spent else ()
        return max(filter(None, found), key=lambda bar: bar.budget.stop_work, default=None)

    def on_pool(self, pool: str, takes_cards: bool = True) -> Allotment | None:
        if not (self.spent and self._room):
            return None
        return bar_on(self.spent, pool, units_spent_in(self._room.layout, pool, takes_cards, pool in self._priced))


def refuse_if(bar: Allotment | None, name: str) -> None:
    if bar:
        raise OverBudget(f"{name} can't start, since {bar.cause}. {bar.fix}")
