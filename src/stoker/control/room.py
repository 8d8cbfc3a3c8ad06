"""The reservations on machines' cards and on clusters' shared ones. It carries out placement's decisions."""

import asyncio
import itertools
import math
import time
from collections.abc import Mapping
from dataclasses import replace
from time import monotonic
from typing import Protocol

from stoker.background import wait_at_most
from stoker.control.claim import Applicant, Claim, Tenant
from stoker.core.endpoints.lifecycle import Stage
from stoker.core.gpus.cards import Card, are_simulated
from stoker.core.gpus.footprint import Need
from stoker.core.gpus.layout import Layout
from stoker.core.gpus.shared_cards import Sighting, as_known_now
from stoker.core.gpus.usage import NOISE, foreign_memory, is_released
from stoker.core.machines.sighting import MachineSighting
from stoker.core.queue.queueing import Roll, Rulings
from stoker.core.room.placement import allocate
from stoker.core.room.spaces import Waiting
from stoker.core.room.turns import Rank, Waiter
from stoker.pools.interface import Pool, StartFailed
from stoker.spec.errors import SpecError
from stoker.spec.units import unless_never

_WATCH_SECONDS = 0.025  # while a model loads or lets go: a loading peak can be brief
_SETTLE_SECONDS = 0.1
_LOOK_SECONDS = 1
_CLOCK_CHECK_SECONDS = 60  # timers don't follow the wall clock when it is set
_RELEASE_SECONDS = 10  # memory that has not come back by then counts as another program's


class Queueing(Protocol):
    @property
    def wants_real_cards(self) -> bool: ...

    def roll(self, has_news: bool, is_hurried: bool) -> Roll | None: ...

    def carry_out(self, rulings: Rulings, until: float) -> float: ...


