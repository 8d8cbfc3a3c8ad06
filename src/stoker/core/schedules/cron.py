"""When a `cron` is due, and what to do about it. Times are POSIX seconds.

As with hours, a time that the clocks jump over means the jump, and one that comes twice means its first coming. A
`cron` for every hour of the day goes by elapsed time instead, so it neither rests nor hurries when the clocks change.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice, takewhile

from cronsim import CronSim

from stoker.core.schedules.hours import moment_of, zone_of
from stoker.spec.schedules.cron import Cron

MOST_COUNTED = 1000
_DAY = 86400
_LONGEST_JUMP = 3 * 3600  # of a zone's clocks, backwards
_ON_TIME_SECONDS = 120
_TRUSTED_SETBACK = _DAY  # a clock that is further behind the last due time has been put right, and is believed


@dataclass(frozen=True)
class Due:
    at: float  # the latest time that has come
    missed: int  # the earlier ones that get no run, counted up to MOST_COUNTED
    is_late: bool


def times(cron: Cron, after: float) -> Iterator[float]:
    """In order, each once."""
    zone = zone_of(cron.zone)
    start = datetime.fromtimestamp(after, zone).replace(tzinfo=None)
    is_hourly = len(CronSim(cron.expression, start).hours) == 24
    # In the hour that comes twice, times earlier on the wall are still ahead.
    is_near_a_jump = is_hourly and _offset(cron, after) != _offset(cron, after + _LONGEST_JUMP)
    again: list[float] = []
    for wall in CronSim(cron.expression, start - timedelta(seconds=_LONGEST_JUMP * is_near_a_jump)):
        first, second = (wall.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
        if is_hourly and first > second:
            continue
        moment = moment_of(wall, zone)
        come = [*(at for at in again if at < moment), moment]
        again = [*(at for at in again if at > moment), *[second] * (is_hourly and second > first)]
        for at in come:
            if at > after:
                yield (after := at)


def next_time(cron: Cron, after: float) -> float | None:
    return next(times(cron, after), None)


def due(cron: Cron, seen_to: float, now: float) -> Due | None:
    """Of the times after `seen_to` that have come, only the latest gets a run."""
    come = list(islice(_between(cron, seen_to, now), MOST_COUNTED + 1))
    if not come:
        return None
    latest = come[-1] if len(come) <= MOST_COUNTED else _latest(cron, now)
    return Due(latest, len(come) - 1, now - latest > _ON_TIME_SECONDS)


def was_put_back(seen_to: float, now: float) -> bool:
    return seen_to - now > _TRUSTED_SETBACK


def _between(cron: Cron, after: float, until: float) -> Iterator[float]:
    return takewhile(lambda at: at <= until, times(cron, after))


def _latest(cron: Cron, now: float) -> float:
    """There is one."""
    reach = 60
    while (latest := max(_between(cron, now - reach, now), default=None)) is None:
        reach *= 4
    return latest


def _offset(cron: Cron, at: float) -> timedelta | None:
    return datetime.fromtimestamp(at, zone_of(cron.zone)).utcoffset()
