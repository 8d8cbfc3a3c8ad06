"""A pod as control sees it: first a berth, and then a server."""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import Any

from stoker.core.cost.bills import Seat
from stoker.host.health import Unwell
from stoker.pools.interface import Observer, PodLost, ReplicaFacts, StartFailed
from stoker.pools.kubernetes.pods.seating import Seating
from stoker.pools.kubernetes.servers.pod import Pod
from stoker.pools.serving import Output, TendedServer, launch_facts
from stoker.spec.endpoint import EndpointSpec

_LOOK_INSIDE_SECONDS = 5  # each look runs a process in the pod
_OUTAGE_SECONDS = 1


class PodBerth:
    """Implements Berth."""

    server: "PodServer"

    def __init__(self, running: Pod, may_stay: Callable[[], bool], on_gone: Callable[["PodBerth"], None]) -> None:
        self.pod = running.name
        self.running = running
        self.has_served = False
        self.is_left = False  # for the next server
        self._seating = Seating(running.site, running.name)
        self._may_stay, self._on_gone = may_stay, on_gone
        self._leaving: asyncio.Task[None] | None = None

    def seats(self) -> tuple[Seat, ...]:
        return self._seating.seats()

    def serve(self, spec: EndpointSpec, output: Output, phases: dict[str, float]) -> "PodServer":
        self.server = PodServer(self, spec, launch_facts(self.running.record.cards, phases), output)
        return self.server

    async def start(self, share: int | None, on_born: Callable[[int], None]) -> "PodServer":
        return self.server

    async def discard(self) -> None:
        self._may_stay = lambda: False
        await self.give_up()

    async def give_up(self) -> None:
        if self._leaving is None:
            self.seats()  # while its pod is still there
            is_well = not self.running.ended.done() and (self.running.is_running or self.has_served)
            self.is_left = is_well and self._may_stay()
            self._leaving = asyncio.create_task(self.running.leave() if self.is_left else self.running.stop())
            self._leaving.add_done_callback(lambda _: self._on_gone(self))
        await asyncio.shield(self._leaving)


class PodServer(TendedServer):
    def __init__(self, berth: PodBerth, spec: EndpointSpec, facts: ReplicaFacts, output: Output) -> None:
        super().__init__(berth.running, spec, facts, output)
        self._berth, self._pod = berth, berth.running
        self._observer = output.observer
        self._misplaced, self._looked_inside_at = "", 0.0
        self._looking: asyncio.Task[None] | None = None
        self._is_cut_off = False

    async def become_ready(self, observer: Observer, is_trial: bool) -> None:
        try:
            await super().become_ready(observer, is_trial)
        except StartFailed as failure:
            raise PodLost(str(failure)) if self._pod.ending and self._pod.ending.is_imposed else failure from None
        self._berth.has_served = True

    async def is_healthy(self) -> bool | None:
        """It gives no verdict while the cluster's API is in the way, and the gateway holds requests meanwhile."""
        while (verdict := await super().is_healthy()) is None and (outage := self._outage()):
            if not self._is_cut_off:
                self._observer.event(f"can't be reached for now, and is kept. {outage}", is_warning=True)
            self._is_cut_off = True
            await asyncio.sleep(_OUTAGE_SECONDS)
        self._is_cut_off = False
        return verdict

    async def is_exposed(self) -> bool:
        """To other pods it is, which only the cluster's network policies can change."""
        return False

    async def ending(self) -> str:
        await asyncio.shield(self._pod.ended)
        return self._pod.ending.how if self._pod.ending else "ended"

    def likely_cause(self) -> str:
        end = self._pod.ending
        return end.advice if end and (end.advice or end.is_imposed) else super().likely_cause()

    def _outage(self) -> str:
        ways = self._pod.ways
        problem = ways.problem or (self._pod.site.pods.problem if ways.go_through_the_api else None)
        return str(problem) if problem and not self._pod.ended.done() else ""

    async def _examine(self) -> Unwell | None:
        """A probe of a pod that has gone with its node would take its full time."""
        asking = asyncio.create_task(super()._examine())
        try:
            either: list[asyncio.Future[Any]] = [asking, self._pod.ended]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            return asking.result() if asking.done() else Unwell(self._pod.probes[0], None)
        finally:
            asking.cancel()

    def _pause(self, waited: float, unwell: Unwell) -> float:
        if self._pod.ways.go_through_the_api:  # each probe is work for it, and for the kubelet
            return min(max(waited / 50, 0.025), 1 if unwell.status else 0.2)
        return super()._pause(waited, unwell)

    async def _misplacement(self, unwell: Unwell) -> str:
        pod = self._pod
        if (problem := pod.ways.problem) and problem.status != 500:  # which a kubelet says of a pod that is not up
            return f"it can't be reached. {problem}".rstrip(".")
        if not (found := pod.site.pods.objects.get(pod.name)):
            return ""
        if news := await pod.ways.detour(found, unwell.probe):
            self.port = pod.port
            self._observer.event(news)
            return ""
        if monotonic() > self._looked_inside_at + _LOOK_INSIDE_SECONDS and self._looking is None:
            self._looking = asyncio.create_task(self._look_inside(unwell))  # it must not hold up the next probe
        return self._misplaced

    async def _look_inside(self, unwell: Unwell) -> None:
        self._misplaced = await self._pod.ways.misplacement(self._pod.name, unwell.probe)
        self._looked_inside_at, self._looking = monotonic(), None

    async def _let_go(self) -> None:
        await self._berth.give_up()
