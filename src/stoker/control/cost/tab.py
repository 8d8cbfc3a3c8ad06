"""The time of one replica or task on its cards. Keeping it writes nothing, and takes a few steps whatever else runs."""

from collections.abc import Callable, Iterable, Sequence
from time import monotonic

from stoker.control.claim import Claim
from stoker.control.cost.clock import steady, to_wall
from stoker.core.cost.bills import Seat
from stoker.core.cost.entries import Payer, Use
from stoker.core.cost.settling import Stay
from stoker.pools.billing import Seated

Gauge = Callable[[float], float]  # how many of this many last seconds it was busy for


class Tab:
    def __init__(self, payer: Payer, pool: str, seats: Callable[[], Sequence[Seat]]) -> None:
        self.payer, self.pool = payer, pool
        self.is_closed = False
        self.doubted_until = 0.0  # it may have ended while no server ran, which takes a moment to come to light
        self._seats = seats
        self._gauge: Gauge | None = None  # None while it starts
        self._since = steady()
        self._spans: list[tuple[Use, float, float]] = []

    @property
    def is_owed(self) -> bool:
        return any(seat.count for seat in self._seats())

    def backdate(self, since: float, use: Use, doubt_seconds: float = 0) -> None:
        """For one from before a restart. `since` is on the wall clock."""
        self._spans.insert(0, (use, since - to_wall(), self._since))
        self.doubt(doubt_seconds)

    def doubt(self, seconds: float) -> None:
        self.doubted_until = self._since + seconds

    def set_running(self, gauge: Gauge, since: float | None = None) -> None:
        """`since` is on the wall clock, if it began earlier and has been busy so far."""
        if self._gauge is None:
            self._advance()
            if since is not None:
                self._spans.append((Use.BUSY, self._cut(since), self._since))
            self._gauge = gauge

    def close(self, at: float | None = None) -> None:
        """`at` is on the wall clock, if it may have ended long before that was seen."""
        if not self.is_closed:
            self._advance()
            if at is not None:
                self._cut(at)
            seats = tuple(self._seats())
            self._seats, self._gauge, self.is_closed, self.doubted_until = lambda: seats, None, True, 0

    def read(self) -> list[Stay]:
        """What has not been read yet."""
        self._advance()
        spans, self._spans = self._spans, []
        return [Stay(self.payer, self.pool, seat, *span) for seat in self._seats() for span in spans]

    def _advance(self) -> None:
        start, self._since = self._since, steady()
        if self._gauge:
            turn = start + min(max(self._gauge(self._since - start), 0), self._since - start)
            spans = ((Use.BUSY, start, turn), (Use.IDLE, turn, self._since))
            self._spans += (span for span in spans if span[1] < span[2])
        elif not self.is_closed:
            self._spans.append((Use.STARTING, start, self._since))

    def _cut(self, at: float) -> float:
        """Takes back all that is unread after this time. Returns where that began."""
        at = min(max(at - to_wall(), self._spans[0][1] if self._spans else self._since), self._since)
        self._spans = [(use, start, min(end, at)) for use, start, end in self._spans if start < at]
        return at


class Tabs:
    """Those that are open, or hold time that has not been settled."""

    def __init__(self) -> None:
        self.all: list[Tab] = []

    def open(self, payer: Payer, pool: str, seats: Callable[[], Sequence[Seat]]) -> Tab:
        self.all.append(tab := Tab(payer, pool, seats))
        return tab


def seats_of(claims: Iterable[Claim | None], elsewhere: Iterable[object] = ()) -> list[Seat]:
    """Its cards if `Room` has placed it, and otherwise where its berth or its tasks are."""
    placed = [Seat(card=card, memory_bytes=claim.need.memory) for claim in claims if claim for card in claim.cards]
    if seated := not placed and [each for each in elsewhere if isinstance(each, Seated)]:
        return [seat for each in seated for seat in each.seats()]
    return placed or [Seat(count=0)]  # which pays only on a machine with no cards


def counting(busy_seconds: Callable[[float], float]) -> Gauge:
    """From a running total."""
    total = 0.0

    def gauge(_: float) -> float:
        nonlocal total
        before, total = total, busy_seconds(monotonic())
        return total - before

    return gauge
