"""The replicas that run one revision."""

import asyncio
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from time import monotonic

from stoker.control.cost.tab import Tab
from stoker.control.endpoints.dozer import Dozer
from stoker.control.endpoints.slot import Slot
from stoker.control.endpoints.version import Version
from stoker.control.errors import NotFound
from stoker.control.journal import Reporter
from stoker.control.services import Services
from stoker.core.cost.bills import Seat
from stoker.core.cost.budgets import Allotment
from stoker.core.cost.entries import Payer
from stoker.core.elsewhere import is_proxied
from stoker.core.endpoints.lifecycle import Stage, backoff, is_crash_loop
from stoker.core.gpus.footprint import Need
from stoker.gateway.route import Route
from stoker.pools.interface import LOST_WITH_ITS_MACHINE, Build, PodLost, ReplicaFacts, ScheduledBuild, StartFailed
from stoker.spec.errors import SpecError
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.pool import PoolSpec
from stoker.spec.units import format_duration, format_size
from stoker.views import WakeTime

_MOST_LOST_PODS = 3  # in a row. After that something is against it, and trying at once would not help


class Fleet:
    def __init__(
        self,
        version: Version,
        route: Route,
        services: Services,
        on_change: Callable[[], None],
        payer: Callable[[], Payer],
    ) -> None:
        self.version = version
        self.policy = version.spec  # the newest revision's hours and limits hold for all of an endpoint's fleets
        self.name = route.name
        self.services = services
        self.on_change = on_change
        self.reporter = Reporter(self.name, services.journal, self._show_progress)
        self.slots: list[Slot] = []
        self.dozers: list[Dozer] = []
        self.may_doze = True  # a closed endpoint lets go of everything
        self.bar: Allotment | None = None  # the spent budget that its replicas would draw on
        self.most_replicas: int | None = None  # under that
        self.predecessor: Fleet | None = None  # the one that it is to replace
        self.build: Build | ScheduledBuild | None = None
        self.is_proven = version.record.status != "pending"
        self.is_summoned = not self.is_proven
        self.is_retired = self.is_known_to_be_exposed = False
        self.woke_at = -math.inf
        self.failure: StartFailed | None = None
        self.retry_at = 0.0
        self.progress: str | None = None
        self.facts: ReplicaFacts | None = None
        self.last_wake: WakeTime | None = None
        self._route = route
        self._payer = payer
        self._preparing: asyncio.Task[Build | ScheduledBuild | StartFailed] | None = None
        self._guessed_peak: int | None = None
        self._failed_starts = self._unprovoked_exits = self._lost_pods = 0
        self._has_overrun = False

    @property
    def is_preparing(self) -> bool:
        return self._preparing is not None and not self._preparing.done()

    @property
    def noun(self) -> str:
        """What messages call one of its replicas."""
        return "server" if self.version.spec.is_server else "model"

    @property
    def pool(self) -> PoolSpec | None:
        return self.services.room.layout.pools.get(self.version.spec.pool)

    @property
    def is_proxied(self) -> bool:
        return is_proxied(self.version.spec, self.services.room.layout.declared)

    @property
    def is_in_a_cluster(self) -> bool:
        return isinstance(self.pool, KubernetesPoolSpec)

    @property
    def shut_out_by(self) -> Allotment | None:
        """The spent budget that leaves it no replica."""
        return self.bar if self.most_replicas == 0 else None

    @property
    def is_empty(self) -> bool:
        return not (self.slots or self.dozers)

    def ready(self) -> list[Slot]:
        return [slot for slot in self.slots if slot.stage is Stage.READY]

    def permit(self) -> AbstractAsyncContextManager[None]:
        """A trial waits for others. A wake, which has a request waiting, does not."""
        return nullcontext() if self.is_proven else self.services.permits.take()

    def open_tab(self, seats: Callable[[], Sequence[Seat]]) -> Tab:
        return self.services.tabs.open(self._payer(), self.version.spec.pool, seats)

    def record(self, **fields: object) -> None:
        self.version = self.version.changed(**fields)
        self.services.keep_revision(self.version.record)

    def need(self) -> Need | None:
        """None on the CPU. Raises StartFailed."""
        try:
            return self.version.need(self.services.room.layout, self._guessed_peak)
        except SpecError as error:
            raise StartFailed(str(error)) from None

    def replaced_claims(self) -> frozenset[int]:
        return frozenset(slot.claim.id for slot in (self.predecessor.slots if self.predecessor else ()) if slot.claim)

    def take_port(self) -> None:
        """Two revisions can't listen on one fixed port, so they swap while requests are held."""
        old, port = self.predecessor, self.version.spec.host_port
        if old and port and old.version.spec.host_port == port:
            for slot in old.slots:
                slot.retire(may_doze=False)
            for dozer in old.dozers:
                dozer.end()
            self.on_change()

    def prepare(self) -> asyncio.Task[Build | ScheduledBuild | StartFailed]:
        """Fetch its files and build its environment, unless that is done or under way."""
        if self._preparing is None or (self._preparing.done() and not self.build):
            self._preparing = asyncio.create_task(self._prepare())
        return self._preparing

    async def prepared(self) -> Build | ScheduledBuild:
        if self.build:
            return self.build
        outcome = await asyncio.shield(self.prepare())
        if isinstance(outcome, StartFailed):
            raise outcome
        return outcome

    def end(self) -> None:
        """Call this once it is empty."""
        if self._preparing:
            self._preparing.cancel()
        if self.build:
            self.build.release()

    def learn_peak(self, peak: int, reserved: int) -> int:
        """Returns what a replica that has been seen to use this much is to count as."""
        learnt, declared = self.version.record.learnt, self.version.spec.gpu.memory
        self._guessed_peak = None
        if peak > (learnt.peak_bytes or 0):
            self.record(learnt=replace(learnt, peak_bytes=peak))
        if declared and peak > declared and not self._has_overrun:
            self._has_overrun = True
            self.reporter.event(
                f"uses {format_size(peak)} of GPU memory, over its share of {format_size(declared)}", is_warning=True
            )
        try:
            need = self.need()
        except StartFailed:
            need = None
        return max(peak, (need and need.memory) or reserved)

    def on_ready(self, slot: Slot, facts: ReplicaFacts, seconds: float, loading_seconds: float) -> None:
        assert slot.link is not None
        self._route.welcome(slot.link, facts.origin, seconds)
        self.facts, self.last_wake = facts, WakeTime(facts.origin, seconds, facts.phases)
        self._note_images()  # a cluster tells what a tag means only by running it
        if self.is_proven:
            others = len(self.ready()) - 1
            self.reporter.event(f"{f'replica {others + 1} ready' if others else 'awake'} in {format_duration(seconds)}")
        if loading_seconds > ((learnt := self.version.record.learnt).cold_start_seconds or 0):
            self.record(learnt=replace(learnt, cold_start_seconds=loading_seconds))
        self.is_proven, self.is_summoned, self.woke_at = True, False, monotonic()
        self.failure, self._failed_starts, self._lost_pods = None, 0, 0
        self.on_change()

    def on_failed(self, failure: StartFailed, need: Need | None = None) -> None:
        if failure.is_out_of_gpu_memory and need and need.memory and self.version.spec.gpu.is_auto:
            self._guessed_peak = 2 * need.memory
            if (more := self.need()) and (more.memory or 0) > need.memory:
                self.reporter.event(
                    f"ran out of GPU memory with {need} reserved; trying again with {more}", is_warning=True
                )
                self.is_summoned = True
                return
        if isinstance(failure, PodLost) and self._lost_pods < _MOST_LOST_PODS:
            self._lost_pods += 1
            self.reporter.event(f"trying again{' with another pod' * self.is_in_a_cluster}. {failure}", is_warning=True)
            self.is_summoned = True
        elif failure is not self.failure:
            self._failed_starts += 1
            self._fail(failure, backoff(self._failed_starts))

    def on_lost(self, how: str, cause: str, was_provoked: bool, lifetime: float) -> None:
        is_excused = was_provoked or how.startswith(LOST_WITH_ITS_MACHINE)
        self._unprovoked_exits = 0 if is_excused else self._unprovoked_exits + 1
        if is_crash_loop(self._unprovoked_exits, lifetime):
            failure = f"The {self.noun}'s process keeps ending soon after it starts. Last time it {how}. {cause}"
            self._fail(StartFailed(failure.strip()), backoff(self._unprovoked_exits))
        else:
            self.reporter.event(
                f"the {self.noun}'s process {how}; replacing it{f'. {cause}' * bool(cause)}", is_warning=True
            )
            self.is_summoned = True
            self.on_change()

    def on_gone(self, slot: Slot) -> None:
        self.slots.remove(slot)
        self._route.links -= {slot.link}
        if slot.parting_words:
            self.reporter.event(slot.parting_words)
        self.on_change()
        if not slot.task.cancelled() and (bug := slot.task.exception()):
            self.on_failed(StartFailed(f"Stoker itself failed: {bug!r}"))
            raise bug

    async def _prepare(self) -> Build | ScheduledBuild | StartFailed:
        services, version = self.services, self.version
        try:
            await services.room.look_again_if_broken()
            cards = services.room.layout.cards_for(version.spec, version.record.pins)
            blueprint = services.blueprint(version)
            async with self.permit():
                self.build = await services.pool.prepare(blueprint, cards, self.reporter)
        except (StartFailed, SpecError, NotFound) as error:
            failure = StartFailed(str(error))
            self.on_failed(failure)
            return failure
        finally:
            self.progress = None
            self.on_change()
        if self.build.environment != self.version.record.learnt.environment:
            self.record(learnt=replace(self.version.record.learnt, environment=self.build.environment))
        self._note_images()
        known = self.version.record.payload
        if (payload := self.version.carrying(replace(known, programs=self.build.programs)).record.payload) != known:
            self.record(payload=payload)
        return self.build

    def _note_images(self) -> None:
        if self.build and self.build.images != self.version.record.pins.image:
            self.record(pins=replace(self.version.record.pins, image=self.build.images))

    def _fail(self, failure: StartFailed, retry_in: float) -> None:
        if failure.traceback != (self.failure.traceback if self.failure else ""):
            for line in failure.traceback.splitlines():
                self.reporter.output(line)
        if str(failure) != str(self.failure):
            self.reporter.event(f"revision {self.version.number} failed: {failure}", is_warning=True)
        self.failure, self.retry_at, self.is_summoned = failure, monotonic() + retry_in, False
        self.on_change()

    def _show_progress(self, text: str) -> None:
        self.progress = text
