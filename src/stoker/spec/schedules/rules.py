"""What a schedule is, once read. The same windows give an equal value, however they were spelt."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
DAY_MINUTES = 24 * 60


class Shift(NamedTuple):
    """A window that comes back each week, in minutes from its day's midnight. Overnight, it ends past DAY_MINUTES."""

    day: int  # Monday is 0
    start: int
    end: int


class CronPair(NamedTuple):
    start: str
    stop: str


class Dates(NamedTuple):
    first: date
    last: date


@dataclass(frozen=True)
class Schedule:
    shifts: tuple[Shift, ...] = ()  # in order
    crons: tuple[CronPair, ...] = ()
    zone: str = "UTC"
    skip: tuple[Dates, ...] = ()  # in order, and not touching

    def __str__(self) -> str:
        """One line, which reads back as the same schedule."""
        days_by_hours: dict[str, list[int]] = {}
        for day in sorted({shift.day for shift in self.shifts}):
            hours = ",".join(format_hours(shift.start, shift.end) for shift in self.shifts if shift.day == day)
            days_by_hours.setdefault(hours, []).append(day)
        rules = [f"{_days(days)} {hours}" for hours, days in days_by_hours.items()]
        rules += [f"start {pair.start}; stop {pair.stop}" for pair in self.crons]
        skipped = ", ".join(str(first) if first == last else f"{first}..{last}" for first, last in self.skip)
        return f"{'; '.join(rules)} {self.zone}" + (f" except {skipped}" if skipped else "")


def format_hours(start: int, end: int) -> str:
    end = end - DAY_MINUTES if end > DAY_MINUTES else end
    return "-".join(f"{minutes // 60:02}:{minutes % 60:02}" for minutes in (start, end))


def joined(ranges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Half-open ranges in order, with those that touch or overlap made one."""
    result: list[tuple[int, int]] = []
    for start, end in sorted(ranges):
        if result and start <= result[-1][1]:
            result[-1] = (result[-1][0], max(end, result[-1][1]))
        else:
            result.append((start, end))
    return result


def _days(days: list[int]) -> str:
    if len(days) == len(DAY_NAMES):
        return "daily"
    runs = [[name[:3] for name in DAY_NAMES[start:end]] for start, end in joined((day, day + 1) for day in days)]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 2 else ",".join(run) for run in runs)
