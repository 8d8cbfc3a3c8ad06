"""Learns what a call to the model costs from the calls that were made. It reads no clock."""

from collections import defaultdict, deque
from statistics import median_low

_SAMPLES_PER_SHAPE = 5
_SWEEPS = 150
_WORK_BETWEEN_FITS = 0.25  # seconds; a fit takes about a millisecond


def _terms(count: int, longest: int) -> tuple[float, ...]:
    """What the time of a call may grow with.

    The terms that sharing a call would save come first. The fit gives them whatever the samples can't tell apart, so
    batching is tried before it is ruled out.
    """
    padded = count * longest
    return (1, longest, count, padded, padded * longest, count * count, padded * padded)


class Costs:
    """A non-negative least-squares fit over the median recent call of each shape, so that one stall misleads nobody.

    No smooth curve fits a model that falls off a cliff at some size, so each size's own error is multiplied back in.
    """

    def __init__(self) -> None:
        self.largest_count = 0
        self._samples: dict[tuple[int, int], deque[tuple[int, int, float]]] = {}
        self._weights = [0.0] * len(_terms(1, 1))
        self._corrections: dict[int, float] = {}
        self._work_since_fit = 0.0
        self._stale = False

    def record(self, count: int, longest: int, seconds: float) -> None:
        shape = (_size_class(count), longest.bit_length())
        samples = self._samples.setdefault(shape, deque(maxlen=_SAMPLES_PER_SHAPE))
        self._work_since_fit += seconds
        self._stale |= len(samples) < 3 or self._work_since_fit > _WORK_BETWEEN_FITS
        samples.append((count, longest, max(seconds, 1e-7)))
        self.largest_count = max(self.largest_count, count)

    def is_confirmed(self, count: int) -> bool:
        """Whether calls of about this size were measured more than once. A single one may have met a stall."""
        return sum(len(samples) for (size, _), samples in self._samples.items() if size == _size_class(count)) > 1

    def seconds(self, count: int, longest: int) -> float:
        if self._stale:
            self._fit()
            self._correct()
        return self._fitted(count, longest) * self._corrections.get(_size_class(count), 1.0)

    def _fitted(self, count: int, longest: int) -> float:
        return max(sum(map(float.__mul__, self._weights, _terms(count, longest))), 1e-9)

    def _fit(self) -> None:
        rows = []
        for samples in self._samples.values():
            by_rate = sorted(samples, key=lambda sample: sample[2] / (sample[0] * sample[1]))
            count, longest, seconds = by_rate[(len(by_rate) - 1) // 2]
            rows.append([term / seconds for term in _terms(count, longest)])  # so that errors are relative
        columns = list(zip(*rows, strict=True))
        products = [[sum(map(float.__mul__, left, right)) for right in columns] for left in columns]
        totals = [sum(column) for column in columns]
        weights = [0.0] * len(columns)
        for _ in range(_SWEEPS):
            for term, row in enumerate(products):
                shortfall = totals[term] - sum(map(float.__mul__, row, weights))
                weights[term] = max(0.0, weights[term] + shortfall / row[term])
        self._weights, self._work_since_fit, self._stale = weights, 0.0, False

    def _correct(self) -> None:
        errors: defaultdict[int, list[float]] = defaultdict(list)
        for (size_class, _), samples in self._samples.items():
            errors[size_class] += [seconds / self._fitted(count, longest) for count, longest, seconds in samples]
        self._corrections = {size_class: median_low(ratios) for size_class, ratios in errors.items()}


def _size_class(count: int) -> int:
    """1, 2, 3 to 4, 5 to 8, and so on."""
    return (count - 1).bit_length()
