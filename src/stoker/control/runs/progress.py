"""How far a job's run has come, as that is stored, and what becomes of it when an attempt is not the last."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from stoker.core.runs.attempts import RankEnd, pause_before_asking_again, pause_before_retry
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

    def stored_with(self, **changes: Any) -> dict[str, Any]:
        return asdict(replace(self, **changes))

    def pause_left(self, retry_after: float, now: float) -> float:
        """No more than it was at first, however far the clock has been put back."""
        if self.refusals:
            return min(self.retry_at - now, pause_before_asking_again(self.refusals, 1))
        return min(self.retry_at - now, pause_before_retry(retry_after, self.failures))


@dataclass(frozen=True)
class Setback:
    """It is queued again through no fault of its own."""

    why: str  # follows its label
    has_begun: bool = True
    needs_a_pause: bool = True  # if it has not begun


def setback_in(
    failed: RankEnd, progress: Progress, *, has_begun: bool, is_outdated: bool, may_be_lost: bool
) -> Setback | None:
    """None if it is the job's own failure."""
    if progress.preempted_for and failed.cause != "timed_out":
        return Setback(f"was stopped to make room for {progress.preempted_for}")
    if progress.halted_since and failed.cause != "timed_out":
        return Setback(f"was {'stopped' if has_begun else 'withdrawn'}, since {progress.halted_since}", has_begun)
    if is_outdated and failed.cause == "stopped":
        return Setback("was withdrawn, as its pool has changed", has_begun)
    if failed.cause == "displaced":
        return Setback(failed.explanation, has_begun)
    if failed.cause == "lost" and may_be_lost:
        return Setback(f"was lost ({failed.explanation.rstrip('.')})", has_begun)
    return None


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
