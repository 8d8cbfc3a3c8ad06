"""One replica's life: wait for room, load, serve, drain, and let go."""

import asyncio
import math
from contextlib import ExitStack
from dataclasses import replace
from time import monotonic
from typing import TYPE_CHECKING

from stoker.control.claim import Claim
from stoker.control.cost.tab import Tab, counting, seats_of
from stoker.control.endpoints import starting
from stoker.control.endpoints.dozer import Dozer
from stoker.control.endpoints.tending import Tending
from stoker.core.cost.entries import Use
from stoker.core.endpoints.lifecycle import Stage
from stoker.core.gpus.footprint import Need
from stoker.core.holdup import Holdup
from stoker.core.room.guarantees import Home
from stoker.core.room.spaces import Waiting
from stoker.core.room.turns import Holder, Rank, Waiter
from stoker.gateway.answers import error
from stoker.gateway.lane import Carrier
from stoker.gateway.link import Link
from stoker.gateway.proxy.upstream import Upstream
from stoker.pools.interface import Berth, Replica, ScheduledBuild, Server, StartFailed

if TYPE_CHECKING:
    from stoker.control.endpoints.fleet import Fleet

_STOPPED = error(503, "stopping", "The server stopped before the model answered.")
_PROVOKED_SECONDS = 1  # a server's callers learn of its end before Stoker does


