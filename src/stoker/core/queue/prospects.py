"""When and where a request that can't start now will be able to. Times are POSIX seconds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from stoker.core.gpus.footprint import Need
from stoker.core.queue.requests import Request, Seats
from stoker.core.queue.seating import seat, sizes_of
from stoker.core.room.bookings import SIGHT, Calendar, Stay
from stoker.core.room.spaces import Space
from stoker.core.room.turns import Holder, Rank

_MOST_TIMES = 48
_MOST_KNOWN = 1000

Needs = tuple[Need | None, ...]


@dataclass(frozen=True)
class Prospect:
    at: float
    seats: Seats
    is_sure: bool  # else something with no end is in its way, and it can't be before `at`


def stays_of(space: Space, holders: Sequence[Holder]) -> list[Stay]:
    return [Stay(-math.inf, holder.lease.ends_by, space.size_of(holder.need)) for holder in holders if holder.lease]


class Prospects:
    def __init__(self, spaces: Sequence[Space], calendar: Calendar, wall: float) -> None:
        self._spaces, self._calendar, self._wall = spaces, calendar, wall
        self._ceilings = {space.card.id: space.usable - space.held_by(self.unbooked(space)) for space in spaces}

    def unbooked(self, space: Space) -> list[Holder]:
        """Those that are kept running with no booking, as after `stoker start`."""
        kept = [each for each in space.holders if not each.lease and each.rank >= Rank.KEPT and each.stage.is_live]
        booked = self._calendar.names_at(space.card.id, self._wall) if kept else []
        return [holder for holder in kept if holder.name not in booked]

    def longest_gap(self, request: Request) -> float:
        """For how long guarantees leave it room, were no other run there: long enough, or else the most."""
        if (gap := self._gap(request.needs, self._wall)) >= request.stay:
            return gap
        reliefs, known = self._reliefs(request.cards), self._calendar.longest_gaps
        basis = (request.needs, *self._ceilings.values(), *reliefs)
        if basis not in known:
            if len(known) > _MOST_KNOWN:
                known.clear()
            known[basis] = max((self._gap(request.needs, at) for at in reliefs), default=0)
        return max(gap, known[basis])

    def earliest(
        self, needs: Needs, stay: float, spaces: Sequence[Space], stays: Mapping[str, Sequence[Stay]]
    ) -> Prospect | None:
        """`stays` are of those that it has to wait for."""
        reliefs = self._reliefs(frozenset(space.card.id for space in spaces))
        if (unhindered := self._first([self._wall, *reliefs], needs, stay, spaces, stays, is_sure=False)) is None:
            return None
        ends = {each.end for space in spaces for each in stays[space.card.id]}
        later = sorted(at for at in {unhindered.at, *reliefs, *ends} if unhindered.at <= at < math.inf)
        return self._first(later[:_MOST_TIMES], needs, stay, spaces, stays, is_sure=True) or unhindered

    def _first(
        self,
        times: Sequence[float],
        needs: Needs,
        stay: float,
        spaces: Sequence[Space],
        stays: Mapping[str, Sequence[Stay]],
        is_sure: bool,
    ) -> Prospect | None:
        def price(space: Space, size: int, _: int) -> tuple[int, int] | None:
            card, ceiling = space.card.id, self._ceilings[space.card.id]
            if (
                self._calendar.first_over(card, ceiling - size, at, at + stay, stays[card] if is_sure else ())
                < math.inf
            ):
                return None
            # The card that lacks least stays so while it is kept, so the choice does not wander.
            endless = sum(each.size for each in stays[card] if each.end == math.inf)
            lacking = max(0, endless + size - ceiling), max(0, sum(each.size for each in stays[card]) + size - ceiling)
            return (0, -lacking[1]) if is_sure else lacking  # if its time is sure, leave the free cards to others

        for at in times:
            if seats := seat(needs, spaces, price):
                return Prospect(at, seats, is_sure)
        return None

    def _gap(self, needs: Needs, at: float) -> float:
        def ends(space: Space, size: int) -> float:
            return self._calendar.first_over(space.card.id, self._ceilings[space.card.id] - size, at, math.inf)

        seats = seat(needs, self._spaces, lambda space, size, _: -end if (end := ends(space, size)) > at else None)
        return min(ends(*each) for each in sizes_of(needs, seats, self._spaces)) - at if seats else 0

    def _reliefs(self, cards: frozenset[str]) -> list[float]:
        found = self._calendar.reliefs(cards, self._wall, self._wall + SIGHT)
        if len(found) <= _MOST_TIMES:
            return found
        emptiest = sorted(found, key=lambda at: sum(self._calendar.size_at(card, at) for card in cards))
        return sorted({*found[: _MOST_TIMES // 2], *emptiest[: _MOST_TIMES // 2]})
