"""What the ledger asks of a Berth or a Task whose cards `Room` does not place."""

import math
import time
from collections.abc import Collection, Mapping, Sequence
from typing import Protocol, runtime_checkable

from stoker.core.cost.bills import Bill, PoolBills, Seat
from stoker.spec.pool import PoolSpec

_KEPT_SECONDS = 120
_WATCHED_SECONDS = 25  # after a longer silence, the ledger goes by the times in the bills


@runtime_checkable
class Seated(Protocol):
    def seats(self) -> Sequence[Seat]:
        """Where it is billed or, once it has ended, last was. Empty while it waits for a node or a machine."""


class Billed(Protocol):
    @property
    def pool(self) -> str: ...

    @property
    def has_ended(self) -> bool: ...

    @property
    def is_in_doubt(self) -> bool:
        """It may have ended long ago, and that is being looked into."""

    def bill(self, card_price: float | None) -> Bill | None:
        """`card_price` is its pool's own."""


class Tally:
    """Tasks that bill by themselves. One that has ended stays a while, since the ledger may be catching up."""

    def __init__(self) -> None:
        self._until: dict[Billed, float] = {}
        self._given_at: dict[str, float] = {}  # by pool

    def add(self, task: Billed) -> None:
        self._until[task] = math.inf

    def bills(self, pools: Mapping[str, PoolSpec], unknown: Collection[str] = ()) -> dict[str, PoolBills]:
        """A pool that has to be caught up with is left out while one of its tasks is in doubt, as are `unknown`."""
        now = time.time()
        self._until = {task: until for task, until in self._until.items() if until > now}
        self._given_at = {pool: at for pool, at in self._given_at.items() if now - at < _WATCHED_SECONDS}
        doubted = {task.pool for task in self._until if task.pool not in self._given_at and task.is_in_doubt}
        doubted.update(unknown)
        found: dict[str, list[Bill]] = {name: [] for name in pools if name not in doubted}
        self._given_at |= dict.fromkeys(found, now)
        for task, until in self._until.items():
            if task.has_ended and task.pool not in doubted:
                self._until[task] = min(until, now + _KEPT_SECONDS)
            if task.pool in found and (bill := task.bill(pools[task.pool].price)):
                found[task.pool].append(bill)
        return {name: PoolBills(tuple(bills), pools[name].price) for name, bills in found.items()}
