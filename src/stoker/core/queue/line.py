"""The queue's order. Of requests that are alike only the first is judged, since the others would fare no better."""

from bisect import bisect_left, bisect_right, insort
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

from stoker.core.queue.queueing import Entrant
from stoker.core.queue.requests import Request
from stoker.core.room.spaces import Waiting

_AT_A_TIME = 12

Place = tuple[bool, float, int]


def place_of(entrant: Entrant) -> Place:
    return *entrant.request.place, entrant.id


@dataclass
class _Kind:
    request: Request
    places: list[Place] = field(default_factory=list)
    waiting: Waiting | None = None

    @property
    def is_blocked(self) -> bool:
        return self.waiting is not None and self.waiting.is_blocked


class Line:
    def __init__(self) -> None:
        self.entrants: dict[int, Entrant] = {}
        self._kinds: dict[Request, _Kind] = {}
        self._kind_of: dict[int, _Kind] = {}
        self._firsts: list[Place] = []  # of each kind
        self._moving: dict[frozenset[str], list[Place]] = defaultdict(list)  # all but the blocked, by their cards
        self._counts = Counter[frozenset[str]]()
        self._keepers: list[Place] = []
        self._judged: Place | None = None  # how far this walk along the line has got

    @property
    def is_walking(self) -> bool:
        return self._judged is not None

    @property
    def cards(self) -> frozenset[str]:
        return frozenset().union(*self._counts)

    def add(self, entrant: Entrant) -> bool:
        """Returns whether it is the first of its kind."""
        alike, place = replace(entrant.request, name="", since=0), place_of(entrant)
        kind = self._kinds.get(alike) or self._kinds.setdefault(alike, _Kind(alike))
        self.entrants[entrant.id], self._kind_of[entrant.id] = entrant, kind
        if is_first := not kind.places or place < kind.places[0]:
            if kind.places:
                _remove(self._firsts, kind.places[0])
            insort(self._firsts, place)
            if self._judged and place < self._judged:
                self.start_again()
        insort(kind.places, place)
        self._counts[alike.cards] += 1
        if not kind.is_blocked:
            insort(self._moving[alike.cards], place)
        return is_first

    def remove(self, number: int) -> bool:
        """Returns whether it was the first of its kind."""
        place, kind = place_of(self.entrants.pop(number)), self._kind_of.pop(number)
        is_first = place == kind.places[0]
        _remove(kind.places, place)
        if not kind.is_blocked:
            _remove(self._moving[kind.request.cards], place)
        if is_first:
            _remove(self._firsts, place)
            self.start_again()
            if kind.places:
                insort(self._firsts, kind.places[0])
            else:
                del self._kinds[kind.request]
        self._counts -= Counter([kind.request.cards])
        return is_first

    def first(self) -> Entrant:
        return self.entrants[self._firsts[0][-1]]

    def candidates(self) -> list[Entrant]:
        """The next few, behind those that keep something from them."""
        start = bisect_right(self._firsts, self._judged) if self._judged else 0
        return [self.entrants[place[-1]] for place in (*self._keepers, *self._firsts[start : start + _AT_A_TIME])]

    def pass_by(self, candidates: list[Entrant], keepers: set[int]) -> None:
        self._keepers = [place_of(entrant) for entrant in candidates if entrant.id in keepers]
        self._judged = place_of(candidates[-1])
        if self._judged >= self._firsts[-1]:
            self.start_again()

    def start_again(self) -> None:
        self._keepers, self._judged = [], None

    def waiting(self, number: int) -> Waiting | None:
        return self._kind_of[number].waiting

    def rule(self, number: int, waiting: Waiting) -> list[int]:
        """For all of its kind. Returns those of whom it changes whether they are blocked."""
        kind = self._kind_of[number]
        was_blocked, kind.waiting = kind.is_blocked, waiting
        if was_blocked == kind.is_blocked:
            return []
        for place in kind.places:
            (_remove if kind.is_blocked else insort)(self._moving[kind.request.cards], place)
        return [place[-1] for place in kind.places]

    def ahead_of(self, number: int) -> int:
        """Of those that may use one of its cards, and are not blocked."""
        place, cards = place_of(self.entrants[number]), self.entrants[number].request.cards
        return sum(bisect_left(places, place) for each, places in self._moving.items() if each & cards or each == cards)


def _remove(places: list[Place], place: Place) -> None:
    del places[bisect_left(places, place)]
