"""Keeps one endpoint to its hours, its load and its newest revision. It acts on events and deadlines."""

import asyncio
import math
import time
from collections.abc import Callable
from time import monotonic

from stoker.control.cost.budget_ration import Ration
from stoker.control.endpoints import refusals
from stoker.control.endpoints.fleet import Fleet
from stoker.control.endpoints.rollout import Rollout
from stoker.control.endpoints.staking import stake_of
from stoker.control.endpoints.steering import Part, rank, steer
from stoker.control.services import Services
from stoker.core.cost.entries import Payer
from stoker.core.endpoints.lifecycle import Stage
from stoker.core.endpoints.routes import health_path, hidden_paths
from stoker.core.endpoints.scaling import ENGINE_BATCH, SAMPLE_SECONDS, Load, default_target, observe
from stoker.core.room.guarantees import Home
from stoker.core.schedules.duty import Duty, Mode, duty_at, kept_replicas, lead_time
from stoker.gateway.lane import Carrier
from stoker.gateway.route import Passthrough, Refusal, Route
from stoker.spec.endpoint import EndpointSpec
from stoker.store.records import WorkloadRecord
from stoker.views import State

_CLOCK_CHECK_SECONDS = 60  # timers don't follow the wall clock when it is set, or when the machine was suspended


