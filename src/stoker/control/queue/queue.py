"""Runs and notebooks that wait. It shows placement a few of them at a time, and carries out what that decides."""

import asyncio
import itertools
import math
import os
import time
from collections.abc import Callable
from dataclasses import replace
from time import monotonic

from stoker.control.queue.stakes import Stakes
from stoker.control.queue.ticket import Ticket
from stoker.control.room import Room
from stoker.core.gpus.cards import are_in_this_machine
from stoker.core.gpus.layout import Layout
from stoker.core.queue.allowances import Allowance, cards_in, require_possible
from stoker.core.queue.dispatch import Dispatch
from stoker.core.queue.line import Line
from stoker.core.queue.obstacles import wants
from stoker.core.queue.queueing import Entrant, Roll, Rulings
from stoker.core.queue.requests import Request, Seats
from stoker.core.wording import counted
from stoker.pools.interface import StartFailed

MOST_WITHOUT_CARDS = max(16, 2 * (os.cpu_count() or 1))
_STEP_SECONDS = 0.02  # between steps along a line of many kinds, so that the gateway keeps the loop


class Queue:
    def __init__(self, room: Room, limit_of: Callable[[str], float | None]) -> None:
        self.room, room.queue = room, self
        self.stakes = Stakes(self._reconsider)
        self._limit_of = limit_of
        self._ids = itertools.count(1)
        self._tickets: dict[int, Ticket] = {}
        self._line, self._cardless_line = Line(), Line()
        self._dispatch = Dispatch()
        self._called: dict[int, Entrant] = {}
        self._reasons: dict[int, str] = {}  # of those that are called
        self._without_cards: set[int] = set()  # that run
        self._preemptible: set[int] = set()  # that run
        self._candidates: list[Entrant] = []
        self._walk_at = self._step_at = math.inf  # when to start along the line again, and to take the next step

    def join(self, request: Request, on_news: Callable[[], None] = lambda: None) -> Ticket:
        """`on_news` is called when the ticket's `is_blocked` has changed."""
        ticket = self._issue(request, on_news)
        if request.destination:
            self._dispatch.add(ticket.id, request)
            self.room.reconsider()
        elif any(request.needs):
            self._line_up(Entrant(ticket.id, request))
        elif request.is_notebook:
            self._seat(ticket, ((),) * len(request.needs), time.time())
        else:
            self._cardless_line.add(Entrant(ticket.id, request))
            if len(self._without_cards) < MOST_WITHOUT_CARDS:
                self.room.reconsider()
        return ticket

    def reinstate(self, request: Request, cards: Seats, started_at: float) -> Ticket:
        """For one that is on these cards already, from before a restart."""
        ticket = self._issue(request, lambda: None)
        if request.destination:
            self._dispatch.note_sent(ticket.id, request)
        self._seat(ticket, cards, started_at, is_new=False)
        return ticket

    def note_begun(self, ticket: Ticket) -> None:
        if self._dispatch.note_begun(ticket.id):
            self.room.reconsider()

    def require_possible(self, request: Request, layout: Layout) -> None:
        """Raises SpecError if even empty cards, or its owner's limit, could never hold it."""
        require_possible(request, layout.cards(), self._limit_of(request.owner))

    def leave(self, ticket: Ticket) -> None:
        number, was_in_the_way = ticket.id, self._tickets.pop(ticket.id, None) is not None
        for line in (line for line in (self._line, self._cardless_line) if number in line.entrants):
            was_in_the_way = line.remove(number)
        self._dispatch.remove(number)
        self._called.pop(number, None)
        self._reasons.pop(number, None)
        self._without_cards.discard(number)
        self._preemptible.discard(number)
        if was_in_the_way:
            self.room.reconsider()

    def reason(self, ticket: Ticket) -> str:
        if ticket.request.destination:
            return self._dispatch.reason(ticket.id)
        if ticket.id in self._line.entrants:
            line, waiting = self._line, self._line.waiting(ticket.id)
            reason = waiting.reason if waiting else wants(ticket.request)
        elif ticket.id in self._cardless_line.entrants:
            line, reason = self._cardless_line, f"one of the {MOST_WITHOUT_CARDS} places for runs with no GPU"
        else:
            return self._reasons.get(ticket.id, "its turn")
        ahead = 0 if ticket.is_blocked else line.ahead_of(ticket.id)
        return f"{reason}; {counted(ahead, 'other')} ahead in the queue" if ahead else reason

    @property
    def wants_real_cards(self) -> bool:
        called = (entrant.request.cards for entrant in self._called.values())
        return are_in_this_machine(self._line.cards.union(*called))

    def roll(self, has_news: bool, is_hurried: bool) -> Roll | None:
        """`is_hurried`: a replica waits, which the line is not to delay."""
        while self._cardless_line.entrants and len(self._without_cards) < MOST_WITHOUT_CARDS:
            self._cardless_line.remove((first := self._cardless_line.first()).id)
            self._seat(self._tickets[first.id], ((),) * len(first.request.needs), time.time())
        if self._dispatch.has_waiters:
            self._send_to_clusters()
        if (problem := self.room.layout.driver_problem) and self.wants_real_cards:
            self._fail_on_real_cards(problem)
        if not (self._line.entrants or self._called or self._preemptible):
            return None
        self.stakes.set_cards({card.id: card.capacity for card in self.room.layout.cards()})
        self._candidates, wall = self._next_step(has_news, is_hurried), time.time()
        limits = {owner: self._limit_of(owner) for owner in {entrant.request.owner for entrant in self._candidates}}
        allowances = {
            owner: Allowance(limit, self.stakes.cards_of(owner), self._dispatch.gpus_of(owner))
            for owner, limit in limits.items()
            if limit is not None
        }
        return Roll(self._candidates, list(self._called.values()), self.stakes.calendar(wall), wall, allowances)

    def carry_out(self, rulings: Rulings, until: float) -> float:
        """Returns when to look again."""
        were_called, self._called, now = self._called, {}, monotonic()
        for number in (*rulings.seats, *rulings.called):
            if (entrant := were_called.pop(number, None)) is None:
                entrant = replace(self._line.entrants[number], called_at=now)
                self._line.remove(number)
            if number in rulings.seats:
                self._seat(self._tickets[number], rulings.seats[number], time.time())
            else:
                self._called[number] = entrant
                self._set_blocked(self._tickets[number], False)
        for entrant in were_called.values():
            self._line_up(replace(entrant, called_at=math.inf))
        self._reasons = {number: rulings.waiting[number].reason for number in self._called}
        for number, waiting in rulings.waiting.items():
            for changed in self._line.rule(number, waiting) if number in self._line.entrants else ():
                self._set_blocked(self._tickets[changed], waiting.is_blocked)
        if rulings.has_moved:
            self._line.start_again()
            self._walk_at = self._step_at = now
        elif self._candidates:
            self._line.pass_by(self._candidates, rulings.keepers)
            self._walk_at = min(self._walk_at, rulings.until)
            is_due = self._line.is_walking or self._walk_at < now
            self._step_at = now + _STEP_SECONDS if is_due else self._walk_at
        return min(until, self._step_at)

    def _send_to_clusters(self) -> None:
        capacities = {card.id: card.capacity for card in self.room.layout.cards()}
        self.stakes.set_cards(capacities)

        def allowance_of(owner: str) -> tuple[Allowance, float] | None:
            if (limit := self._limit_of(owner)) is None:
                return None
            here = (each.request for each in self._tickets.values() if each.request.owner == owner and any(each.cards))
            return Allowance(limit, self.stakes.cards_of(owner)), sum(cards_in(each, capacities) for each in here)

        for number in self._dispatch.send(allowance_of):
            self._seat(ticket := self._tickets[number], ((),) * len(ticket.request.needs), time.time())
        for number, is_blocked in self._dispatch.firsts():
            self._set_blocked(self._tickets[number], is_blocked)

    def _next_step(self, has_news: bool, is_hurried: bool) -> list[Entrant]:
        now = monotonic()
        if has_news:  # also during a walk, since those that it has passed were judged by what was before
            self._walk_at = -math.inf
            self._step_at = min(self._step_at, now + _STEP_SECONDS * (is_hurried or self._line.is_walking))
        if not self._line.entrants:
            self._step_at = math.inf
        if now < self._step_at:
            return []
        if not self._line.is_walking:
            self._walk_at = math.inf
        return self._line.candidates()

    def _issue(self, request: Request, on_news: Callable[[], None]) -> Ticket:
        ticket = Ticket(next(self._ids), request, self, on_news)
        self._tickets[ticket.id] = ticket
        return ticket

    def _line_up(self, entrant: Entrant) -> None:
        if self._line.add(entrant):
            self.room.reconsider()
        if waiting := self._line.waiting(entrant.id):
            self._set_blocked(self._tickets[entrant.id], waiting.is_blocked)

    def _seat(self, ticket: Ticket, seats: Seats, started_at: float, is_new: bool = True) -> None:
        ticket.seat(seats, started_at, is_new)
        if any(seats) and ticket.request.is_preemptible:
            self._preemptible.add(ticket.id)
        elif not (any(seats) or ticket.request.is_notebook or ticket.request.destination):
            self._without_cards.add(ticket.id)

    def _set_blocked(self, ticket: Ticket, is_blocked: bool) -> None:
        if is_blocked != ticket.is_blocked:
            ticket.is_blocked = is_blocked
            asyncio.get_running_loop().call_soon(ticket.on_news)

    def _fail_on_real_cards(self, problem: str) -> None:
        for entrant in [*self._line.entrants.values(), *self._called.values()]:
            if are_in_this_machine(entrant.request.cards):
                self.leave(ticket := self._tickets[entrant.id])
                if not ticket.granted.done():
                    ticket.granted.set_exception(StartFailed(problem))

    def _reconsider(self) -> None:
        if self._tickets:
            self.room.reconsider()
