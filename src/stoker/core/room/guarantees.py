"""Sets cards aside for the replicas that are kept running, so that each finds its room whenever its hours come."""

import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from stoker.core.gpus.cards import Card
from stoker.core.gpus.footprint import Need
from stoker.core.schedules.hours import windows
from stoker.spec.schedules.schedule import Schedule

HORIZON = 370 * 86_400  # a year, since zones change their clocks on different days
MOST_WINDOWS = 2000  # of one schedule
_MOST_TRIES = 20_000

Home = tuple[str, ...]
Homes = dict[str, tuple[Home, ...]]


@dataclass(frozen=True)
class Promise:
    name: str
    need: Need
    replicas: int
    schedule: Schedule | None = None  # None: at all hours


@dataclass(frozen=True)
class Conflict:
    promises: list[Promise]
    at: float | None  # the first time that they overlap; None if always


def find_homes(promises: Sequence[Promise], cards: Sequence[Card], current: Homes, now: float) -> Homes | Conflict:
    """Replicas keep their current homes where they can. Others prefer a card whose `used_bytes` leaves them room."""
    overlaps = _overlaps(promises, now)
    homes = _Packing(promises, cards, list(overlaps)).solve(current)
    if homes is not None:
        return homes
    for schedules, at in overlaps.items():
        together = [promise for promise in promises if promise.schedule is None or promise.schedule in schedules]
        # Name as few as can be: first only those that are confined to the same cards.
        choices = sorted({promise.need.cards for promise in together}, key=lambda choice: (len(choice), sorted(choice)))
        for choice in (*choices, frozenset().union(*choices)):
            rivals = [promise for promise in together if promise.need.cards <= choice]
            if _Packing(rivals, cards, [schedules]).solve({}) is None:
                return Conflict(rivals, at if any(promise.schedule for promise in rivals) else None)
    return Conflict(list(promises), None)


def fits_beside(need: Need, promises: Sequence[Promise], homes: Homes, cards: Sequence[Card]) -> bool:
    """Whether the replicas that run at all hours leave this much room."""
    left = {card.id: card.capacity for card in cards}
    whole = dict(left)
    for promise in (promise for promise in promises if promise.schedule is None):
        for card in itertools.chain.from_iterable(homes.get(promise.name, ())):
            left[card] -= promise.need.memory or whole[card]
    return sum(left[card] >= (need.memory or whole[card]) for card in need.cards) >= need.count


def assign_homes(homes: Sequence[Home], places: Sequence[Home | None]) -> list[Home | None]:
    """Each replica's home: the one it is on, or for one that has no cards yet (None), one that is vacant."""
    vacant = [sorted(home) for home in homes]
    assigned: list[Home | None] = [None] * len(places)
    for at, place in sorted(enumerate(places), key=lambda entry: entry[1] is None):
        if vacant and (home := vacant[0] if place is None else sorted(place)) in vacant:
            vacant.remove(home)
            assigned[at] = tuple(home)
    return assigned


def _overlaps(promises: Sequence[Promise], now: float) -> dict[frozenset[Schedule], float]:
    """The largest sets of schedules that are open together, and when each first is."""
    edges = [
        edge
        for schedule in {promise.schedule for promise in promises if promise.schedule}
        for window in itertools.islice(windows(schedule, now, now + HORIZON), MOST_WINDOWS)
        for edge in ((window.start, True, schedule), (window.end, False, schedule))
    ]
    seen: dict[frozenset[Schedule], float] = {frozenset(): now}
    open_now: set[Schedule] = set()
    for at, changes in itertools.groupby(sorted(edges, key=lambda edge: edge[:2]), lambda edge: edge[0]):
        for _, opens, schedule in changes:
            open_now.add(schedule) if opens else open_now.discard(schedule)
        seen.setdefault(frozenset(open_now), at)
    return {schedules: at for schedules, at in seen.items() if not any(schedules < other for other in seen)}


