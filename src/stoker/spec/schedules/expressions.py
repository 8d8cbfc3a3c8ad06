"""Checks cron expressions: one alone, or a pair of which one opens and the other closes."""

from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from itertools import takewhile

from cronsim import CronSim, CronSimError

from stoker.spec.errors import SpecError
from stoker.spec.schedules.rules import CronPair

# Dates fall on the same weekdays every 28 years, so what doesn't happen in these never does.
_CYCLE_START, _CYCLE_END = datetime(2000, 1, 1), datetime(2028, 1, 2)
LONGEST = 500
FORM = "Write minute, hour, day of the month, month and day of the week, as in 0 8 * * 1-5."


@lru_cache(maxsize=256)
def parse_pair(start: str, stop: str) -> CronPair:
    pair = CronPair(
        parse_expression("start", start, "The schedule never opens"),
        parse_expression("stop", stop, "The schedule never closes"),
    )
    if not _stops_alone(pair):
        raise SpecError(
            f"The schedule never closes: whenever `stop` ({pair.stop}) comes, so does `start` ({pair.start}). "
            "Give them different times."
        )
    return pair


def parse_expression(key: str, text: str, never: str) -> str:
    """`never` says what follows if no date fits it."""
    if len(text) > LONGEST:
        raise SpecError(f"`{key}` is over {LONGEST} characters long. {FORM}")
    fields = text.upper().split()
    if len(fields) != 5:
        raise SpecError(f"`{key}` ({text}) is not a cron expression of five fields. {FORM}")
    expression = " ".join(fields)
    try:
        first = next(_days(expression), None)
        CronSim(expression, _CYCLE_START)
    except CronSimError as error:
        if not _is_valid(" ".join([*fields[:3], "*", fields[4]])) or not _is_valid(f"0 0 * {fields[3]} *"):
            raise SpecError(f"`{key}` ({text}) has a {str(error).lower()}. {FORM}") from None
        first = None  # each field is right, but no such month has such a day
    if first is None:
        raise SpecError(f"{never}: no date fits `{key}` ({text}). Check its day and month.")
    return expression


def _is_valid(expression: str) -> bool:
    try:
        CronSim(expression, _CYCLE_START)
    except CronSimError:
        return False
    return True


def _stops_alone(pair: CronPair) -> bool:
    start, stop = (CronSim(expression, _CYCLE_START) for expression in pair)
    if stop.minutes - start.minutes or stop.hours - start.hours:
        return True
    return any(day.month not in start.months or not start.match_day(day.date()) for day in _days(pair.stop))


def _days(expression: str) -> Iterator[datetime]:
    midnights = CronSim(" ".join(["0", "0", *expression.split()[2:]]), _CYCLE_START)
    return takewhile(lambda day: day < _CYCLE_END, midnights)
