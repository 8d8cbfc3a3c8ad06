"""How far a job's run has come, as that is stored, and what becomes of it when an attempt is not the last."""

from dataclasses import dataclass

from stoker.core.attempts import pause_before_asking_again, pause_before_retry
from stoker.spec.units import format_duration


@dataclass(frozen=True)
class Progress:
    seats: tuple[tuple[str, ...], ...] | None = None  # each rank's cards, stored before any starts
    seated_at: float = 0
    failures: int = 0
    retry_at: float = 0
    setback: str = ""  # why the last attempt was not the last
    preempted_for: str = ""  # set before the attempt is stopped
    was_preempted: bool = False
    halted_since: str = ""  # which budget is spent. Set before the attempt is stopped
    refusals: int = 0  # how often this attempt's pods have gone again before it began


@dataclass(frozen=True)
class Setback:
    """It is queued again through no fault of its own."""

    why: str  # follows its label
    has_begun: bool = True
    needs_a_pause: bool = True  # if it has not begun


def after_a_failure(progress: Progress, detail: str, retry_after: float, now: float) -> tuple[Progress, str]:
    """With the event that tells of it."""
    pause = pause_before_retry(retry_after, failures := progress.failures + 1)
    after = Progress(failures=failures, retry_at=now + pause, setback=detail)
    return after, f"is tried again in {format_duration(pause)}, since {detail}"


def after_a_setback(progress: Progress, setback: Setback, chance: float, now: float) -> tuple[Progress, str]:
    if setback.has_begun:
        after = Progress(failures=progress.failures, was_preempted=bool(progress.preempted_for))
        return after, f"{setback.why}, and is queued again"
    refusals = progress.refusals + 1
    pause = round(pause_before_asking_again(refusals, chance)) if setback.needs_a_pause else 0
    after = Progress(failures=progress.failures, retry_at=now + pause, setback=setback.why, refusals=refusals)
    return after, f"{setback.why}, and asks again{f' in {format_duration(pause)}' * bool(pause)}"