class Room:
    queue: Queueing

    def __init__(self, pool: Pool, layout: Layout) -> None:
        self.layout = layout
        self.claims: dict[int, Claim] = {}
        self.foreign: dict[str, int] = {}
        self._pool = pool
        self._ids = itertools.count(1)
        self._news = asyncio.Event()
        self._reading = asyncio.Lock()

    def claim(self, applicant: Applicant, need: Need, wakes: Claim | None = None) -> Claim:
        if wakes:
            need = replace(need, cards=frozenset(wakes.cards))
        claim = Claim(next(self._ids), applicant, need, monotonic(), wakes)
        claim.applicant = applicant
        self.claims[claim.id] = claim
        self.reconsider()
        return claim

    def reinstate(self, applicant: Applicant, need: Need, cards: tuple[str, ...], pid: int | None) -> Claim:
        """For a replica that is on these cards already."""
        claim, by_id = self.claim(applicant, need), {card.id: card for card in self.layout.cards()}
        claim.grant([by_id[card] for card in cards], False, self.foreign)
        if pid:
            claim.set_pid(pid)
        return claim

    def lease(self, tenant: Tenant, need: Need, cards: tuple[str, ...], is_new: bool) -> Claim:
        """For a task. One that is not new may be on a card that has gone, and its memory has counted as foreign."""
        claim = Claim(next(self._ids), tenant, replace(need, cards=frozenset(cards)), monotonic(), None)
        known = {card.id: card for card in self.layout.cards()}
        its_cards = [known.get(card) or Card(card, "", None, is_simulated=are_simulated([card])) for card in cards]
        self._disturb(cards)
        claim.grant(its_cards, False, self.foreign if is_new else {})
        self.claims[claim.id] = claim
        self.reconsider()
        return claim

    async def shrink(self, claim: Claim) -> None:
        """Call this once its server sleeps in place. Returns when the cards show how much that has left."""
        claim.rest()
        before, deadline = math.inf, monotonic() + _RELEASE_SECONDS
        while claim.occupants and monotonic() < deadline:
            await self.read_cards()
            used = sum(card.used_bytes for card in self.layout.cards() if card.id in claim.cards)
            if used >= before:
                break
            before = used
            await asyncio.sleep(_SETTLE_SECONDS)
        self.reconsider()

    def reconsider(self) -> None:
        self._news.set()

    def take_sightings(self, sightings: Mapping[str, Sighting]) -> None:
        """Pods send their readings unasked, each ahead of the start or the end that it shows."""
        self._take_layout(replace(self.layout, sightings=sightings))

    def take_machine(self, pool: str, sighting: MachineSighting) -> None:
        self._take_layout(replace(self.layout, machines={**self.layout.machines, (pool, sighting.identity): sighting}))

    def _take_layout(self, layout: Layout) -> None:
        were_away = {card.id for card in self._in_pods() if card.is_away}
        self.layout = layout
        for card in (card for card in self._in_pods() if card.id in were_away):
            for claim in self.claims.values():
                claim.start_from(card)
        self._take_reading(self._in_pods(), monotonic(), is_local=False)
        self.reconsider()

    def as_reserved(self, cards: list[Card]) -> list[Card]:
        """With all that is spoken for on them as their `used_bytes`."""
        used = {card.id: self.foreign.get(card.id, 0) for card in cards}
        for claim in self.claims.values():
            for card in (card for card in cards if card.id in claim.cards):
                used[card.id] += claim.need.memory or card.capacity
        return [replace(card, used_bytes=used[card.id]) for card in cards]

    async def look_again_if_broken(self) -> None:
        if self.layout.driver_problem:
            await self.read_cards()

    async def release(self, claim: Claim) -> None:
        """Call this once its process has gone. Returns when the cards show its memory as free."""
        self.reconsider()
        if claim.pid and claim.occupants and claim.id in self.claims:
            claim.ended_at = monotonic()
            await claim.released.wait()
        self.claims.pop(claim.id, None)

    async def read_cards(self) -> None:
        async with self._reading:
            began, cards, problem = monotonic(), [], None
            try:
                cards = await self._pool.cards()
            except SpecError as error:
                problem = str(error)
            self.layout = replace(self.layout, real=cards, driver_problem=problem)
            self._take_reading(cards, began, is_local=True)
            self._take_reading(self._in_pods(), monotonic(), is_local=False)

    async def run(self) -> None:
        until, seen = 0.0, self._readings()
        while True:
            has_news = self._news.is_set()
            self._news.clear()
            on_real_cards = self.queue.wants_real_cards or any(claim.is_local for claim in self.claims.values())
            if in_pods := any(not (claim.is_simulated or claim.is_local) for claim in self.claims.values()):
                self._take_reading(self._in_pods(), monotonic(), is_local=False)
            if on_real_cards:
                await self.read_cards()
            before, seen = seen, self._readings()
            has_news |= before != seen
            if has_news or monotonic() >= until or any(claim.is_waiting for claim in self.claims.values()):
                until = self._allocate(has_news)
            wait = min(until - monotonic(), _CLOCK_CHECK_SECONDS) if until < math.inf else math.inf
            if on_real_cards or in_pods:
                is_changing = any(claim.is_changing and claim.is_local for claim in self.claims.values())
                wait = min(wait, _WATCH_SECONDS if is_changing else _LOOK_SECONDS)
            await wait_at_most(unless_never(wait), self._news)

    def _readings(self) -> tuple[object, ...]:
        """What placement depends on, of all that changes with no news."""
        foreign = [(card.id, self.foreign.get(card.id, 0) // NOISE) for card in self.layout.real]
        sizes = [claim.need.memory for claim in self.claims.values()]
        return self.layout.driver_problem, foreign, sizes, round(time.time() - monotonic())

    def _in_pods(self) -> list[Card]:
        return [card for card in self.layout.cards() if card.is_in_a_pod and not card.is_simulated]

    def _take_reading(self, cards: list[Card], began: float, is_local: bool) -> None:
        by_id = {card.id: card for card in cards}
        claims = [claim for claim in self.claims.values() if claim.is_local == is_local]
        for claim in claims:
            claim.measure(by_id, began)
        for claim in [claim for claim in claims if claim.ended_at < began]:
            if began > claim.ended_at + _RELEASE_SECONDS or self._has_let_go(claim, cards):
                self._disturb(claim.cards)
                del self.claims[claim.id]
                claim.released.set()
        for card in cards:
            occupants = [claim.occupants[card.id] for claim in self.claims.values() if card.id in claim.occupants]
            self.foreign[card.id] = foreign_memory(card, occupants)
        for claim in claims:
            if claim.tenant.stage.is_live:
                claim.note_foreign(self.foreign, by_id)
            if not claim.applicant:
                claim.note_use(by_id, self.claims.values(), began)

    def _has_let_go(self, claim: Claim, cards: list[Card]) -> bool:
        for card in (card for card in cards if card.id in claim.occupants):
            others = [c.occupants[card.id] for c in self.claims.values() if c is not claim and card.id in c.occupants]
            if not is_released(claim.occupants[card.id], card, others, claim.foreign_before.get(card.id, 0)):
                return False
        return True

    def _allocate(self, has_news: bool) -> float:
        waiting = [claim for claim in self.claims.values() if claim.is_waiting]
        if problem := self.layout.driver_problem:
            for claim in (claim for claim in waiting if claim.is_local):
                claim.granted.set_exception(StartFailed(problem))
        applicants = {claim.id: claim.applicant for claim in waiting if claim.applicant and claim.is_waiting}
        waiters = [applicant.as_waiter(self.claims[claim_id]) for claim_id, applicant in applicants.items()]
        roll = self.queue.roll(has_news, is_hurried=any(waiter.rank > Rank.SPARE for waiter in waiters))
        if not (roll or waiters):
            return math.inf
        cards = {card.id: card for card in self.layout.cards()}
        holders = [claim.tenant.as_holder(claim) for claim in self.claims.values() if claim.cards]
        waiters = self._that_can_be_placed(waiters, cards)
        allocation = allocate(list(cards.values()), self.foreign, holders, waiters, monotonic(), roll)
        # Nothing is awaited between the snapshot and this, so a replica that was idle there takes no more requests.
        for claim_id, for_whom in allocation.evictions.items():
            self.claims[claim_id].tenant.make_room_for(for_whom)
        for claim_id, granted in allocation.grants.items():
            if (
                claim := self.claims[claim_id]
            ).is_waiting:  # unless the sleeper that it was to wake has just been evicted
                sleeper = claim.wakes
                has_tasks = any(holder.lease and set(holder.cards) & set(granted) for holder in holders)
                is_alone = not self._disturb(granted) and not has_tasks  # a task's memory may change at any time
                claim.grant([cards[card] for card in granted], is_alone, self.foreign)
                if sleeper:
                    del self.claims[sleeper.id]
        for claim_id, why in allocation.waiting.items():
            applicants[claim_id].wait_for(why)
        return self.queue.carry_out(allocation.rulings, allocation.until) if roll else allocation.until

    def _that_can_be_placed(self, waiters: list[Waiter], cards: Mapping[str, Card]) -> list[Waiter]:
        """Of those for cards whose size is not known, one goes ahead to have the pod started."""
        if not any(card.is_in_a_pod for card in cards.values()):
            return waiters
        loading = (claim for claim in self.claims.values() if claim.tenant.stage is Stage.LOADING)
        ahead = {card: claim.applicant for claim in loading for card in claim.cards}
        found = []
        for waiter in sorted(waiters, key=lambda waiter: -waiter.rank):
            applicant = self.claims[waiter.id].applicant
            if need := as_known_now(waiter.need, cards, ahead):
                ahead |= {card: applicant for card in need.cards if card not in ahead}
                found.append(replace(waiter, need=need))
            elif applicant:
                is_blocked = any(first and first.is_blocked for first in map(ahead.get, waiter.need.cards))
                applicant.wait_for(Waiting("the pod that is to tell its card's size", is_blocked))
        return found

    def _disturb(self, cards: tuple[str, ...]) -> bool:
        """A change in these cards' memory no longer tells the size of a loading model. Returns whether there is one."""
        changing = [claim for claim in self.claims.values() if claim.is_changing and set(claim.cards) & set(cards)]
        for claim in changing:
            claim.is_alone = False
        return bool(changing)
