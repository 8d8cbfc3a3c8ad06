"""Whether and when a replica that holds room has to give it to one that waits."""

import math
from dataclasses import dataclass
from enum import IntEnum

from stoker.core.footprint import Need
from stoker.core.lifecycle import Stage

_SHORTEST_TURN = 0.5
_USUAL_TURN = 2.0
_TURN_IN_STARTS = 10  # so that swapping takes a tenth of the time at most, where callers can wait that long
_LONGEST_PATIENCE = 120
_PAUSE = (0.25, 2.0)  # a gap between a caller's requests is not idleness, unless it is longer than a start
_IDLE_FOR_A_SPARE = 10


class Rank(IntEnum):
    SPARE = 0  # a further replica, for load
    ORDINARY = 1
    KEPT = 2  # kept running, on a card that was not set aside for it
    GUARANTEED = 3


@dataclass(frozen=True)
class Holder:
    id: int
    name: str
    need: Need
    cards: tuple[str, ...]
    stage: Stage
    rank: Rank
    priority: int = 0
    is_busy: bool = False
    last_used: float = 0
    ready_at: float = 0
    start_seconds: float = 0


@dataclass(frozen=True)
class Waiter:
    id: int
    name: str
    need: Need
    rank: Rank
    since: float
    patience: float  # how long its requests are held
    home: tuple[str, ...] | None = None  # the cards that were set aside for it, if it is guaranteed
    replaces: frozenset[int] = frozenset()  # its endpoint's older replicas, in a rollout
    wakes: int | None = None  # the holder that is this very replica, asleep in place


@dataclass(frozen=True)
class Victim:
    holder: Holder
    at: float  # when it may be told to go. Its requests in flight are always answered first
    loss: tuple[float, ...]  # the lowest goes first


def is_protected(holder: Holder, waiter: Waiter) -> bool:
    if holder.id == waiter.wakes:
        return True
    if holder.stage in (Stage.DRAINING, Stage.LEAVING) or holder.id in waiter.replaces:
        return False
    return holder.rank is Rank.GUARANTEED or (holder.rank is Rank.KEPT and waiter.rank is not Rank.GUARANTEED)


def as_victim(holder: Holder, waiter: Waiter, queue: int, now: float) -> Victim | None:
    """`queue` is the number of waiters, who all need a turn before their requests time out."""
    if is_protected(holder, waiter):
        return None
    if holder.stage is Stage.LOADING:
        return None if waiter.rank is Rank.SPARE else Victim(holder, math.inf, (3,))
    if holder.stage is Stage.DOZING:  # ending it frees little and makes its next start slow, so idle ones go first
        return None if waiter.rank is Rank.SPARE else Victim(holder, now, (0.5, holder.priority, holder.last_used))
    idle = (0, holder.rank, holder.priority, holder.last_used)
    if waiter.rank is Rank.SPARE:
        is_unused = not holder.is_busy and now - holder.last_used >= _IDLE_FOR_A_SPARE
        return Victim(holder, now, idle) if is_unused and holder.name != waiter.name else None
    if holder.stage is Stage.DRAINING or holder.id in waiter.replaces:
        return Victim(holder, now, (1, holder.stage is not Stage.DRAINING, holder.is_busy))
    is_at_once = waiter.rank is Rank.GUARANTEED or holder.rank is Rank.SPARE
    turn_ends = now if is_at_once else max(now, holder.ready_at + _turn(holder, waiter, queue))
    if holder.is_busy:
        return Victim(holder, turn_ends, (2, turn_ends, holder.rank, holder.priority, holder.ready_at))
    pause = min(max(holder.start_seconds, _PAUSE[0]), _PAUSE[1])
    return Victim(holder, min(turn_ends, holder.last_used + pause), idle)


def is_overdue(waiter: Waiter, now: float) -> bool:
    """Nobody overtakes such a waiter, so a stream of small models can't starve a large one."""
    return waiter.rank > Rank.SPARE and now - waiter.since > min(waiter.patience, _LONGEST_PATIENCE) / 4


def _turn(holder: Holder, waiter: Waiter, queue: int) -> float:
    fair_share = min(waiter.patience, _LONGEST_PATIENCE) / (2 * max(queue, 1))
    return max(_SHORTEST_TURN, min(max(_USUAL_TURN, _TURN_IN_STARTS * holder.start_seconds), fair_share))