class Endpoint:
    duty: Duty

    def __init__(
        self,
        record: WorkloadRecord,
        services: Services,
        on_expired: Callable[["Endpoint"], None],
        on_moved: Callable[[], None],
    ) -> None:
        """`on_moved` is called when the room that was set aside for it may no longer be what it needs."""
        self.record = record
        self.name = record.name
        self.route = Route(record.name, self.poke)
        self.rollout = Rollout(lambda version: Fleet(version, self.route, services, self.poke, self._payer))
        self.homes: tuple[Home, ...] = ()
        self.ended = asyncio.Event()
        self._services = services
        self._journal = services.journal
        self._on_expired = on_expired
        self._on_moved = on_moved
        self._footing: tuple[object, ...] = ()
        self._stake_basis: tuple[object, ...] = ()
        self._load = Load()
        self._ration = Ration()
        self._duty_basis: tuple[object, ...] = ()
        self._duty_since = math.inf
        self._ending: Refusal | None = None
        self._next_look: asyncio.Handle | None = None
        self._is_poked = False
        self._looked = asyncio.Event()
        self._loop = asyncio.get_running_loop()

    @property
    def spec(self) -> EndpointSpec:
        return self.rollout.newest.version.spec

    @property
    def expires_at(self) -> float | None:
        return self.rollout.newest.version.record.expires_at

    def _payer(self) -> Payer:
        return self.record.payer

    def places(self) -> tuple[Home, ...]:
        return tuple(slot.cards for slot in self.rollout.main.ready() if slot.cards)

    def poke(self) -> None:
        if not self._is_poked:
            self._is_poked = True
            self._loop.call_soon(self.reconcile)

    async def next_look(self) -> None:
        """Returns once something about it may have changed."""
        self._looked.clear()
        await self._looked.wait()

    def end(self, refusal: Refusal) -> None:
        """Take no more requests, and let the replicas answer those that they have. `ended` says when they are gone."""
        self._ending = refusal
        self.rollout.end()
        self.reconcile()

    def abort(self) -> None:
        for fleet in self.rollout.fleets():
            for slot in fleet.slots:
                slot.abort()

    def reconcile(self) -> None:
        self._is_poked = False
        if self._next_look:
            self._next_look.cancel()
        now, wall = monotonic(), time.time()
        self.rollout.advance()
        self._update_duty(wall)
        if not self._ending and self.expires_at and wall >= self.expires_at:
            self._on_expired(self)
        self._ration.share_out(self.rollout)
        self._publish_links()  # first, so that requests which a replica can take now don't count as held
        if refusal := self._ending or self._refusal_for_held(now):
            self.route.refuse_held(refusal)
        wait = min(self._scale(now), self._steer(now)) - now
        self._ration.give_back(self.rollout)
        self._publish(now)
        self._check_footing()
        self._publish_stake()
        self._looked.set()
        boundary = min(self.duty.until, self.expires_at or math.inf)
        if math.isfinite(boundary) and not self._ending:
            wait = min(wait, boundary - wall if boundary > wall else math.inf, _CLOCK_CHECK_SECONDS)
        if self._ending and not self.rollout.retired:
            self.ended.set()
        elif math.isfinite(wait):
            self._next_look = self._loop.call_later(max(wait, 0.001), self.reconcile)

    def _update_duty(self, wall: float) -> None:
        newest, had_duty = self.rollout.newest.version, bool(self._duty_basis)
        lead = lead_time(newest.record.learnt.cold_start_seconds or 0)
        basis = (newest.number, self.record.override, lead)
        if basis == self._duty_basis and self._duty_since <= wall < self.duty.until:
            return
        before = self.duty.mode if had_duty else None
        self.duty = duty_at(newest.spec, self.record.override, lead, wall)
        self._duty_basis, self._duty_since = basis, wall
        if before in (None, self.duty.mode) or self._ending:
            return
        self._journal.event(self.name, refusals.MODE_WORDS[self.duty.mode])
        main = self.rollout.main
        if self.duty.mode is Mode.IN_HOURS and newest.spec.schedule:
            main.woke_at, main.is_summoned = monotonic(), not main.ready()
        elif self.duty.mode is Mode.OFF_HOURS and not self.route.open_requests:
            for slot in main.ready():
                slot.retire()

    def _scale(self, now: float) -> float:
        replicas, main = self.spec.replicas, self.rollout.main
        if replicas.max == max(replicas.min, 1) or not main.ready():
            self._load = Load()
            return math.inf
        target = replicas.target or default_target(_batch_of(main))
        self._load = observe(self._load, self.route.open_requests, target, replicas.max, self.duty.sleep_after, now)
        is_calm = self._load.is_at_rest and self._load.sampled_at == now and self.route.open_requests <= target
        self.route.alert_above(target if is_calm else None)
        return math.inf if is_calm else self._load.sampled_at + SAMPLE_SECONDS

    def _steer(self, now: float) -> float:
        rollout, duty, route, until = self.rollout, self.duty, self.route, math.inf
        for fleet in rollout.fleets():
            fleet.policy, part = self.spec, None if fleet.is_retired else self._part_of(fleet)
            until = min(until, steer(fleet, part, duty, route, now))
            is_kept = fleet is rollout.main or fleet.predecessor is not None
            rank(fleet, duty.floor if is_kept else 0, self.homes if duty.is_guaranteed else ())
            if fleet in rollout.retired and fleet.is_empty:
                self.poke()
        return until

    def _part_of(self, fleet: Fleet) -> Part:
        if fleet is not self.rollout.main:
            for_load = math.ceil(self._load.replicas * self.rollout.canary_percent / 100)
            return Part(0, max(1, for_load), len(self.route.canary.held))
        floor = self.duty.floor if fleet.is_proven else min(self.duty.floor, 1)
        return Part(floor, self._load.replicas, len(self.route.main.held))

    def _check_footing(self) -> None:
        if self.homes or kept_replicas(self.spec):
            newest = self.rollout.newest.version
            footing = (newest.number, newest.record.learnt.peak_bytes, self.places(), newest.record.payload)
            if footing != self._footing and (self.homes or self.places()):
                self._on_moved()
            self._footing = footing

    def _publish_stake(self) -> None:
        versions, services = [self.rollout.main.version, self.rollout.newest.version], self._services
        basis = () if self._ending else (self.record, versions, self.homes, services.room.layout.declared)
        if basis != self._stake_basis:
            stake = stake_of(self.record, versions, self.homes, services.room.layout) if basis else None
            services.queue.stakes.set(self.name, stake)
            self._stake_basis = basis

    def _publish_links(self) -> None:
        rollout = self.rollout
        canary = _links(rollout.newest) if rollout.canary_percent else []
        self.route.set_passthrough(self._passthrough())
        self.route.publish(_links(rollout.main), canary, rollout.canary_percent)

    def _passthrough(self) -> Passthrough | None:
        if not self.rollout.main.is_proxied:
            return None
        main = self.rollout.main.version.spec
        specs = (main, self.spec) if self.rollout.canary_percent else (main,)
        return Passthrough(health_path(main), tuple(sorted({path for spec in specs for path in hidden_paths(spec)})))

    def _publish(self, now: float) -> None:
        self.route.state = self.state
        self.route.hold_timeout = self.spec.hold_timeout
        self.route.set_public(self.spec.public)
        self.route.set_aliases(self.spec.aliases)
        self.route.waiting_for = refusals.waiting_for(self.rollout.main, is_for_callers=True)
        self.route.refuse(self._ending or self._when_shut() or self._when_spent() or self._when_failed(now))

    @property
    def state(self) -> State:
        """Not as of the last look, or it could be shown beside replicas that have changed since."""
        if not self.duty.is_open:
            return "stopped" if self.duty.mode is Mode.STOPPED else "closed"
        main = self.rollout.main
        stages = {slot.stage for slot in main.slots}
        if main.shut_out_by:
            return "closed"
        if Stage.READY in stages:
            return "running"
        if stages & {Stage.WAITING, Stage.LOADING} or (main.is_summoned and not main.failure):
            return "starting"
        if main.failure:
            return "failed"
        return "running" if stages else "sleeping"  # it is asleep only once it has let go of everything

    def _when_shut(self) -> Refusal | None:
        return refusals.when_shut(self.name, self.duty, self.spec.schedule)

    def _when_spent(self) -> Refusal | None:
        return refusals.when_spent(self.name, self.rollout.main.shut_out_by)

    def _when_failed(self, now: float) -> Refusal | None:
        main = self.rollout.main
        is_down = main.failure and now < main.retry_at and not any(slot.stage.is_live for slot in main.slots)
        return refusals.when_failed(self.name, main.retry_at) if is_down else None

    def _refusal_for_held(self, now: float) -> Refusal | None:
        """Requests that came in time are answered, unless a person's stop would have to wait for a start."""
        is_cut_short = self.duty.mode is Mode.STOPPED and not self.rollout.main.ready()
        return self._when_shut() if is_cut_short else self._when_spent() or self._when_failed(now)


def _batch_of(fleet: Fleet) -> int | None:
    return ENGINE_BATCH if fleet.version.spec.engine else fleet.facts.batch if fleet.facts else None


def _links(fleet: Fleet) -> list[Carrier]:
    return [slot.link for slot in fleet.ready() if slot.link]