def _unlike_sets(cards: Sequence[str], count: int, likeness: Mapping[str, Hashable]) -> Iterator[Home]:
    """In order, and only the first of those that differ in nothing but their twins, of which there may be billions."""
    if not count:
        yield ()
    while 0 < count <= len(cards):
        first, *rest = cards
        yield from ((first, *others) for others in _unlike_sets(rest, count - 1, likeness))
        cards = [card for card in rest if likeness[card] != likeness[first]]


class _Packing:
    """A search for cards, largest replica first, that steps back from dead ends."""

    def __init__(self, promises: Sequence[Promise], cards: Sequence[Card], overlaps: list[frozenset[Schedule]]) -> None:
        largest_first = sorted(promises, key=lambda p: (bool(p.need.memory), -(p.need.memory or p.need.count), p.name))
        self._replicas = [(promise, at) for promise in largest_first for at in range(promise.replicas)]
        self._capacity = {card.id: card.capacity for card in cards}
        self._used_now = {card.id: card.used_bytes for card in cards}
        self._left = {card.id: [card.capacity] * len(overlaps) for card in cards}
        self._during = {
            promise.name: [at for at, open_ in enumerate(overlaps) if promise.schedule in (None, *open_)]
            for promise in promises
        }
        choices = list({promise.need.cards for promise in promises})
        self._kind = {card.id: (card.capacity, *(card.id in choice for choice in choices)) for card in cards}

    def solve(self, current: Homes) -> Homes | None:
        # Those that have a home go first, so that a newcomer does not take it.
        self._replicas.sort(key=lambda replica: replica[1] >= len(current.get(replica[0].name, ())))
        chosen: list[Home] = []
        untried: list[Iterator[Home]] = []
        for _ in range(_MOST_TRIES + len(self._replicas)):
            if len(chosen) == len(self._replicas):
                homes: Homes = {}
                for (promise, _), found in zip(self._replicas, chosen, strict=True):
                    homes[promise.name] = (*homes.get(promise.name, ()), found)
                return homes
            promise, at = self._replicas[len(chosen)]
            if len(untried) == len(chosen):
                beside = [home for (other, _), home in zip(self._replicas, chosen, strict=False) if other is promise]
                untried.append(self._choices(promise, current.get(promise.name, ())[at : at + 1], beside))
            if home := next(untried[-1], None):
                chosen.append(home)
                self._occupy(promise, home, 1)
            elif chosen:
                untried.pop()
                self._occupy(self._replicas[len(chosen) - 1][0], chosen.pop(), -1)
            else:
                return None
        return None

    def _choices(self, promise: Promise, preferred: Sequence[Home], beside: list[Home]) -> Iterator[Home]:
        room = {
            card: min((self._left[card][at] for at in self._during[promise.name]), default=self._capacity[card])
            for card in self._capacity
            if card in promise.need.cards
        }
        fitting = [card for card in room if room[card] >= (promise.need.memory or self._capacity[card])]
        lacking_now = {
            card: max(0, self._used_now[card] + (promise.need.memory or self._capacity[card]) - self._capacity[card])
            for card in fitting
        }
        fitting.sort(key=lambda card: (sum(card in home for home in beside), lacking_now[card], room[card]))
        usable = [home for home in preferred if len(home) == promise.need.count and set(home) <= set(fitting)]
        likeness = {card: (self._kind[card], tuple(self._left[card])) for card in fitting}
        tried = set()
        for home in itertools.chain(usable, _unlike_sets(fitting, promise.need.count, likeness)):
            if (alike := tuple(sorted(likeness[card] for card in home))) not in tried:  # its twin would fail too
                tried.add(alike)
                yield home

    def _occupy(self, promise: Promise, home: Home, sign: int) -> None:
        for card, at in itertools.product(home, self._during[promise.name]):
            self._left[card][at] -= sign * (promise.need.memory or self._capacity[card])
