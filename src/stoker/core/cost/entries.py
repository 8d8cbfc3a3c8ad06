"""What the ledger is made of."""

from enum import StrEnum
from typing import NamedTuple

HOUR = 3600
DAY = 24 * HOUR


class Use(StrEnum):
    BUSY = "busy"
    IDLE = "idle"  # held and unused
    STARTING = "starting"
    UNALLOCATED = "unallocated"
    FREED = "freed"  # what an endpoint or a notebook would have held, had it not been asleep. It has no cost
    STOPPED = "stopped"  # what was not billed, since a machine was off or gone, with what it would have cost


SPENT = (Use.BUSY, Use.IDLE, Use.STARTING, Use.UNALLOCATED)  # these add up to the machines' cost


class Payer(NamedTuple):
    """All empty for time that is no workload's."""

    workload: str = ""  # a step's is its pipeline, and a trial's its job
    kind: str = ""
    project: str = ""
    owner: str = ""
    step: str = ""


NOBODY = Payer()


class Account(NamedTuple):
    pool: str
    machine: str
    card: str = ""  # empty where the place does not tell which
    payer: Payer = NOBODY
    is_simulated: bool = False


class Entry(NamedTuple):
    """To be added to what that hour has so far."""

    hour: int  # its start
    account: Account
    use: Use
    card_seconds: float
    cost: float | None  # None where there is no price

    def plus(self, other: "Entry") -> "Entry":
        """Both have a price, or neither."""
        cost = None if self.cost is None or other.cost is None else self.cost + other.cost
        return Entry(self.hour, self.account, self.use, self.card_seconds + other.card_seconds, cost)
