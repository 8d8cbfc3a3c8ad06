"""An endpoint's requests over the last weeks, and how they fall on a zone's clocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache

from stoker.core.schedules.hours import windows, zone_of
from stoker.spec.schedules.schedule import Schedule

QUARTER = 900  # every zone's offset is a multiple of it
QUARTERS_A_DAY = 96
HOURS_A_WEEK = 168
DAYS_KEPT = 28
UNWATCHED = -1  # there was no server, or no such endpoint: that is no evidence of quiet


@dataclass(frozen=True)
class History:
    """Sets of its quarter-hours are the bits of an int, the earliest lowest, which makes a replay quick."""

    start: float
    counts: Sequence[int]  # for each quarter-hour

    @cached_property
    def watched(self) -> int:
        return self.with_at_least(0)

    @cached_property
    def used(self) -> int:
        return self.with_at_least(1)

    @property
    def days_seen(self) -> int:
        return self.watched.bit_count() // QUARTERS_A_DAY

    @cached_property
    def requests(self) -> int:
        return sum(self.counts) + self.counts.count(UNWATCHED)

    def with_at_least(self, requests: int) -> int:
        return int("".join(["1" if count >= requests else "0" for count in reversed(self.counts)]), 2)

    def inside(self, schedule: Schedule | None) -> int:
        if schedule is None:
            return self.watched
        return self.watched & sum((1 << end) - (1 << start) for start, end in self._spans(schedule))

    def requests_inside(self, schedule: Schedule) -> int:
        parts = (self.counts[start:end] for start, end in self._spans(schedule))
        return sum(sum(part) + part.count(UNWATCHED) for part in parts)

    def week(self, zone: str) -> list[list[int]]:
        week = [[0] * QUARTERS_A_DAY for _ in range(7)]
        for slot, count in zip(_slots(zone, self.start, len(self.counts)), self.counts, strict=True):
            week[slot // QUARTERS_A_DAY][slot % QUARTERS_A_DAY] += max(count, 0)
        return week

    def by_hour(self, zone: str) -> tuple[list[int], list[int]]:
        """For each hour of the week, how many times it was watched, and how many times it had a request."""
        hours = _hours(zone, self.start, len(self.counts))
        watched, used = (each | each >> 1 | each >> 2 | each >> 3 for each in (self.watched, self.used))
        return [(watched & hour).bit_count() for hour in hours], [(used & hour).bit_count() for hour in hours]

    def _spans(self, schedule: Schedule) -> list[tuple[int, int]]:
        return _spans(schedule, self.start, len(self.counts))


@lru_cache(maxsize=1024)
def _spans(schedule: Schedule, start: float, count: int) -> list[tuple[int, int]]:
    found = windows(schedule, start, start + count * QUARTER)
    return [(round((each.start - start) / QUARTER), round((each.end - start) / QUARTER)) for each in found]


@lru_cache(maxsize=32)
def _slots(zone: str, start: float, count: int) -> list[int]:
    """Each quarter-hour's place in the week, as the clocks showed it then."""
    walls = (datetime.fromtimestamp(start + at * QUARTER, zone_of(zone)) for at in range(count))
    return [wall.weekday() * QUARTERS_A_DAY + wall.hour * 4 + wall.minute // 15 for wall in walls]


@lru_cache(maxsize=32)
def _hours(zone: str, start: float, count: int) -> list[int]:
    """For each hour of the week, the quarter-hours at which it began."""
    found = [0] * HOURS_A_WEEK
    for at, slot in enumerate(_slots(zone, start, count)):
        found[slot // 4] |= (slot % 4 == 0) << at
    return found
