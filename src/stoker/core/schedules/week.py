"""A schedule as seven rows of hours on the wall clock."""

from datetime import datetime, time, timedelta
from typing import NamedTuple

from stoker.core.schedules.hours import moment_of, windows, zone_of
from stoker.spec.schedules.rules import DAY_MINUTES, Schedule


class Week(NamedTuple):
    zone: str
    days: list[list[tuple[int, int]]]  # Monday first: the minutes after midnight at which it opens and closes
    today: int
    minute: int


def week_at(schedule: Schedule | None, now: float) -> Week:
    """The week that `now` is in. With no schedule, it is always open."""
    name = schedule.zone if schedule else "UTC"
    zone = zone_of(name)

    def minute_of(moment: float) -> int:
        wall = datetime.fromtimestamp(moment, zone)
        return 60 * wall.hour + wall.minute

    today = datetime.fromtimestamp(now, zone).date()
    monday = datetime.combine(today - timedelta(days=today.weekday()), time())
    days = []
    for day in range(7):
        start, end = (moment_of(monday + timedelta(days=day + later), zone) for later in (0, 1))
        spans = list(windows(schedule, start, end)) if schedule else [(start, end)]
        days.append(
            [(minute_of(opens), DAY_MINUTES if closes == end else minute_of(closes)) for opens, closes in spans]
        )
    return Week(name, days, today.weekday(), minute_of(now))
