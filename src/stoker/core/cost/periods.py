"""UTC's hours, days, months and years, and the words for a period of them."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from enum import IntEnum
from typing import NamedTuple

from stoker.core.cost.entries import DAY, HOUR
from stoker.spec.errors import SpecError, did_you_mean, shown

NAMES = ("today", "yesterday", "week", "month", "last-month", "year")
_LAST_YEAR = 9998  # the last whose end is a date
_DATE = re.compile(r"([0-9]{4})(?:-([0-9]{2})(?:-([0-9]{2}))?)?")
_RECENT = re.compile(r"([1-9][0-9]{0,4})([hdw])")


class Grain(IntEnum):
    """These numbers are stored."""

    HOUR = 0
    DAY = 1
    MONTH = 2
    YEAR = 3


_FORMATS = {Grain.HOUR: "%Y-%m-%dT%H:00Z", Grain.DAY: "%Y-%m-%d", Grain.MONTH: "%Y-%m", Grain.YEAR: "%Y"}


class Period(NamedTuple):
    since: int
    until: int  # not included


class Span(NamedTuple):
    """One hour, day, month or year."""

    grain: Grain
    start: int

    @property
    def end(self) -> int:
        if self.grain <= Grain.DAY:
            return self.start + (DAY if self.grain == Grain.DAY else HOUR)
        return span_at(self.grain, self.start + (31 if self.grain == Grain.MONTH else 366) * DAY).start

    @property
    def name(self) -> str:
        """ISO 8601, cut off at its grain."""
        return f"{datetime.fromtimestamp(self.start, UTC):{_FORMATS[self.grain]}}"


def span_at(grain: Grain, moment: float) -> Span:
    if grain <= Grain.DAY:
        length = DAY if grain == Grain.DAY else HOUR
        return Span(grain, int(moment // length) * length)
    day = datetime.fromtimestamp(moment, UTC)
    return Span(grain, int(datetime(day.year, day.month if grain == Grain.MONTH else 1, 1, tzinfo=UTC).timestamp()))


def iso(moment: int) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat()


def parse_period(period: str | None, since: str | None, until: str | None, now: float) -> Period:
    """In whole hours. With only an end, it starts at 0."""
    if since is None and until is None:
        text = "month" if period is None else period
        if found := _named(text, now):
            return found
        fix = did_you_mean(text, NAMES) or f" Write {', '.join(NAMES)}, 24h, 7d, 2026-11 or 2026-11-03."
        raise SpecError(f"{shown(text)} is not a period.{fix}")
    if period is not None:
        raise SpecError("Give either a period, or `since` and `until`.")
    start = 0 if since is None else _edge(since, now).since
    end = span_at(Grain.HOUR, now).end if until is None else _edge(until, now).until
    if start >= end:
        cause = "in the future" if until is None else f"not before {shown(until)}"
        raise SpecError(f"The start, {shown(since or iso(0))}, is {cause}. Give an earlier one. Times are in UTC.")
    return Period(start, end)


def _edge(text: str, now: float) -> Period:
    """A period gives its start or its end. A time gives the whole hours on either side of it."""
    if found := _named(text, now):
        return found
    with suppress(ValueError, OverflowError):
        given = datetime.fromisoformat(text.strip())
        given = given.astimezone(UTC) if given.tzinfo else given.replace(tzinfo=UTC)
        if 1970 <= given.year <= _LAST_YEAR:
            hour = span_at(Grain.HOUR, given.timestamp())
            return Period(hour.start, hour.start if hour.start == given.timestamp() else hour.end)
    raise SpecError(f"{shown(text)} is not a date or a time. Write it as 2026-11-03, 2026-11 or 2026-11-03T14:00.")


def _named(text: str, now: float) -> Period | None:
    text = text.strip().lower()
    today, month = span_at(Grain.DAY, now), span_at(Grain.MONTH, now)
    if text == "week":
        monday = today.start - datetime.fromtimestamp(now, UTC).weekday() * DAY
        return Period(monday, monday + 7 * DAY)
    if recent := _RECENT.fullmatch(text):
        end = span_at(Grain.HOUR, now).end if recent[2] == "h" else today.end
        return Period(max(0, end - int(recent[1]) * {"h": HOUR, "d": DAY, "w": 7 * DAY}[recent[2]]), end)
    spans = {
        "today": today,
        "yesterday": Span(Grain.DAY, today.start - DAY),
        "month": month,
        "last-month": span_at(Grain.MONTH, month.start - 1),
        "year": span_at(Grain.YEAR, now),
    }
    span = spans.get(text) or _dated(text)
    return Period(span.start, span.end) if span else None


def _dated(text: str) -> Span | None:
    if (date := _DATE.fullmatch(text)) and 1970 <= int(date[1]) <= _LAST_YEAR:
        with suppress(ValueError):
            start = datetime(int(date[1]), int(date[2] or 1), int(date[3] or 1), tzinfo=UTC)
            return Span(Grain.DAY if date[3] else Grain.MONTH if date[2] else Grain.YEAR, int(start.timestamp()))
    return None
