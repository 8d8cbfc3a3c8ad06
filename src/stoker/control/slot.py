"""One replica's life: wait for room, load, serve, drain, and let go."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from time import monotonic
from typing import TYPE_CHECKING

from stoker.control.claim import Claim
from stoker.core.guarantees import Home
from stoker.core.lifecycle import Stage
from stoker.core.placement import Waiting
from stoker.core.turns import Holder, Rank, Waiter
from stoker.gateway.answers import error
from stoker.gateway.link import Link
from stoker.pools.interface import Replica, StartFailed
from stoker.spec.units import format_duration

if TYPE_CHECKING:
    from stoker.control.fleet import Fleet

_STOPPED = error(503, "stopping", "The server stopped before the model answered.")


class Slot:
    def __init__(self, fleet: "Fleet") -> None:
        self.stage = Stage.WAITING
        self.rank = Rank.ORDINARY
        self.home: Home | None = None
        self.claim: Claim | None = None
        self.link: Link | None = None
        self.waiting: Waiting | None = None
        self.pid: int | None = None
        self.ready_at = math.inf
        self.parting_words: str | None = None
        self._fleet = fleet
        self._replica: Replica | None = None
        self._start_seconds = 0.0
        self._is_finished = asyncio.Event()
        self.task = asyncio.create_task(self._live())
        self.task.add_done_callback(lambda _: fleet.on_gone(self))

    @property
    def cards(self) -> tuple[str, ...]:
        return self.claim.cards if self.claim else ()

    @property
    def is_blocked(self) -> bool:
        return self.stage is Stage.WAITING and self.waiting is not None and self.waiting.is_blocked

    @property
    def is_at_rest(self) -> bool:
        """Whether nothing more is to be expected of it soon."""
        return self.stage is Stage.READY or self.is_blocked or (self.stage is Stage.WAITING and self.rank is Rank.SPARE)

    def retire(self, parting_words: str | None = None) -> None:
        """It takes no new request from this moment, and ends once it has answered those that it has."""
        if self.stage is Stage.READY and self.link:
            self.stage, self.parting_words = Stage.DRAINING, parting_words
            self.link.stop_admitting()
            self._on_link_news()
        elif self.stage.is_live:
            self.stage = Stage.LEAVING
            self.task.cancel()

    def abort(self, status: int = 503, code: str = "", message: str = "") -> None:
        """End it now. The requests that it has get this error."""
        self.retire()
        if self.link:
            self.stage = Stage.LEAVING
            self._is_finished.set()
            self.link.close(error(status, code, message) if code else _STOPPED)

    def as_waiter(self, claim: Claim) -> Waiter:
        fleet = self._fleet
        patience, replaces = fleet.policy.hold_timeout, fleet.replaced_claims()
        return Waiter(claim.id, fleet.name, claim.need, self.rank, claim.since, patience, self.home, replaces)

    def as_holder(self, claim: Claim) -> Holder:
        link, fleet = self.link, self._fleet
        return Holder(
            *(claim.id, fleet.name, claim.need, claim.cards, self.stage, self.rank, fleet.policy.priority),
            is_busy=bool(link and link.owed),
            last_used=max(link.last_progress, self.ready_at) if link else 0,
            ready_at=self.ready_at,
            start_seconds=self._start_seconds,
        )

    def wait_for(self, why: Waiting) -> None:
        if why != self.waiting:
            if why.is_blocked and not self.is_blocked:
                self._fleet.reporter.event(f"waiting for {why.reason}")
            self.waiting = why
            self._fleet.on_change()

    def make_room_for(self, name: str) -> None:
        other = "another of its revisions" if name == self._fleet.name else name
        self.retire(f"asleep to make room for {other}")
        self._fleet.on_change()

    def was_seen_using(self, memory: int) -> None:
        if self.claim and self.claim.need.memory:
            self.claim.need = replace(self.claim.need, memory=self._fleet.learn_peak(memory, self.claim.need.memory))

    async def _live(self) -> None:
        fleet, how = self._fleet, ""
        try:
            await self._start()
            await self._is_finished.wait()
        except StartFailed as failure:
            self.stage = Stage.LEAVING
            fleet.on_failed(failure, self.claim.need if self.claim else None)
        finally:
            was_lost, self.stage = self.stage is Stage.READY, Stage.LEAVING
            how = await self._replica.stop() if self._replica else ""
            if link := self.link:
                was_provoked = bool(link.owed) or link.last_progress > 0
                message = f"The model's process {how} before it answered, and is being replaced."
                link.close(error(502, "model_crashed", message))
                if was_lost:
                    fleet.on_lost(how, was_provoked, monotonic() - self.ready_at)
            if self.claim:
                await fleet.services.room.release(self.claim)

    async def _start(self) -> None:
        fleet, services = self._fleet, self._fleet.services
        began = monotonic()
        build = await fleet.prepared()
        await services.room.look_again_if_broken()
        warm_seconds = 0.0
        if fleet.predecessor:  # it may have to give up its card, so do first all that can be done without one
            async with fleet.permit(), self._within_the_start_timeout():
                warm_seconds -= monotonic()
                await build.warm()
                warm_seconds += monotonic()
        if need := fleet.need():
            self.claim = services.room.claim(self, need)
            await self.claim.granted
        self.stage = Stage.LOADING
        fleet.on_change()
        async with fleet.permit(), self._within_the_start_timeout():
            loading_since = monotonic()
            self._replica = await build.start(self.cards, need.memory if need else None, self._on_born)
        link = Link(self._replica.facts.batch, self._on_link_news)
        await link.connect(self._replica.requests)
        self.link, self.stage, self.ready_at = link, Stage.READY, monotonic()
        self._start_seconds = self.ready_at - loading_since
        self._on_link_news()
        fleet.on_ready(self, self._replica.facts, self.ready_at - began, self._start_seconds + warm_seconds)

    @asynccontextmanager
    async def _within_the_start_timeout(self) -> AsyncIterator[None]:
        limit = self._fleet.policy.start_timeout
        try:
            async with asyncio.timeout(limit if math.isfinite(limit) else None):
                yield
        except TimeoutError:
            message = f"The model was not ready after {format_duration(limit)}."
            raise StartFailed(f"{message} If it needs longer, raise `start_timeout`.") from None

    def _on_born(self, pid: int) -> None:
        self.pid = pid
        if self.claim:
            self.claim.set_pid(pid)

    def _on_link_news(self) -> None:
        if self.link and self.stage is Stage.DRAINING and not self.link.owed:
            self.stage = Stage.LEAVING
            self._is_finished.set()
        elif self.link and self.link.is_lost:
            self._is_finished.set()
