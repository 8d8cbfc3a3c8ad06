"""Which run or notebook goes next, and on which cards.

One is *called* once only holders that may be moved are in its way, and from then on waits among the endpoints. The
first that can't be called keeps the cards that it counts on, and so does the next that counts on other cards.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from stoker.core.queue.allowances import Allowance, Spending
from stoker.core.queue.obstacles import wants, why_stuck, why_waiting
from stoker.core.queue.openings import clear_for_openings
from stoker.core.queue.prospects import Prospects, stays_of
from stoker.core.queue.requests import Request, Seats
from stoker.core.queue.seating import seat, sizes_of
from stoker.core.room.bookings import Calendar, Stay
from stoker.core.room.spaces import POLL_SECONDS, SOONEST, Board, Option, Space, Waiting
from stoker.core.room.turns import Rank, Waiter, is_overdue, ripens_at, spared_until


@dataclass(frozen=True)
class Entrant:
    id: int
    request: Request
    called_at: float = math.inf  # on placement's clock


@dataclass(frozen=True)
class Roll:
    line: Sequence[Entrant]  # in order
    called: Sequence[Entrant]
    calendar: Calendar
    wall: float  # the time, as the calendar and requests have it
    allowances: Mapping[str, Allowance] = field(default_factory=dict)  # of the owners that have a limit


@dataclass
class Rulings:
    seats: dict[int, Seats] = field(default_factory=dict)
    called: set[int] = field(default_factory=set)
    waiting: dict[int, Waiting] = field(default_factory=dict)
    keepers: set[int] = field(default_factory=set)  # later ones must be judged behind these
    has_moved: bool = False  # one has left the line, and those behind it have not been judged
    until: float = math.inf  # they hold for the line until then, unless something happens


@dataclass(frozen=True)
class _Keep:
    waiter: Waiter
    stays: list[Stay]  # those that it waits for, and last its own

    def yields_to(self, request: Request) -> bool:
        return self.waiter.request.may_preempt(request) if self.waiter.request else request.is_preemptible


class Queueing:
    def __init__(self, board: Board, roll: Roll, rulings: Rulings) -> None:
        self._board, self._roll, self._rulings = board, roll, rulings
        self._calendar, self._wall = roll.calendar, roll.wall
        self._prospects = Prospects(board.spaces, roll.calendar, roll.wall)
        self._spending = Spending(board, roll.allowances)
        self._promised: dict[str, list[Stay]] = defaultdict(list)  # in this round
        self._keeps: dict[str, list[_Keep]] = defaultdict(list)
        self._is_wary = False  # one that was preempted waits for an endpoint, so those behind it would be too
        self._at_limit: set[str] = set()
        clear_for_openings(board, roll.calendar, roll.wall)
        if roll.called:
            board.look_again_in(roll.calendar.next_change(roll.wall) - roll.wall)

    def serve_called(self, entrant: Entrant) -> None:
        if seats := self._seat(waiter := self._as_waiter(entrant), entrant.request):
            self._take(entrant, waiter, seats)
        else:
            self._rulings.has_moved = True  # it goes back to the line

    def serve_line(self, blocked: Sequence[Waiter]) -> None:
        """`blocked` are endpoints' replicas. Those that wait for runs to end go before any other run."""
        if self._rulings.has_moved or not self._roll.line:
            return
        self._look_again_at(self._board.now + self._calendar.next_change(self._wall) - self._wall)
        for waiter in blocked:
            self._keep_for_endpoint(waiter)
        for at, entrant in enumerate(self._roll.line):
            request, waiter = entrant.request, self._as_waiter(entrant)
            over_limit = self._spending.obstacle(request)
            if over_limit or not (seats := self._seat(waiter, request)):
                self._rulings.waiting[entrant.id] = self._hold(entrant, waiter, over_limit)
            elif rival := self._rival(request, seats, self._roll.line[at + 1 :]):
                self._rulings.waiting[entrant.id] = Waiting(f"{wants(request)}: {rival.name} goes first")
            else:
                self._take(entrant, waiter, seats)
                self._rulings.has_moved = True
                return

    def _as_waiter(self, entrant: Entrant) -> Waiter:
        request = entrant.request
        if self._is_wary and request.is_preemptible:
            request = replace(request, was_preempted=True)
        need, since = next(filter(None, request.needs)), min(entrant.called_at, self._board.now)
        return Waiter(-entrant.id, request.name, need, Rank.ORDINARY, since, math.inf, request=request)

    def _seat(self, waiter: Waiter, request: Request) -> Seats | None:
        def price(space: Space, size: int, before: int) -> tuple[object, ...] | None:
            promised = sum(stay.size for stay in self._promised[space.card.id])
            if size > space.usable - promised - space.held_by(self._board.protected(space, waiter)):
                return None
            option = self._board.option(space, waiter, size)
            if not (
                self._is_gone_in_time(space, size, waiter, request, option) and self._may_pass(space, size, request)
            ):
                return None
            # One that will have ended in time leaves the unbooked cards to those that would not.
            is_booked = self._calendar.is_booked(space.card.id)
            if option is None:
                return (1,)
            return 0, option.cost[:2], before, is_booked and request.is_preemptible, option.cost, not is_booked

        return seat(request.needs, self._board.spaces, price)

    def _is_gone_in_time(self, space: Space, size: int, waiter: Waiter, request: Request, by: Option | None) -> bool:
        if not self._calendar.is_booked(card := space.card.id):
            return True
        going = {victim.holder.id for victim in by.victims} if by else set()
        staying = [
            holder
            for holder in (space.holders if by else self._board.protected(space, waiter))
            if holder.lease and holder.stage.is_live and holder.id not in going
            if request.is_preemptible or not holder.lease.request.is_preemptible
        ]
        stays, end = [*stays_of(space, staying), *self._promised[card]], self._wall + request.stay
        return self._calendar.first_over(card, space.usable - size, self._wall, end, stays) == math.inf

    def _may_pass(self, space: Space, size: int, request: Request) -> bool:
        """Whether it would delay none of those that keep the card."""
        for keep in (keep for keep in self._keeps[space.card.id] if not keep.yields_to(request)):
            start, end = keep.stays[-1].start, min(keep.stays[-1].end, self._wall + request.longest_stay)
            if self._calendar.first_over(space.card.id, space.usable - size, start, end, keep.stays) < math.inf:
                return False
        return True

    def _rival(self, request: Request, seats: Seats, behind: Sequence[Entrant]) -> Request | None:
        """One that would preempt it as soon as it had started."""
        cards = {card for each in seats for card in each}
        for other in (each for each in behind if each.request.may_preempt(request)):
            theirs = not self._spending.obstacle(other.request) and self._seat(self._as_waiter(other), other.request)
            if theirs and any(cards.intersection(each) for each in theirs):
                return other.request
        return None

    def _take(self, entrant: Entrant, waiter: Waiter, seats: Seats) -> None:
        board, request = self._board, entrant.request
        sizes = sizes_of(request.needs, seats, board.spaces)
        chosen = list(filter(None, (board.option(space, waiter, size) for space, size in sizes)))
        is_found = len(chosen) == len(sizes)
        waiting = board.take(chosen, request.name) if is_found else Waiting(f"its turn at {wants(request)}")
        self._spending.count([request])
        for space, size in sizes:
            self._promised[space.card.id].append(Stay(-math.inf, self._wall + request.longest_stay, size))
            space.is_closed |= bool(waiting) and not request.is_preemptible and is_overdue(waiter, board.now)
        if waiting is None:
            self._rulings.seats[entrant.id] = seats
            return
        self._rulings.called.add(entrant.id)
        self._rulings.waiting[entrant.id] = waiting
        if not is_found:
            board.look_again_in(POLL_SECONDS)

    def _hold(self, entrant: Entrant, waiter: Waiter, over_limit: Waiting | None) -> Waiting:
        board, request = self._board, entrant.request
        spaces = [space for space in board.spaces if space.card.id in request.cards]
        if (gap := self._prospects.longest_gap(request)) < request.stay or not gap:
            kept = [holder for space in spaces for holder in self._prospects.unbooked(space)]
            return Waiting(why_stuck(request, spaces, kept, self._calendar, self._wall, gap), is_blocked=True)
        if over_limit:
            if not over_limit.is_blocked and request.owner not in self._at_limit:
                self._at_limit.add(request.owner)
                self._note_keeper(entrant)
            return over_limit
        holders = [holder for space in spaces for holder in board.protected(space, waiter)]
        for holder in holders:
            self._look_again_at(ripens_at(holder) if holder.lease else spared_until(holder, waiter, board.now))
        ahead = [keep.waiter.name for space in spaces for keep in self._keeps[space.card.id]]
        unkept = [space for space in spaces if not any(keep.waiter.request for keep in self._keeps[space.card.id])]
        stays = {space.card.id: self._in_the_way(space, waiter) for space in unkept}
        prospect = self._prospects.earliest(request.needs, request.stay, unkept, stays) if unkept else None
        if prospect and prospect.is_sure and prospect.at == self._wall and request.is_preemptible:
            # Only endpoints that are in use are in its way. That may last for ever, so it holds up no firm job.
            if request.was_preempted and not self._is_wary:
                self._is_wary = True
                self._rulings.keepers.add(entrant.id)
        elif prospect:
            for space, size in sizes_of(request.needs, prospect.seats, unkept):
                own = Stay(prospect.at, prospect.at + request.stay if prospect.is_sure else math.inf, size)
                self._keeps[space.card.id].append(_Keep(waiter, [*stays[space.card.id], own]))
            self._note_keeper(entrant)
        return Waiting(why_waiting(request, spaces, holders, ahead, self._calendar, self._wall))

    def _look_again_at(self, at: float) -> None:
        if at > -math.inf:
            self._rulings.until = min(self._rulings.until, max(at, self._board.now + SOONEST))

    def _note_keeper(self, entrant: Entrant) -> None:
        self._rulings.keepers.add(entrant.id)
        self._spending.count([entrant.request])

    def _keep_for_endpoint(self, waiter: Waiter) -> None:
        """From now on, since the run that it waits for may end well before its timeout."""

        def price(space: Space, size: int, _: int) -> int | None:
            holders = self._board.protected(space, waiter)
            has_room = size <= space.usable - space.held_by([holder for holder in holders if not holder.lease])
            return space.held_by(holders) + size - space.usable if has_room else None

        if seats := seat([waiter.need], self._board.spaces, price):
            for space, _ in sizes_of([waiter.need], seats, self._board.spaces):
                own = Stay(self._wall, math.inf, space.card.capacity)
                self._keeps[space.card.id].append(_Keep(waiter, [own]))

    def _in_the_way(self, space: Space, waiter: Waiter) -> list[Stay]:
        return [*stays_of(space, self._board.protected(space, waiter)), *self._promised[space.card.id]]
