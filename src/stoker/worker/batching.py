"""Decides which waiting instances share the next call. It never waits for more to arrive, and reads no clock.

Every batch holds the oldest piece, so nothing starves. It is grown with that piece's neighbours in length, to the size
at which the measured costs promise the most gain over running each piece alone.
"""

import itertools
from bisect import bisect_left, insort
from collections import OrderedDict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .costs import Costs

_GROWTH = 2  # a batch is at most this many times the largest one measured
_LEAST_GAIN = 1.02  # below this, sharing is not worth the later answers
_PROBE_SHARE = 0.005  # of the working time may be lost to checking that the chosen size is still the best
_PROBE_SPACING = (8, 256)  # fewest and most batches between two such checks
_REMEMBERED_KEYS = 64


class Piece(NamedTuple):
    """Instances of one request that stay together. Pieces sort by length."""

    longest: int
    serial: int
    request: int
    positions: Sequence[int]
    key: Hashable  # only pieces with equal keys share a call


@dataclass
class Batch:
    pieces: list[Piece]
    count: int
    longest: int


@dataclass
class _Lane:
    """The pieces with one key, and what has been learnt about calls with that key."""

    ceiling: int
    waiting: list[Piece] = field(default_factory=list)
    costs: Costs = field(default_factory=Costs)
    probe_credit: float = 0.0
    batches_since_probe: int = 0
    probe_larger: bool = False


class _Option(NamedTuple):
    """The run of a lane's pieces from `start` to `stop`, as one call."""

    gain: float
    start: int
    stop: int
    size: int
    seconds: float


class Batcher:
    def __init__(self, largest_batch: int) -> None:
        self._largest_batch = largest_batch
        self._by_age: OrderedDict[int, Piece] = OrderedDict()
        self._lanes: dict[Hashable, _Lane] = {}
        self._serials = itertools.count()
        self._first_call = True

    def __bool__(self) -> bool:
        return bool(self._by_age)

    def add(self, request: int, key: Hashable, lengths: Sequence[int], piece_size: int) -> list[Piece]:
        positions = list(range(len(lengths)))
        if len(lengths) > piece_size:
            positions.sort(key=lengths.__getitem__)
        lane = self._lane(key)
        pieces = []
        for start in range(0, len(positions), piece_size):
            together = positions[start : start + piece_size]
            longest = max(1, *(lengths[position] for position in together))
            piece = Piece(longest, next(self._serials), request, together, key)
            insort(lane.waiting, piece)
            self._by_age[piece.serial] = piece
            pieces.append(piece)
        return pieces

    def drop(self, pieces: list[Piece]) -> None:
        for piece in pieces:
            if self._by_age.pop(piece.serial, None):
                waiting = self._lanes[piece.key].waiting
                del waiting[bisect_left(waiting, piece)]

    def take(self) -> Batch:
        oldest = next(iter(self._by_age.values()))
        lane = self._lanes[oldest.key]
        start = bisect_left(lane.waiting, oldest)
        stop = start + 1
        if len(lane.waiting) > 1 and lane.costs.largest_count:
            _, start, stop, _, _ = _choose(lane, list(_options(lane, start)))
        pieces = lane.waiting[start:stop]
        del lane.waiting[start:stop]
        for piece in pieces:
            del self._by_age[piece.serial]
        return Batch(pieces, sum(len(piece.positions) for piece in pieces), pieces[-1].longest)

    def record(self, batch: Batch, seconds: float) -> None:
        if self._first_call:  # it pays for page faults and lazy set-up, and says nothing of later calls
            self._first_call = False
            return
        lane = self._lane(batch.pieces[0].key)
        lane.costs.record(batch.count, batch.longest, seconds)
        lane.probe_credit += _PROBE_SHARE * seconds

    def record_out_of_memory(self, batch: Batch) -> None:
        self._lane(batch.pieces[0].key).ceiling = max(1, batch.count // 2)

    def _lane(self, key: Hashable) -> _Lane:
        if key not in self._lanes:
            unused = [other for other, lane in self._lanes.items() if not lane.waiting]
            for other in unused[:-_REMEMBERED_KEYS]:
                del self._lanes[other]
            self._lanes[key] = _Lane(self._largest_batch)
        return self._lanes[key]


def _options(lane: _Lane, anchor: int) -> Iterator[_Option]:
    """Ever larger runs around the anchor, each grown on the side that gains more."""
    waiting, cost = lane.waiting, lane.costs.seconds
    limit = min(lane.ceiling, _GROWTH * lane.costs.largest_count)
    count = len(waiting[anchor].positions)
    option: _Option | None = _Option(1.0, anchor, anchor + 1, count, cost(count, waiting[anchor].longest))
    while option:
        yield option
        grown = []
        for added in (option.start - 1, option.stop):
            if 0 <= added < len(waiting) and (count := option.size + len(waiting[added].positions)) <= limit:
                start, stop = min(option.start, added), max(option.stop, added + 1)
                apart = option.gain * option.seconds + cost(count - option.size, waiting[added].longest)
                together = cost(count, waiting[stop - 1].longest)
                grown.append(_Option(apart / together, start, stop, count, together))
        option = max(grown, default=None)


def _choose(lane: _Lane, options: list[_Option]) -> _Option:
    best = max(options)
    if best.gain < _LEAST_GAIN:
        best = options[0]

    # A size that is never chosen is never measured again, so now and then run one smaller or larger than the best.
    lane.batches_since_probe += 1
    if lane.batches_since_probe < _PROBE_SPACING[0]:
        return best
    larger = options[min(2 * options.index(best) + 1, len(options) - 1)]
    probe = larger if best is options[0] or (lane.probe_larger and larger is not best) else options[0]
    loss = probe.seconds * (1 - probe.gain / best.gain)
    if not lane.costs.is_confirmed(larger.size):
        probe = larger
    elif loss > lane.probe_credit and lane.batches_since_probe < _PROBE_SPACING[1]:
        return best
    lane.probe_credit, lane.batches_since_probe, lane.probe_larger = 0.0, 0, not lane.probe_larger
    return probe
