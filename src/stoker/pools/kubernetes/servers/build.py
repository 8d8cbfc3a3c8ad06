"""A revision that is a command or containers, ready to have pods made of it."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from time import monotonic

from stoker.core.holdup import Holdup
from stoker.core.models.payload import Program
from stoker.core.pods.draft import Draft
from stoker.core.pods.status import statuses
from stoker.host import health
from stoker.pod.kit import Kit
from stoker.pools.interface import Blueprint, Observer, StartFailed
from stoker.pools.kubernetes.api import ClusterError, Object
from stoker.pools.kubernetes.depot.depots import runtime_image
from stoker.pools.kubernetes.images import PodImages
from stoker.pools.kubernetes.pods.launching import EARLY_PAUSE, EARLY_SECONDS, PullFailed, launch, until_placed
from stoker.pools.kubernetes.servers import drafting
from stoker.pools.kubernetes.servers.berths import Berths
from stoker.pools.kubernetes.servers.pod import Pod
from stoker.pools.kubernetes.servers.record import Record
from stoker.pools.kubernetes.servers.server import PodBerth
from stoker.pools.kubernetes.sites import Site
from stoker.pools.kubernetes.supplies import Supplies
from stoker.pools.serving import Output
from stoker.spec.errors import SpecError
from stoker.spec.pins import Pin
from stoker.spec.places.kubernetes import KubernetesPoolSpec


class _TagNotPulled(Exception):
    """The nodes may have the image all the same."""


class ServerBuild:
    """Implements ScheduledBuild."""

    def __init__(self, supplies: Supplies, berths: Berths, blueprint: Blueprint, observer: Observer) -> None:
        self.environment: str | None = None
        self.programs: tuple[Program, ...] = ()
        self._supplies, self._berths, self._blueprint, self._observer = supplies, berths, blueprint, observer
        self._images = PodImages(supplies.storage, blueprint) if blueprint.spec.is_in_containers else None
        self._on_loopback: set[int] = set()

    @property
    def images(self) -> Pin | None:
        return self._images.pin if self._images else None

    async def prepare(self) -> None:
        site, pool = await self._supplies.place_of(self._blueprint, self._observer)
        if self._images:
            await self._images.obtain(self._observer)
            self.programs = self._images.programs
        await self._kit(site, pool)

    async def berth(self, cards: tuple[str, ...], on_holdup: Callable[[Holdup], None]) -> PodBerth:
        try:
            with suppress(_TagNotPulled):
                return await self._berth(on_holdup)
            berth = await self._berth(on_holdup)
            self._observer.event("runs its node's copy of an image that could not be pulled", is_warning=True)
            return berth
        except (ClusterError, SpecError, OSError) as error:
            raise StartFailed(str(error)) from None

    def pids(self) -> dict[str, int | None]:
        return {}

    def release(self) -> None:
        """Its files are the depot's to keep, and its images the registry's."""

    async def _berth(self, on_holdup: Callable[[Holdup], None]) -> PodBerth:
        began, is_waiting = monotonic(), True
        site, pool = await self._supplies.place_of(self._blueprint)
        draft, record = await self._draft(site, pool)
        berth = self._berths.add(site, draft.name, record, self._on_loopback)
        launching = asyncio.create_task(launch(site, pool, draft, lambda why: on_holdup(why) if is_waiting else None))
        try:
            await self._until_started(berth.running, launching)
        except BaseException:
            launching.cancel()
            await asyncio.gather(launching, berth.give_up(), return_exceptions=True)
            raise
        is_waiting = False
        berth.running.watch(output := Output(self._observer), launching)
        berth.serve(self._blueprint.spec, output, {"pod": monotonic() - began})
        return berth

    async def _until_started(self, pod: Pod, launching: asyncio.Task[Object]) -> None:
        images = self._images
        if images and not images.pin:  # what it pulls is known only from the kubelet's report
            has_failed = await _comes_first(_failed_pull(pod), launching)
            if (has_failed or isinstance(launching.exception(), PullFailed)) and images.take_the_nodes_copies():
                raise _TagNotPulled
        elif await _comes_first(_first_answer(pod), launching) and not launching.done():
            return
        await pod.ways.open(started := await launching)
        if images:
            images.learn(started)

    async def _draft(self, site: Site, pool: KubernetesPoolSpec) -> tuple[Draft, Record]:
        blueprint, kit, name = self._blueprint, await self._kit(site, pool), site.new_name(self._blueprint.name)
        if self._images:
            draft, record = drafting.containers_draft(name, blueprint, kit, self._images)
        else:
            draft, record = drafting.command_draft(name, blueprint, kit or Kit(), runtime_image(pool))
        if kit:
            draft = self._supplies.depots.of(site, pool).supplied(draft, kit)
            draft = drafting.with_mounts(draft, blueprint, kit, runtime_image(pool)) if self._images else draft
        return draft, record

    async def _kit(self, site: Site, pool: KubernetesPoolSpec) -> Kit | None:
        blueprint = self._blueprint
        if not drafting.needs_a_kit(blueprint.spec):
            return None
        if not drafting.needs_code(blueprint.spec):  # it may have some to build from
            blueprint = replace(blueprint, pins=replace(blueprint.pins, code=None))
        depot = self._supplies.depots.of(site, pool)
        stock = await depot.stock(blueprint, drafting.cards_of(blueprint.name, blueprint), self._observer)
        if not self._images:
            self.environment, self.programs = stock.environment, stock.programs
        return stock.kit


async def _comes_first(sign: Coroutine[None, None, bool], launching: asyncio.Task[Object]) -> bool:
    waiting = asyncio.create_task(sign)
    try:
        await asyncio.wait([launching, waiting], return_when=asyncio.FIRST_COMPLETED)
        return waiting.done() and waiting.result()
    finally:
        waiting.cancel()
        await asyncio.wait([waiting])


async def _failed_pull(pod: Pod) -> bool:
    def has_failed(found: Object | None) -> bool:
        reasons = (each.get("state", {}).get("waiting", {}).get("reason") for each in statuses(found or {}))
        return not {"ErrImagePull", "ImagePullBackOff"}.isdisjoint(reasons)

    return bool(await pod.site.pods.until(pod.name, has_failed))


async def _first_answer(pod: Pod) -> bool:
    """False if it can't be asked before the kubelet has told that it runs."""
    if len(pod.record.members) > 1 or not pod.ways.go_through_the_api:  # its address comes with the same report
        return False
    await pod.ways.open(await until_placed(pod.site, pod.name))
    with suppress(TimeoutError):
        async with asyncio.timeout(EARLY_SECONDS):
            while (unwell := await health.examine(pod.probes)) and not unwell.status:  # noqa: ASYNC110
                await asyncio.sleep(EARLY_PAUSE)
            return True
    return False
