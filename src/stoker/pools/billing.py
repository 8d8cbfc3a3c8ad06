"""What the ledger asks of a Berth or a Task whose cards `Room` does not place."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from stoker.core.cost.bills import Seat


@runtime_checkable
class Seated(Protocol):
    def seats(self) -> Sequence[Seat]:
        """Where it is billed or, once it has ended, last was. Empty while it waits for a node or a machine."""
