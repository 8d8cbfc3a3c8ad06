"""Who needs a machine, and for how long."""

from collections.abc import Callable

from stoker.core.machines.renting import LEASE_MARGIN

_LONGEST_STRETCH = 3650 * 86_400


class Hold:
    def __init__(self, holds: "Holds", for_whom: str) -> None:
        self.for_whom = for_whom
        self.until = 0.0
        self._holds = holds

    def stretch(self, until: float) -> None:
        self.until = min(until, self._holds.clock() + _LONGEST_STRETCH)
        self._holds.on_change()

    def release(self) -> None:
        if self in self._holds.all:
            self._holds.all.remove(self)
            self._holds.restart_idleness()
            self._holds.on_change()


class Holds:
    def __init__(self, clock: Callable[[], float], on_change: Callable[[], None]) -> None:
        self.all: list[Hold] = []
        self.idle_since = clock()
        self.clock, self.on_change = clock, on_change
        self._elders: list[Hold] = []

    def take(self, for_whom: str) -> Hold:
        self.all.append(hold := Hold(self, for_whom))
        self.on_change()
        return hold

    def restart_idleness(self) -> None:
        self.idle_since = self.clock()

    @property
    def names(self) -> list[str]:
        return sorted({hold.for_whom for hold in self.all})

    @property
    def stretched_until(self) -> float:
        return max((hold.until for hold in self.all), default=0)

    def mark_elders(self, granted_until: float) -> None:
        """The jobs that are running now may end before a change to the pool takes effect."""
        self._elders = [hold for hold in self.all if 0 < hold.until <= granted_until]

    @property
    def elders(self) -> list[Hold]:
        return [hold for hold in self._elders if hold in self.all]

    @property
    def busy_until(self) -> float:
        return max((hold.until + LEASE_MARGIN for hold in self.elders), default=0)
