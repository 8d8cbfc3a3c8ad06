"""Whether and when a replica, a run or a notebook that holds room has to give it to one that waits."""

import math
from dataclasses import dataclass
from enum import IntEnum

from stoker.core.endpoints.lifecycle import Stage
from stoker.core.gpus.footprint import Need
from stoker.core.queue.requests import Request

_SHORTEST_TURN = 0.5
_USUAL_TURN = 2.0
_TURN_IN_STARTS = 10  # so that swapping takes a tenth of the time at most, where callers can wait that long
_LONGEST_PATIENCE = 120
_PAUSE = (0.25, 2.0)  # a gap between a caller's requests is not idleness, unless it is longer than a start
_IDLE_FOR_A_SPARE = 10
_IDLE_AFTER_PREEMPTING = 60  # or the endpoint and the job that it has stopped would keep swapping
_IDLE_NOTEBOOK = 300  # its kernels' state is lost


class Rank(IntEnum):
    SPARE = 0  # a further replica, for load
    ORDINARY = 1
    KEPT = 2  # kept running, on a card that was not set aside for it
    GUARANTEED = 3


@dataclass(frozen=True)
class Lease:
    """A run's or a notebook's hold on its cards. Times are POSIX seconds."""

    request: Request
    started_at: float

    @property
    def ends_by(self) -> float:
        return self.started_at + self.request.longest_stay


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
    lease: Lease | None = None  # unless it is a replica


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
    request: Request | None = None  # unless it is a replica


@dataclass(frozen=True)
class Victim:
    holder: Holder
    at: float  # when it may be told to go. Its requests in flight are always answered first
    loss: tuple[float, ...]  # the lowest goes first


def is_protected(holder: Holder, waiter: Waiter, now: float) -> bool:
    if holder.id == waiter.wakes:
        return True
    if holder.stage in (Stage.DRAINING, Stage.LEAVING) or holder.id in waiter.replaces:
        return False
    if holder.lease:
        return not _gives_way(holder, holder.lease.request, waiter, now)
    if now < spared_until(holder, waiter, now):
        return True
    return holder.rank is Rank.GUARANTEED or (holder.rank is Rank.KEPT and waiter.rank is not Rank.GUARANTEED)


def as_victim(holder: Holder, waiter: Waiter, queue: int, now: float) -> Victim | None:
    """`queue` is the number of waiters, who all need a turn before their requests time out."""
    if is_protected(holder, waiter, now):
        return None
    if holder.lease:
        return None if waiter.rank is Rank.SPARE else Victim(holder, now, cost_of_preempting(holder))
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
    return Victim(holder, min(turn_ends, holder.last_used + _pause(holder)), idle)


def cost_of_preempting(holder: Holder) -> tuple[float, ...]:
    """More than that of an idle replica, and less than that of a busy one. The job that has done least goes first."""
    if holder.stage is Stage.DRAINING or not holder.lease:
        return (1, False, True)
    if holder.lease.request.is_preemptible:
        return (1.6, holder.priority, -holder.lease.started_at)
    return (1.3, holder.last_used)


def spared_until(holder: Holder, waiter: Waiter, now: float) -> float:
    """A preemptible job takes room only from replicas that are idle. This is the soonest that this one can be."""
    is_serving = not holder.lease and holder.stage.is_live and holder.rank < Rank.KEPT
    if not (is_serving and waiter.request and waiter.request.is_preemptible):
        return -math.inf
    last_used = now if holder.is_busy or holder.stage is Stage.LOADING else holder.last_used
    return last_used + (_IDLE_AFTER_PREEMPTING if waiter.request.was_preempted else _pause(holder))


def ripens_at(holder: Holder) -> float:
    """When an idle notebook starts to give way to all."""
    return holder.last_used + _IDLE_NOTEBOOK if holder.lease and not holder.is_busy else math.inf


def is_overdue(waiter: Waiter, now: float) -> bool:
    """Nobody overtakes such a waiter, so a stream of small models can't starve a large one."""
    return waiter.rank > Rank.SPARE and now - waiter.since > min(waiter.patience, _LONGEST_PATIENCE) / 4


def _gives_way(holder: Holder, request: Request, waiter: Waiter, now: float) -> bool:
    if waiter.rank is Rank.SPARE:
        return False
    if request.is_preemptible:
        return waiter.request is None or waiter.request.may_preempt(request)
    return now >= ripens_at(holder) or (not holder.is_busy and waiter.rank >= Rank.KEPT)


def _pause(holder: Holder) -> float:
    return min(max(holder.start_seconds, _PAUSE[0]), _PAUSE[1])


def _turn(holder: Holder, waiter: Waiter, queue: int) -> float:
    fair_share = min(waiter.patience, _LONGEST_PATIENCE) / (2 * max(queue, 1))
    return max(_SHORTEST_TURN, min(max(_USUAL_TURN, _TURN_IN_STARTS * holder.start_seconds), fair_share))
