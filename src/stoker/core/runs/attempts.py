"""What the ends of an attempt's ranks mean for the job."""

import signal
from collections.abc import Sequence
from dataclasses import dataclass

from stoker.spec.units import format_duration

TIMED_OUT = 124  # as from timeout(1)
_LONGEST_PAUSE = 3600
_FIRST_BACKOFF, _LONGEST_BACKOFF = 10, 300


@dataclass(frozen=True)
class RankEnd:
    name: str  # empty if it is the only one
    is_awaited: bool
    code: int
    cause: str
    at: float
    explanation: str = ""

    @property
    def has_failed(self) -> bool:
        return self.cause in ("timed_out", "lost", "unstarted", "displaced") or (
            self.cause == "exited" and self.code != 0
        )

    @property
    def has_succeeded(self) -> bool:
        return self.cause == "exited" and self.code == 0


def is_decided(ends: Sequence[RankEnd], awaited: int) -> bool:
    """Whether the ranks that still run are to be stopped."""
    return not all(end.has_succeeded for end in ends) or sum(end.is_awaited for end in ends) == awaited


def culprit(ends: Sequence[RankEnd]) -> RankEnd | None:
    """None if the attempt succeeded. The others usually fail because of the first."""
    if all(end.has_succeeded for end in ends if end.is_awaited):
        return None
    return min((end for end in ends if not end.has_succeeded), key=lambda end: (not end.has_failed, end.at))


def code_of(end: RankEnd) -> int:
    return TIMED_OUT if end.cause == "timed_out" else end.code or 1


def in_words(end: RankEnd, timeout: float | None) -> str:
    how = {
        "timed_out": f"reached its `timeout` of {format_duration(timeout or 0)}",
        "lost": "was lost",
        "unstarted": "could not be started",
        "stopped": "was stopped from outside Stoker",
    }.get(end.cause, f"exited with code {end.code}{_signal_in(end.code)}")
    return f"{end.name or 'it'} {how}" + f". {end.explanation}" * bool(end.explanation)


def pause_before_retry(first: float, failures: int) -> float:
    return min(first * 2.0 ** min(failures - 1, 30), max(first, _LONGEST_PAUSE))


def pause_before_asking_again(refusals: int, chance: float) -> float:
    """`chance` is from 0 to 1. It keeps two gangs that were in each other's way from coming back together."""
    return min(_FIRST_BACKOFF * 2.0 ** min(refusals - 1, 30), _LONGEST_BACKOFF) * (0.5 + chance)


def _signal_in(code: int) -> str:
    return f" ({signal.Signals(code - 128).name})" if code - 128 in set(signal.Signals) else ""
