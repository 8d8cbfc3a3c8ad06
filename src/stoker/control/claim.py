"""One replica's room on the cards, from asking for it until the cards show it as free again."""

import asyncio
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol

from stoker.core.cards import Card
from stoker.core.footprint import Need
from stoker.core.lifecycle import Stage
from stoker.core.placement import Waiting
from stoker.core.turns import Holder, Waiter
from stoker.core.usage import Occupant, growth


class Tenant(Protocol):
    stage: Stage
    ready_at: float

    def as_waiter(self, claim: "Claim") -> Waiter: ...

    def as_holder(self, claim: "Claim") -> Holder: ...

    def wait_for(self, why: Waiting) -> None: ...

    def make_room_for(self, name: str) -> None: ...

    def was_seen_using(self, memory: int) -> None:
        """The most so far, once it has loaded."""


class Claim:
    def __init__(self, claim_id: int, tenant: Tenant, need: Need, since: float) -> None:
        self.id = claim_id
        self.tenant = tenant
        self.need = need
        self.since = since
        self.is_simulated = all(card.startswith("SIM-") for card in need.cards)
        self.cards: tuple[str, ...] = ()
        self.granted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.pid: int | None = None
        self.occupants: dict[str, Occupant] = {}  # by real card
        self.is_alone = False  # whether no other replica has come to its cards, or gone, while it loaded
        self.foreign_before: Mapping[str, int] = {}
        self.ended_at = math.inf
        self.released = asyncio.Event()
        self._peak = self._reported_peak = 0
        self._has_loaded = False

    @property
    def is_changing(self) -> bool:
        return bool(self.occupants) and (not self._has_loaded or self.tenant.stage is Stage.LEAVING)

    def grant(self, cards: list[Card], is_alone: bool, foreign: Mapping[str, int]) -> None:
        self.cards, self.is_alone, self.foreign_before = tuple(card.id for card in cards), is_alone, dict(foreign)
        self.occupants = {
            card.id: Occupant(None, self.need.memory or card.capacity, card.used_bytes)
            for card in cards
            if not card.is_simulated
        }
        self.tenant.stage = Stage.LOADING
        self.granted.set_result(None)

    def set_pid(self, pid: int) -> None:
        self.pid = pid
        self.occupants = {card: replace(occupant, pid=pid) for card, occupant in self.occupants.items()}

    def measure(self, cards: Mapping[str, Card], read_at: float) -> None:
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
