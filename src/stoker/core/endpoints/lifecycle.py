"""When a revision's replicas start, sleep and are replaced."""

import math
from dataclasses import dataclass
from enum import Enum, auto

_LONGEST_BACKOFF = 60


class Stage(Enum):
    WAITING = auto()  # for its files, its environment or room on a card
    LOADING = auto()
    READY = auto()
    DRAINING = auto()  # it takes no new request
    DOZING = auto()  # it sleeps in place, and holds what it has left on its cards
    LEAVING = auto()  # its process is ending, or its card has not yet shown the memory as free

    @property
    def is_live(self) -> bool:
        return self in (Stage.WAITING, Stage.LOADING, Stage.READY)


@dataclass(frozen=True)
class Replica:
    stage: Stage
    last_progress: float | None = None  # its last sign of life, if it owes an answer


@dataclass(frozen=True)
class Snapshot:
    replicas: tuple[Replica, ...]
    last_used: float  # when the last answer's last byte left, or a replica became ready
    sleep_after: float
    predict_timeout: float
    floor: int = 0
    for_load: int = 1
    open_requests: int = 0  # held, with a replica, or being answered
    held_requests: int = 0
    is_open: bool = True
    is_summoned: bool = False  # it is to start without a request: to prove itself, by command, or after a crash
    retry_at: float = 0
    most: int | None = None  # all that a spent budget leaves it


@dataclass(frozen=True)
class Steps:
    start: int = 0
    retire: tuple[int, ...] = ()  # positions among the snapshot's replicas
    hung: tuple[int, ...] = ()
    until: float = math.inf  # nothing more to do before this, unless a request is held or a replica changes
    # What is left of the snapshot's. A replica that sleeps is lost to it; one that crashes is not.
    most: int | None = None


def decide(snapshot: Snapshot, now: float) -> Steps:
    replicas = snapshot.replicas
    # Work that begins or ends later can only move these deadlines later, so requests need not report to control.
    hang_at = {
        at: (now if replica.last_progress is None else replica.last_progress) + snapshot.predict_timeout
        for at, replica in enumerate(replicas)
        if replica.stage in (Stage.READY, Stage.DRAINING)
    }
    hung = tuple(at for at, deadline in hang_at.items() if now >= deadline)
    live = [at for at, replica in enumerate(replicas) if replica.stage.is_live and at not in hung]
    is_busy = snapshot.open_requests or any(
        replica.last_progress is not None or replica.stage is Stage.LOADING for replica in replicas
    )
    sleep_at = (now if is_busy else snapshot.last_used) + snapshot.sleep_after
    stays_awake = bool(live) and snapshot.is_open and now < sleep_at
    is_called = bool(snapshot.held_requests or snapshot.is_summoned)
    wanted = max(snapshot.floor, is_called, snapshot.for_load if stays_awake else 0)
    wanted = wanted if snapshot.most is None else min(wanted, snapshot.most)

    deadlines = [deadline for deadline in hang_at.values() if deadline > now] + [sleep_at] * stays_awake
    start = max(0, wanted - len(live))
    if start and now < snapshot.retry_at:
        start, deadlines = 0, [*deadlines, snapshot.retry_at]
    most_useful_first = sorted(live, key=lambda at: -replicas[at].stage.value)
    retire = tuple(most_useful_first[wanted:])
    is_given_back = snapshot.most is not None and (retire or all(each.stage is Stage.DOZING for each in replicas))
    return Steps(start, retire, hung, min(deadlines, default=math.inf), wanted if is_given_back else snapshot.most)


def backoff(failures: int) -> float:
    """Seconds to wait after this many failures in a row."""
    return min(2.0 ** min(failures - 1, 10), _LONGEST_BACKOFF)


def is_crash_loop(unprovoked_exits: int, lifetime: float) -> bool:
    """Whether replicas keep dying young with no request to blame.

    One that a request killed is always replaced at once, or a single caller could shut everyone else out.
    """
    return unprovoked_exits > 2 and lifetime < _LONGEST_BACKOFF
