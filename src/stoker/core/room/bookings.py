"""How much of each card guarantees will need, and when. Times are POSIX seconds."""

import itertools
import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from stoker.core.room.guarantees import HORIZON, MOST_WINDOWS, Home
from stoker.core.schedules.hours import Window, windows
from stoker.spec.schedules.schedule import Schedule

SIGHT = 8 * 86_400  # a job that only a far holiday would let in counts as blocked until that is near
_FRESH_SECONDS = 6 * 3600  # even a window a minute is known for longer than twice this


@dataclass(frozen=True)
class Booking:
    name: str
    homes: tuple[Home, ...]
    memory: int | None  # for each replica. None: whole cards
    schedule: Schedule | None = None
    lead: float = 0  # it starts this long before each window
    stopped_until: float = -math.inf
    expires_at: float = math.inf


class Stay(NamedTuple):
    start: float
    end: float
    size: int


class _Steps(NamedTuple):
    times: list[float]
    sizes: list[int]  # from each time until the next
    peaks: list[int]  # from each time on


_UNBOOKED = _Steps([-math.inf], [0], [0])


class Calendar:
    def __init__(self, bookings: Collection[Booking], capacities: Mapping[str, int], now: float) -> None:
        self.longest_gaps: dict[object, float] = {}  # those that have been worked out from it
        self.start = now - now % _FRESH_SECONDS
        self.end = self.start + _FRESH_SECONDS  # make another then
        self._spans: dict[str, list[tuple[str, list[Window]]]] = defaultdict(list)
        changes: dict[str, Counter[float]] = defaultdict(Counter)
        for booking in bookings:
            spans = list(_spans(booking, self.start))
            for card in (card for home in booking.homes for card in home if card in capacities and spans):
                self._spans[card].append((booking.name, spans))
                for start, end in spans:
                    changes[card][start] += booking.memory or capacities[card]
                    changes[card][end] -= booking.memory or capacities[card]
        self._steps = {card: _steps(each) for card, each in changes.items()}

    def is_booked(self, card: str) -> bool:
        return card in self._steps

    def size_at(self, card: str, at: float) -> int:
        steps = self._steps.get(card, _UNBOOKED)
        return steps.sizes[bisect_right(steps.times, at) - 1]

    def names_at(self, card: str, at: float) -> list[str]:
        found = set()
        for name, spans in self._spans.get(card, ()):
            if (begun := bisect_right(spans, (at, math.inf))) and at < spans[begun - 1].end:
                found.add(name)
        return sorted(found)

    def names_on(self, cards: Collection[str], since: float) -> list[str]:
        """First those that have the most of the time in sight."""
        seconds: dict[str, float] = {}
        for name, spans in (each for card in cards for each in self._spans.get(card, ())):
            if spans[-1].end > since and name not in seconds:
                seconds[name] = sum(max(0, min(end, since + SIGHT) - max(start, since)) for start, end in spans)
        return sorted(seconds, key=lambda name: (-seconds[name], name))

    def first_over(self, card: str, limit: int, start: float, end: float, stays: Sequence[Stay] = ()) -> float:
        """When, within [start, end), the bookings and the stays first add up to more than the limit. Else inf."""
        times, sizes, peaks = self._steps.get(card, _UNBOOKED)
        edges = sorted({at for stay in stays for at in (stay.start, stay.end) if start < at < end})
        for first, last in itertools.pairwise([start, *edges, end]):
            left = limit - sum(stay.size for stay in stays if stay.start <= first < stay.end)
            at = bisect_right(times, first) - 1
            while first < last and at < len(times) and times[at] < last and peaks[at] > left:
                if sizes[at] > left:
                    return max(first, times[at])
                at += 1
        return math.inf

    def reliefs(self, cards: Collection[str], start: float, end: float) -> list[float]:
        """The times within (start, end] at which less of one of the cards comes to be booked."""
        found = set()
        for times, sizes, _ in (self._steps[card] for card in cards if card in self._steps):
            between = range(bisect_right(times, start), bisect_right(times, end))
            found |= {times[at] for at in between if sizes[at] < sizes[at - 1]}
        return sorted(found)

    def next_change(self, now: float) -> float:
        coming = [times[at] for times, _, _ in self._steps.values() if (at := bisect_right(times, now)) < len(times)]
        return min(self.end, *coming) if coming else math.inf


def _steps(changes: Mapping[float, int]) -> _Steps:
    times = sorted({-math.inf, *changes} - {math.inf})
    sizes = list(itertools.accumulate(changes.get(at, 0) for at in times))
    return _Steps(times, sizes, list(itertools.accumulate(reversed(sizes), max))[::-1])


def _spans(booking: Booking, since: float) -> Iterator[Window]:
    last_end = -math.inf
    for start, end in _windows(booking.schedule, since) if booking.schedule else [Window(-math.inf, math.inf)]:
        span = Window(max(start - booking.lead, booking.stopped_until, last_end), min(end, booking.expires_at))
        if span.start < span.end:
            last_end = span.end
            yield span


@lru_cache(maxsize=256)
def _windows(schedule: Schedule, since: float) -> list[Window]:
    found = list(itertools.islice(windows(schedule, since, since + HORIZON), MOST_WINDOWS))
    if found and (len(found) == MOST_WINDOWS or found[-1].end == since + HORIZON):
        found[-1] = found[-1]._replace(end=math.inf)  # what comes after that is not known
    return found
