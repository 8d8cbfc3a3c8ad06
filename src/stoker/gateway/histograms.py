"""Counts of values by size, cheap enough to take one for every request."""

import math
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

STEP_SECONDS = 15
STEPS = 20
_GATHER_SECONDS = 0.02

# Ten to a decade, from 0.1 ms to 800 s, so that a quantile is never out by more than a third.
_FINE = tuple(float(f"{step}e{power}") for power in range(-4, 3) for step in (1, 1.25, 1.6, 2, 2.5, 3, 4, 5, 6, 8))


class Histogram:
    __slots__ = ("bounds", "counts", "total")

    def __init__(self, bounds: Sequence[float]) -> None:
        self.bounds = bounds
        self.counts = [0] * (len(bounds) + 1)  # of values up to each bound and above the one before, then of the rest
        self.total = 0.0

    def add(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.total += value

    def settle(self) -> None:
        """Call this before reading it."""


class Step(NamedTuple):
    requests: int
    p50: float | None
    p95: float | None


class Recent(NamedTuple):
    """In seconds, or None where there was no request."""

    requests: int
    p50: float | None
    p95: float | None
    p99: float | None
    steps: list[Step]  # the oldest first. The last is still under way


class Latency(Histogram):
    """It also knows its last few minutes, and needs no timer for that."""

    __slots__ = ("_before", "gathered", "gathers_until")

    def __init__(self) -> None:
        super().__init__(_FINE)
        self._before: deque[tuple[int, list[int]]] = deque(maxlen=STEPS)  # each step with requests, as it began
        self.gathered: list[float] = []
        self.gathers_until = -math.inf

    def add_span(self, began: float, now: float) -> None:
        if now >= self.gathers_until:
            self.settle()
            step = int(now // STEP_SECONDS)
            if not self._before or self._before[-1][0] != step:
                self._before.append((step, self.counts.copy()))
            self.gathers_until = min(now + _GATHER_SECONDS, (step + 1) * STEP_SECONDS)
        self.gathered.append(now - began)

    def settle(self) -> None:
        """Sorting many values costs less than finding the bucket of each."""
        values, start = self.gathered, 0
        values.sort()
        while start < len(values):
            bucket = bisect_left(_FINE, values[start])
            end = bisect_right(values, _FINE[bucket]) if bucket < len(_FINE) else len(values)
            self.counts[bucket] += end - start
            start = end
        self.total += sum(values)
        values.clear()

    def recent(self, now: float) -> Recent:
        self.settle()
        first = int(now // STEP_SECONDS) - STEPS + 1
        steps, after = [Step(0, None, None)] * STEPS, self.counts
        for step, before in reversed(self._before):
            if step < first:
                break
            counts = _difference(after, before)
            steps[min(step - first, STEPS - 1)] = Step(sum(counts), _quantile(counts, 0.5), _quantile(counts, 0.95))
            after = before
        if after is self.counts:
            return Recent(0, None, None, None, steps)
        counts = _difference(self.counts, after)
        return Recent(sum(counts), _quantile(counts, 0.5), _quantile(counts, 0.95), _quantile(counts, 0.99), steps)


def _difference(after: list[int], before: list[int]) -> list[int]:
    return list(map(int.__sub__, after, before))


def _quantile(counts: list[int], share: float) -> float:
    wanted = share * sum(counts)
    for low, high, count in zip((0, *_FINE), _FINE, counts, strict=False):
        if count >= wanted:
            return low + (high - low) * wanted / count
        wanted -= count
    return _FINE[-1]