class Slot:
    def __init__(self, fleet: "Fleet", adopted: Server | None = None, berth: Berth | None = None) -> None:
        self.stage = Stage.LOADING if adopted else Stage.WAITING
        self.rank = Rank.ORDINARY
        self.home: Home | None = None
        self.claim: Claim | None = None
        self.link: Carrier | None = None
        self.waiting: Waiting | None = None
        self.holdup: Holdup | None = None  # while it waits for a pod
        self.berth = berth
        self.pid: int | None = None
        self.ready_at = math.inf
        self.parting_words: str | None = None
        self.fleet = fleet
        self.replica: Replica | None = adopted
        self.dozer: Dozer | None = None  # the one that it is to wake
        self._may_doze = self._has_begun = False
        self._tending: Tending | None = None
        self._start_seconds = 0.0
        self._tab: Tab | None = None
        if adopted:
            self._open_tab().backdate(-math.inf, Use.IDLE)  # no request can have reached it
        self._is_finished = asyncio.Event()
        self.task = asyncio.create_task(self._live())
        self.task.add_done_callback(lambda _: fleet.on_gone(self))

    @property
    def cards(self) -> tuple[str, ...]:
        return self.claim.cards if self.claim else ()

    @property
    def is_blocked(self) -> bool:
        if self.holdup:
            return self.stage.is_live and self.holdup.is_blocked
        return self.stage is Stage.WAITING and self.waiting is not None and self.waiting.is_blocked

    @property
    def is_at_rest(self) -> bool:
        """Whether nothing more is to be expected of it soon."""
        return self.stage is Stage.READY or self.is_blocked or (self.stage is Stage.WAITING and self.rank is Rank.SPARE)

    def retire(self, parting_words: str | None = None, may_doze: bool = True) -> None:
        """It takes no new request from this moment, and ends once it has answered those that it has."""
        self._may_doze &= may_doze
        if self.stage is Stage.READY and self.link:
            self.stage, self.parting_words, self._may_doze = Stage.DRAINING, parting_words, may_doze
            if self._tending:
                self._tending.limit_the_drain()
            self.link.stop_admitting()
            self._on_link_news()
        elif self.stage.is_live:
            self.stage = Stage.LEAVING
            if self._has_begun:  # a task that is cancelled sooner never runs, and would not let go of what it adopted
                self.task.cancel()

    def abort(self, status: int = 503, code: str = "", message: str = "") -> None:
        """End it now. The requests that it has get this error."""
        self.retire(may_doze=False)
        if self.link:
            self.stage = Stage.LEAVING
            self._is_finished.set()
            self.link.close(error(status, code, message) if code else _STOPPED)

    def give_up(self, symptom: str) -> None:
        noun = self.fleet.noun
        self.fleet.reporter.event(
            f"the {noun} {symptom}; replacing it (`predict_timeout` sets the limit)", is_warning=True
        )
        self.abort(504, "model_hung", f"The {noun} {symptom}, and is being replaced.")
        self.fleet.is_summoned = True
        self.fleet.on_change()

    def as_waiter(self, claim: Claim) -> Waiter:
        fleet = self.fleet
        patience, replaces = fleet.policy.hold_timeout, fleet.replaced_claims()
        wakes, held = (claim.wakes.id, claim.wakes.need.memory or 0) if claim.wakes else (None, 0)
        need = replace(claim.need, held=held)
        return Waiter(claim.id, fleet.name, need, self.rank, claim.since, patience, self.home, replaces, wakes)

    def as_holder(self, claim: Claim) -> Holder:
        return self._as_holder(claim.id, claim.need)

    def as_holder_of_a_pod(self) -> Holder:
        return self._as_holder(id(self), Need(frozenset()))

    def wait_for_its_pod(self, holdup: Holdup) -> None:
        before, self.holdup = self.holdup, holdup
        if holdup != before:
            if holdup.explanation and not (before and before.explanation == holdup.explanation):
                self.fleet.reporter.event(f"waiting for {holdup}")
            self.fleet.on_change()

    def wait_for(self, why: Waiting) -> None:
        if why.is_blocked and self.dozer and (need := self.fleet.need()) and len(need.cards) > need.count:
            self.dozer.end()  # a fresh one can go to another card
        if why != self.waiting:
            if why.is_blocked and not self.is_blocked:
                self.fleet.reporter.event(f"waiting for {why.reason}")
            self.waiting = why
            self.fleet.on_change()

    def make_room_for(self, name: str) -> None:
        other = "another of its revisions" if name == self.fleet.name else name
        self.retire(f"asleep to make room for {other}")
        self.fleet.on_change()

    def was_seen_using(self, memory: int) -> None:
        if self.claim and self.claim.need.memory:
            self.claim.need = replace(self.claim.need, memory=self.fleet.learn_peak(memory, self.claim.need.memory))

    def on_born(self, pid: int) -> None:
        self.pid = pid
        if self.claim:
            self.claim.set_pid(pid)

    def _as_holder(self, number: int, need: Need) -> Holder:
        link, fleet = self.link, self.fleet
        return Holder(
            *(number, fleet.name, need, self.cards, self.stage, self.rank, fleet.policy.priority),
            is_busy=bool(link and link.owed),
            last_used=max(link.last_progress, self.ready_at) if link else 0,
            ready_at=self.ready_at,
            start_seconds=self._start_seconds,
        )

    async def _live(self) -> None:
        self._has_begun = True
        try:
            with ExitStack() as held:
                has_started = self.stage.is_live and await self._start(held)
            if has_started:
                await self._is_finished.wait()
        except StartFailed as failure:
            self.stage = Stage.LEAVING
            self.fleet.on_failed(failure, self.claim.need if self.claim else None)
        finally:
            try:
                await self._let_go()
            finally:
                self._close_tab()

    def _open_tab(self) -> Tab:
        self._tab = self.fleet.open_tab(lambda: seats_of([self.claim], [self.berth]))
        return self._tab

    def _close_tab(self) -> None:
        if self._tab:
            self._tab.close()

    async def _start(self, held: ExitStack) -> bool:
        """False if it is to make way for another slot."""
        fleet, began, warm_seconds = self.fleet, monotonic(), 0.0
        if isinstance(self.replica, Server) and fleet.version.spec.sleep_route:
            self._may_doze = True  # it may be asleep already, and its room given away. This way that is known
            return False
        if self.replica is None:
            self.dozer = next((dozer for dozer in fleet.dozers if not dozer.is_called), None)
            if self.dozer is None:
                warm_seconds = await starting.wait_for_room(self)
            elif not await starting.wait_for_room_to_wake(self, self.dozer):
                return False
        self.stage, tab = Stage.LOADING, self._tab or self._open_tab()
        fleet.on_change()
        async with fleet.permit():  # one for both, or its pod would run while it stood in line behind all the others
            if self.replica is None and isinstance(fleet.build, ScheduledBuild):
                warm_seconds += await starting.wait_for_a_pod(self, fleet.build, held)
            if self.berth and fleet.is_in_a_cluster:
                fleet.services.crowding.seated.add(self)
            async with starting.within_the_start_timeout(self):
                loading_since = monotonic()
                if not (replica := await starting.load(self)):
                    return False
        self.link, self.stage, self.ready_at = await self._link_to(replica), Stage.READY, monotonic()
        self._start_seconds = self.ready_at - loading_since
        tab.set_running(counting(self.link.busy_seconds))
        self._on_link_news()
        facts = replace(replica.facts, origin="sleep", phases={}) if self.dozer else replica.facts
        fleet.on_ready(self, facts, self.ready_at - began, self._start_seconds + warm_seconds)
        return True

    async def _link_to(self, replica: Replica) -> Carrier:
        if isinstance(replica, Server):
            lag = 1.5 * self.fleet.is_in_a_cluster  # a port-forward tells a second late that a connection has closed
            upstream = Upstream(replica.port, self._on_link_news, lag)
            self._tending = Tending(self.fleet, self, replica, upstream, self._on_server_end)
            return upstream
        link = Link(replica.facts.batch, self._on_link_news)
        await link.connect(replica.requests)
        return link

    def _on_server_end(self) -> None:
        self._may_doze = False
        self._is_finished.set()

    async def _let_go(self) -> None:
        fleet, replica, link = self.fleet, self.replica, self.link
        was_lost, self.stage = self.stage is Stage.READY, Stage.LEAVING
        if self._tending:
            self._tending.stop()
        if link:
            was_provoked = _was_provoked(link)
            link.stop_admitting()
        if (dozer := self.dozer) and replica is None:
            dozer.is_called = False
            if self.cards:  # its room has been passed on to this slot
                dozer.end()
                await asyncio.wait([dozer.task])
        if isinstance(replica, Server) and self._may_doze and fleet.may_doze and fleet.version.spec.sleep_route:
            if link:
                link.close(_STOPPED)
            self._close_tab()
            claim, self.claim = self.claim, None
            await Dozer(fleet, replica, claim).settled.wait()
            return
        how = await replica.stop() if replica else ""
        if link:
            message = f"The {fleet.noun}'s process {how} before it answered, and is being replaced."
            link.close(error(502, "model_crashed", message))
            if was_lost:
                cause = replica.likely_cause() if isinstance(replica, Server) else ""
                fleet.on_lost(how, cause, was_provoked, monotonic() - self.ready_at)
        if self.claim:
            await fleet.services.room.release(self.claim)
        if self.berth:
            await self.berth.give_up()
            fleet.services.crowding.seated.discard(self)

    def _on_link_news(self) -> None:
        if self.link and self.stage is Stage.DRAINING and not self.link.owed:
            self.stage = Stage.LEAVING
            self._is_finished.set()
        elif self.link and self.link.is_lost:
            self._is_finished.set()


def _was_provoked(link: Carrier) -> bool:
    since = monotonic() - _PROVOKED_SECONDS if isinstance(link, Upstream) else 0
    return bool(link.owed) or link.last_progress > since
