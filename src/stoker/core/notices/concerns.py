"""Things that stay wrong for a while: each is told once, not at every look, and so is its end."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from stoker.core.notices.outbox import Notice
from stoker.spec.notify import NoticeKind


@dataclass(frozen=True)
class Reading:
    """With neither a problem nor a recovery, it is still there and nothing can be said of it."""

    subject: str  # unique
    about: str = ""
    problem: str | None = None
    recovery: str | None = None
    occasion: float = 0  # a problem on another is news again
    patience: float = 0  # for which the problem has to last, or the recovery to hold
    repeat_after: float = math.inf
    kind: NoticeKind = NoticeKind.FAILURE
    is_urgent: bool = False


@dataclass(frozen=True)
class Concern:
    occasion: float
    since: float
    told_at: float | None = None
    well_since: float | None = None


def review(
    known: Mapping[str, Concern], readings: Iterable[Reading], now: float
) -> tuple[dict[str, Concern], list[Notice]]:
    """A concern with no reading is about something that has gone, and is forgotten."""
    concerns, notices = {}, []
    for reading in readings:
        concern, text = _next(known.get(reading.subject), reading, now)
        if concern:
            concerns[reading.subject] = concern
        if text:
            notices.append(Notice(reading.kind, text, now, reading.about, reading.is_urgent))
    return concerns, notices


def _next(concern: Concern | None, reading: Reading, now: float) -> tuple[Concern | None, str | None]:
    if reading.problem:
        if concern is None or concern.occasion != reading.occasion:
            concern = Concern(reading.occasion, now)
        concern = replace(concern, well_since=None) if concern.well_since is not None else concern
        since, wait = (
            (concern.since, reading.patience) if concern.told_at is None else (concern.told_at, reading.repeat_after)
        )
        # By the distance, so that a clock that is set far back silences nothing.
        return (replace(concern, told_at=now), reading.problem) if abs(now - since) >= wait else (concern, None)
    if concern is None or concern.told_at is None:
        return None, None
    if reading.recovery is None:
        return concern, None
    well_since = now if concern.well_since is None else concern.well_since
    if abs(now - well_since) >= reading.patience:
        return None, reading.recovery
    return replace(concern, well_since=well_since), None
