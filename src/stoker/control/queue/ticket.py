"""A run's or a notebook's place in the queue, and then its hold on its cards."""

import asyncio
import math
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from time import monotonic
from typing import TYPE_CHECKING

from stoker.control.claim import Claim
from stoker.core.endpoints.lifecycle import Stage
from stoker.core.queue.requests import Request, Seats
from stoker.core.room.turns import Holder, Lease, Rank

if TYPE_CHECKING:
    from stoker.control.queue.queue import Queue

_LATELY_SECONDS = 3  # the driver is asked once a second


class Ticket:
    def __init__(self, number: int, request: Request, queue: "Queue", on_news: Callable[[], None]) -> None:
        self.id, self.request, self.on_news = number, request, on_news
        self.granted: asyncio.Future[None] = asyncio.get_running_loop().create_future()  # raises StartFailed
        self.evicted: asyncio.Future[str] = asyncio.get_running_loop().create_future()  # for whom it must stop now
        self.cards: Seats = ()
        self.is_blocked = False  # no turn will come unless someone changes something
        self.idle_since: float | None = None  # on placement's clock
        self._queue = queue
        self._claims: dict[int, Claim] = {}  # by the position of their need
        self._asked_at = -math.inf

    @property
    def waiting_for(self) -> str:
        """Follows "waiting for"."""
        return self._queue.reason(self)

    def set_pid(self, at: int, pid: int) -> None:
        if at in self._claims:
            self._claims[at].set_pid(pid)

    def set_begun(self) -> None:
        """Its pods no longer wait for their cluster."""
        self._queue.note_begun(self)

    def set_idle(self, since: float | None) -> None:
        """For a notebook. None while it is busy, as it is at first."""
        before, self.idle_since = self.idle_since, None if since is None else since - time.time() + monotonic()
        if (before is None) != (since is None):  # a later time only moves a deadline later
            self._queue.room.reconsider()

    def is_using_cards(self) -> bool | None:
        """Lately, or since this was last asked. None if that can't be told."""
        now, claims = monotonic(), self._claims.values()
        since, self._asked_at = min(self._asked_at, now - _LATELY_SECONDS), now
        if any(claim.used_at > since for claim in claims):
            return True
        return False if claims and all(claim.seen_unused_at > since for claim in claims) else None

    @property
    def claims(self) -> Collection[Claim]:
        return self._claims.values()

    def has_left_cards_unused(self, seconds: float) -> bool:
        """For this long. False if that can't be told."""
        since = monotonic() - max(seconds, _LATELY_SECONDS)
        return bool(self._claims) and all(claim.used_at < since < claim.seen_unused_at for claim in self.claims)

    async def release(self) -> None:
        """Call this once its tasks have gone, or to leave the queue. Returns when its cards are free."""
        self._queue.leave(self)
        self.granted.cancel()
        self._set_stage(Stage.LEAVING)
        await asyncio.shield(asyncio.gather(*map(self._queue.room.release, self._claims.values())))

    def seat(self, seats: Seats, started_at: float, is_new: bool = True) -> None:
        self.cards, self.is_blocked, lease = seats, False, Lease(self.request, started_at)
        for at, (need, cards) in enumerate(zip(self.request.needs, seats, strict=True)):
            if need and cards:
                tenant = _Tenant(self, lease)
                tenant.claim = self._claims[at] = self._queue.room.lease(tenant, need, cards, is_new)
        self._set_stage(Stage.READY)
        if not self.granted.done():
            self.granted.set_result(None)

    def evict(self, for_whom: str) -> None:
        if not self.evicted.done():
            self._set_stage(Stage.DRAINING)
            self.evicted.set_result(for_whom)

    def stay(self) -> None:
        """For a notebook that was evicted, and has turned out to be in use."""
        self.evicted, self.idle_since = asyncio.get_running_loop().create_future(), None
        self._set_stage(Stage.READY)
        self._queue.room.reconsider()

    def _set_stage(self, stage: Stage) -> None:
        for claim in self._claims.values():
            claim.tenant.stage = stage


class _Tenant:
    """One of a ticket's tasks, as the room sees it."""

    claim: Claim

    def __init__(self, ticket: Ticket, lease: Lease) -> None:
        self.stage, self.ready_at = Stage.READY, -math.inf
        self._ticket, self._lease = ticket, lease

    def as_holder(self, claim: Claim) -> Holder:
        request, idle_since = self._ticket.request, self._ticket.idle_since
        what = (claim.id, request.name, claim.need, claim.cards, self.stage, Rank.ORDINARY, request.priority)
        return Holder(*what, is_busy=idle_since is None, last_used=idle_since or 0, lease=self._lease)

    def make_room_for(self, name: str) -> None:
        self._ticket.evict(name)

    def was_seen_using(self, memory: int) -> None:
        if (need := self.claim.need).memory and memory > need.memory:  # an overrun counts against the card
            self.claim.need = replace(need, memory=memory)
