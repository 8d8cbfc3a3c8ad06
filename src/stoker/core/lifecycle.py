"""When an endpoint's replica starts, sleeps and is replaced."""

import math
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from stoker.spec.endpoint import EndpointSpec

_LONGEST_BACKOFF = 60


class State(StrEnum):
    STARTING = "starting"
    RUNNING = "running"
    SLEEPING = "sleeping"
    FAILED = "failed"


@dataclass(frozen=True)
class Snapshot:
    state: State
    last_used: float  # when the last answer's last byte left, or the replica became ready
    open_requests: int = 0  # held, with the replica, or being answered
    held_requests: int = 0
    last_progress: float | None = None  # the replica's last sign of life, if it owes an answer
    replica_lost: bool = False
    retry_at: float = 0


class Action(Enum):
    START = auto()
    SLEEP = auto()
    REPLACE_HUNG = auto()
    REPLACE_LOST = auto()


@dataclass(frozen=True)
class Wait:
    """Nothing to do before this time, unless a request is held or the replica ends."""

    until: float


def decide(snapshot: Snapshot, spec: EndpointSpec, now: float) -> Action | Wait:
    match snapshot.state:
        case State.STARTING:
            return Action.START
        case State.SLEEPING:
            return Action.START if snapshot.held_requests else Wait(math.inf)
        case State.FAILED if now < snapshot.retry_at:
            return Wait(snapshot.retry_at)
        case State.FAILED:
            # With nobody calling, trying again would only take the card. The next request tries instead.
            return Action.START if now < snapshot.last_used + spec.sleep_after else Action.SLEEP
    if snapshot.replica_lost:
        return Action.REPLACE_LOST

    # Work that begins or ends later can only move these deadlines later, so requests need not report to control.
    hang_at = (now if snapshot.last_progress is None else snapshot.last_progress) + spec.predict_timeout
    busy = snapshot.open_requests or snapshot.last_progress is not None
    sleep_at = (now if busy else snapshot.last_used) + spec.sleep_after
    if now >= hang_at:
        return Action.REPLACE_HUNG
    if now >= sleep_at:
        return Action.SLEEP
    return Wait(min(hang_at, sleep_at))


def backoff(failures: int) -> float:
    """Seconds to wait after this many failures in a row."""
    return min(2.0 ** min(failures - 1, 10), _LONGEST_BACKOFF)


def is_crash_loop(unprovoked_exits: int, lifetime: float) -> bool:
    """Whether replicas keep dying young with no request to blame.

    One that a request killed is always replaced at once, or a single caller could shut everyone else out.
    """
    return unprovoked_exits > 2 and lifetime < _LONGEST_BACKOFF
