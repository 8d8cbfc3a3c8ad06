"""When a schedule is open. Times are POSIX seconds.

Windows are worked out on the wall clock, and each boundary then falls at the first moment that the clock shows that
time or a later one. So a time that is jumped over means the jump, and one that comes twice means its first coming.
"""

import heapq
import math
from bisect import bisect_left
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from functools import lru_cache
from itertools import islice
from typing import NamedTuple
from zoneinfo import ZoneInfo

from cronsim import CronSim

from stoker.spec.schedules.rules import DAY_MINUTES, CronPair, Dates, Schedule, Shift, joined

_DAY = timedelta(days=1)
_SECOND = timedelta(seconds=1)
_YEAR_SECONDS = 366 * 86400
_MOST_JOINED = 2000  # only cron pairs can chain this many windows, and they may do so for ever

_OnTheWall = tuple[datetime, datetime]


class Window(NamedTuple):
    start: float
    end: float


class Phase(NamedTuple):
    is_open: bool
    until: float  # the next boundary, or inf if there is none


def windows(schedule: Schedule, start: float, end: float) -> Iterator[Window]:
    """The open times within [start, end), in order, with those that touch or overlap made one."""
    current: Window | None = None
    for piece in _pieces(schedule, start):
        piece = Window(max(piece.start, start), min(piece.end, end))
        if piece.start >= end:
            break
        if current and piece.start <= current.end:
            current = Window(current.start, max(current.end, piece.end))
        else:
            if current:
                yield current
            current = piece
        if current.end >= end:
            break
    if current:
        yield current


def phase_at(schedule: Schedule, now: float) -> Phase:
    pieces = _pieces(schedule, now)
    first = next(pieces, Window(math.inf, math.inf))
    if first.start > now:
        return Phase(False, first.start)
    until = first.end
    for piece in islice(pieces, _MOST_JOINED):
        if piece.start > until or until == math.inf:
            return Phase(True, until)
        until = max(until, piece.end)
    skips_ahead = schedule.skip and schedule.skip[-1].last >= _wall(now, schedule).date()
    return Phase(True, math.inf if until > now + _YEAR_SECONDS and not skips_ahead else until)


def whole_windows(schedule: Schedule, start: float, end: float) -> list[Window]:
    """As `windows`, but the first and last reach out to their own start and end, where they have them."""
    found = list(windows(schedule, start, end))
    if found and found[0].start == start:
        found[0] = found[0]._replace(start=_opening(schedule, start))
    if found and found[-1].end == end:
        phase = phase_at(schedule, end)
        if phase.is_open and phase.until < math.inf:
            found[-1] = found[-1]._replace(end=phase.until)
    return found


def moment_of(wall: datetime, zone: ZoneInfo) -> float:
    """The first moment at which the zone's clocks show `wall` or later."""
    if wall == datetime.max:
        return math.inf
    first, second = (wall.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    if first <= second:
        return first
    around_the_jump = range(math.floor(second), math.ceil(first) + 1)
    index = bisect_left(around_the_jump, wall, key=lambda at: datetime.fromtimestamp(at, zone).replace(tzinfo=None))
    return float(around_the_jump[index])


@lru_cache(maxsize=1024)
def zone_of(name: str) -> ZoneInfo:
    """ZoneInfo itself keeps only eight, and reads the others from disk each time."""
    return ZoneInfo(name)


def _opening(schedule: Schedule, now: float) -> float:
    """When the window that is open at `now` opened, or `now` if it has been open for over five years."""
    for days in (1, 8, 64, 5 * 366):
        since = now - days * 86400
        *_, last = windows(schedule, since, now + 1)
        if last.start > since:
            return last.start
    return now


def _pieces(schedule: Schedule, since: float) -> Iterator[Window]:
    """Each rule's windows that end after `since`, in the order of their starts. They may overlap."""
    zone, wall = zone_of(schedule.zone), _wall(since, schedule)
    rules = [_cron_windows(pair, schedule.skip, wall) for pair in schedule.crons]
    for start, end in heapq.merge(_weekly_windows(schedule, wall.date() - _DAY), *rules):
        if end > wall:
            piece = Window(moment_of(start, zone), moment_of(end, zone))
            if piece.end > max(piece.start, since):
                yield piece


def _weekly_windows(schedule: Schedule, day: date) -> Iterator[_OnTheWall]:
    while schedule.shifts:
        skip = _next_skip(schedule.skip, day - _DAY)
        if skip and skip.first <= day <= skip.last:
            day = skip.last + _DAY
        elif _fill_the_week(schedule.shifts) and not (skip and skip.last < day):
            # Open all the way to the next skipped date: no need to walk there.
            if not skip:
                yield _midnight(day), datetime.max
                return
            overnight = [end for _, end in _windows_on(schedule.shifts, skip.first - _DAY)]
            yield _midnight(day), max([_midnight(skip.first), *overnight])
            day = skip.first
        else:
            yield from _windows_on(schedule.shifts, day)
            day += _DAY


def _windows_on(shifts: tuple[Shift, ...], day: date) -> Iterator[_OnTheWall]:
    midnight, weekday = _midnight(day), day.weekday()
    for shift in shifts:
        if shift.day == weekday:
            yield midnight + timedelta(minutes=shift.start), midnight + timedelta(minutes=shift.end)


@lru_cache(maxsize=1024)
def _fill_the_week(shifts: tuple[Shift, ...]) -> bool:
    spans = joined(
        (day * DAY_MINUTES + shift.start, day * DAY_MINUTES + shift.end)
        for shift in shifts
        for day in (shift.day - 7, shift.day)
    )
    return any(start <= 0 and end >= 7 * DAY_MINUTES for start, end in spans)


def _cron_windows(pair: CronPair, skips: tuple[Dates, ...], since: datetime) -> Iterator[_OnTheWall]:
    """Each start opens a window until the first stop after it."""
    earliest = next(CronSim(pair.stop, since.replace(microsecond=0) + _SECOND, reverse=True), since)
    while start := next(CronSim(pair.start, earliest - _SECOND), None):
        skip = _next_skip(skips, start.date())
        if skip and skip.first <= start.date():
            earliest = _midnight(skip.last + _DAY)
        else:
            earliest = next(CronSim(pair.stop, start))
            yield start, earliest


def _next_skip(skips: tuple[Dates, ...], day: date) -> Dates | None:
    """The first that is not over before `day`."""
    index = bisect_left(skips, day, key=lambda dates: dates.last)
    return skips[index] if index < len(skips) else None


def _wall(moment: float, schedule: Schedule) -> datetime:
    return datetime.fromtimestamp(moment, zone_of(schedule.zone)).replace(tzinfo=None)


def _midnight(day: date) -> datetime:
    return datetime(day.year, day.month, day.day)
