"""Turns the time that passes into the ledger's entries."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from stoker.core.cost.bills import PoolBills
from stoker.core.cost.entries import Entry

if TYPE_CHECKING:
    from stoker.control.control import Control


class Meter:
    def __init__(self, control: "Control") -> None:
        self.on_entries: list[Callable[[Sequence[Entry]], None]] = []  # called every few seconds, with what is new
        self.bills: dict[str, PoolBills] = {}  # by pool, as last read
        self._control = control

    async def catch_up(self) -> None:
        """Afterwards the store has all up to now, and `on_entries` have been told of just that."""
