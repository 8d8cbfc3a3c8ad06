"""What endpoints mean for the queue: room that is guaranteed to them, and their part of their owners' limits."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from stoker.core.gpus.footprint import Need
from stoker.core.room.admission import in_cards
from stoker.core.room.bookings import Booking, Calendar


@dataclass(frozen=True)
class Stake:
    owner: str
    need: Need
    most_replicas: int
    booking: Booking | None


class Stakes:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._stakes: dict[str, Stake] = {}
        self._calendar: Calendar | None = None
        self._by_owner: dict[str, float] | None = None
        self._capacities: Mapping[str, int] = {}

    def set(self, name: str, stake: Stake | None) -> None:
        """None for an endpoint that uses no card, or is no more."""
        before = self._stakes.pop(name, None)
        if stake:
            self._stakes[name] = stake
        if (before and before.booking) != (stake and stake.booking):
            self._calendar = None
        if before != stake:
            self._by_owner = None
            self._on_change()

    def set_cards(self, capacities: Mapping[str, int]) -> None:
        if capacities != self._capacities:
            self._capacities, self._calendar, self._by_owner = capacities, None, None

    def calendar(self, now: float) -> Calendar:
        if self._calendar is None or not self._calendar.start <= now < self._calendar.end:
            bookings = [stake.booking for stake in self._stakes.values() if stake.booking]
            self._calendar = Calendar(bookings, self._capacities, now)
        return self._calendar

    def cards_of(self, owner: str) -> float:
        """With all of their replicas running, as `apply` counts them."""
        if self._by_owner is None:
            self._by_owner = defaultdict(float)
            for stake in self._stakes.values():
                self._by_owner[stake.owner] += stake.most_replicas * in_cards(stake.need, self._capacities)
        return self._by_owner[owner]
