"""What a run or a notebook asks of the queue. Times are POSIX seconds."""

import math
from dataclasses import dataclass

from stoker.core.gpus.footprint import Need

_POINT_SECONDS = 3600
_WORTH_STARTING = 60  # a preemptible job is not started only to be stopped sooner than this

Seats = tuple[tuple[str, ...], ...]  # the cards for each of a request's needs


@dataclass(frozen=True)
class Destination:
    """A cluster, whose scheduler finds the cards."""

    pool: str
    gpus: int  # of all its pods
    shape: str = ""  # the same for requests that the same nodes would take


@dataclass(frozen=True)
class Request:
    name: str  # a run's label, or a notebook's name
    owner: str
    needs: tuple[Need | None, ...]  # one for each task; None: no card. All are granted together or none
    since: float  # its place in the queue, kept across restarts and preemption
    priority: int = 0
    duration: float | None = None  # the most that it will hold its cards, grace included
    is_preemptible: bool = False
    was_preempted: bool = False
    is_notebook: bool = False  # someone is waiting, so it goes ahead of jobs
    grace: float = 30  # how long it may take to stop
    destination: Destination | None = None  # and then none of its needs is a card

    @property
    def place(self) -> tuple[bool, float]:
        """The lowest goes first. Waiting makes up for priority in the end, so nothing starves."""
        return not self.is_notebook, self.since - self.priority * _POINT_SECONDS

    @property
    def cards(self) -> frozenset[str]:
        """All that it may use."""
        return frozenset().union(*(need.cards for need in self.needs if need))

    @property
    def longest_stay(self) -> float:
        return math.inf if self.duration is None else self.duration

    @property
    def stay(self) -> float:
        """For how long no guarantee may need its room."""
        return min(self.longest_stay, self.grace + _WORTH_STARTING) if self.is_preemptible else self.longest_stay

    def may_preempt(self, other: "Request") -> bool:
        return other.is_preemptible and (self.is_notebook or self.priority > other.priority)
