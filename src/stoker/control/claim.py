"""One replica's or task's room on the cards, from asking for it until the cards show it as free again."""

import asyncio
import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Protocol

from stoker.core.endpoints.lifecycle import Stage
from stoker.core.gpus.cards import Card, are_in_this_machine, are_simulated
from stoker.core.gpus.footprint import Need, left_by_a_sleeper
from stoker.core.gpus.usage import Occupant, growth, is_computing
from stoker.core.room.spaces import Waiting
from stoker.core.room.turns import Holder, Waiter


class Tenant(Protocol):
    stage: Stage
    ready_at: float

    def as_holder(self, claim: "Claim") -> Holder: ...

    def make_room_for(self, name: str) -> None: ...

    def was_seen_using(self, memory: int) -> None:
        """The most so far, once it has loaded."""


class Applicant(Tenant, Protocol):
    @property
    def is_blocked(self) -> bool: ...

    def as_waiter(self, claim: "Claim") -> Waiter: ...

    def wait_for(self, why: Waiting) -> None: ...


class Claim:
    def __init__(self, claim_id: int, tenant: Tenant, need: Need, since: float, wakes: "Claim | None") -> None:
        self.id = claim_id
        self.tenant = tenant
        self.applicant: Applicant | None = None  # a task has none, since it has waited in the queue
        self.wakes = wakes  # the same replica's, while it sleeps in place. This one takes its place once granted
        self.need = need
        self.since = since
        self.is_simulated = are_simulated(need.cards)
        self.is_local = are_in_this_machine(need.cards)
        self.cards: tuple[str, ...] = ()
        self.granted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.pid: int | None = None
        self.occupants: dict[str, Occupant] = {}  # by real card
        self.is_alone = False  # whether no other replica has come to its cards, or gone, while it loaded
        self.foreign_before: Mapping[str, int] = {}
        self.used_at = self.seen_unused_at = -math.inf  # of a task
        self.ended_at = math.inf
        self.released = asyncio.Event()
        self._peak = self._reported_peak = 0
        self._has_loaded = False
        self._guess_at_rest: int | None = None

    @property
    def is_waiting(self) -> bool:
        return not self.granted.done() and (self.wakes is None or self.wakes.tenant.stage is Stage.DOZING)

    @property
    def is_changing(self) -> bool:
        return bool(self.occupants) and (not self._has_loaded or self.tenant.stage is Stage.LEAVING)

    def grant(self, cards: list[Card], is_alone: bool, foreign: Mapping[str, int]) -> None:
        self.cards, self.is_alone, self.foreign_before = tuple(card.id for card in cards), is_alone, dict(foreign)
        self.occupants = {
            card.id: Occupant(
                *(None, self.need.memory or card.capacity, card.used_bytes),
                foreign_before=None if self.applicant else foreign.get(card.id, 0),
            )
            for card in cards
            if not card.is_simulated
        }
        if self.wakes and self.wakes.pid:
            self.set_pid(self.wakes.pid)
        self.wakes = None
        self.tenant.stage = Stage.LOADING
        self.granted.set_result(None)

    def set_pid(self, pid: int) -> None:
        self.pid = pid
        self.occupants = {card: replace(occupant, pid=pid) for card, occupant in self.occupants.items()}

    def start_from(self, card: Card) -> None:
        """Its first reading, which comes after the grant. What is in use on it by then is not this replica's."""
        if card.id in self.occupants and not self.pid:
            self.occupants[card.id] = replace(self.occupants[card.id], used_before=card.used_bytes)
            self.foreign_before = {**self.foreign_before, card.id: card.used_bytes}

    def rest(self) -> None:
        """From now on it counts as what it is seen to hold."""
        self._guess_at_rest = left_by_a_sleeper(self.need)
        self.need = replace(self.need, memory=self._guess_at_rest)

    def measure(self, cards: Mapping[str, Card], read_at: float) -> None:
        if self._guess_at_rest is None:
            self._measure_peak(cards, read_at)
        elif self.ended_at == math.inf:
            readings = [cards[card].processes.get(self.pid or -1) for card in self.occupants if card in cards]
            left = max(filter(None, readings), default=self._guess_at_rest)
            self.need = replace(self.need, memory=left)
            self.occupants = {card: replace(each, loaded_size=left) for card, each in self.occupants.items()}

    def note_foreign(self, foreign: Mapping[str, int], cards: Mapping[str, Card]) -> None:
        """Beside a task that has no figure of its own, other programs' memory is only a guess."""
        if self.applicant:
            self.foreign_before = dict(foreign)
            return
        for card in (card for card in self.occupants if card in cards and self.pid in cards[card].processes):
            self.foreign_before = {**self.foreign_before, card: foreign[card]}
            self.occupants[card] = replace(self.occupants[card], foreign_before=foreign[card])

    def note_use(self, cards: Mapping[str, Card], claims: Collection["Claim"], read_at: float) -> None:
        seen = {
            is_computing(self.pid, cards[card], [c.pid for c in claims if c is not self and card in c.cards])
            for card in self.occupants
            if card in cards
        }
        if True in seen:
            self.used_at = read_at
        elif seen == {False}:
            self.seen_unused_at = read_at

    def _measure_peak(self, cards: Mapping[str, Card], read_at: float) -> None:
        has_just_loaded = not self._has_loaded and self.tenant.ready_at < read_at
        for card in (cards[card] for card in self.occupants if card in cards):
            occupant = self.occupants[card.id]
            size = card.processes.get(self.pid or -1)
            if size is None and self.is_alone and not self._has_loaded and card.memory_bytes:
                size = growth(occupant, card)
            self._peak = max(self._peak, size or 0)
            if has_just_loaded or (self._has_loaded and size is not None):
                self.occupants[card.id] = replace(occupant, loaded_size=occupant.reserved if size is None else size)
        self._has_loaded |= has_just_loaded
        if self._has_loaded and self._peak > self._reported_peak:
            self._reported_peak = self._peak
            self.tenant.was_seen_using(self._peak)
