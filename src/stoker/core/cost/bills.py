"""What a pool is paying for, and where in that a workload sits."""

from dataclasses import dataclass
from typing import Literal

import msgspec


@dataclass(frozen=True)
class BilledCards:
    id: str = ""  # as `Room` knows it. Empty for all of a machine's that can't be told apart
    count: float = 1
    memory_bytes: int | None = None


@dataclass(frozen=True)
class Bill:
    """One machine, or as much of it as is not other people's."""

    machine: str  # unique in its pool, and the same after a stop
    cards: tuple[BilledCards, ...]
    price: float | None  # for all of `cards` together, or for the machine if it has none
    power: Literal["starting", "running", "off"] = "running"
    # When it is known to have been billed, with inf for no end yet. It is read only for time that no server watched.
    ran: tuple[tuple[float, float], ...] = ()
    upkeep: float = 0  # what is billed whether it runs or not, such as its disk
    is_simulated: bool = False
    is_lasting: bool = True  # if not, it comes and goes with the work, as a node or a platform's machine does


@dataclass(frozen=True)
class PoolBills:
    bills: tuple[Bill, ...]
    card_price: float | None = None  # of one more card, where machines come and go with the work
    unseen_cards: float = 0  # that may be running unused, though they are on none of its bills. It may be inf


class Seat(msgspec.Struct, frozen=True, array_like=True):
    """A workload's part of a bill. On a machine with no cards, those who sit there share it equally.

    A pod's task stores its own as an array, so new fields go last.
    """

    machine: str = ""  # not needed with a `card`
    card: str = ""
    count: float = 1
    memory_bytes: int | None = None  # for a share of `card`
