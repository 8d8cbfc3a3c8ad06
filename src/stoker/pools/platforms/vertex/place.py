"""Pools of kind vertex."""

import asyncio
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

from stoker.core.cost.bills import Bill, PoolBills
from stoker.core.gpus.cards import Card
from stoker.core.hosted.billing import hosted_bill
from stoker.core.machines.holdings import Holding
from stoker.core.pods.objections import Objection, Weight
from stoker.pools.clouds.errors import CloudError
from stoker.pools.interface import Blueprint, Inspector, Observer, ScheduledBuild, Server, StartFailed, Survivor
from stoker.pools.place import Grounds, Incurious, Place
from stoker.pools.platforms.vertex import images
from stoker.pools.platforms.vertex.build import VertexBuild
from stoker.pools.platforms.vertex.calls import Calls, Site
from stoker.pools.platforms.vertex.deployments import Deployments
from stoker.pools.platforms.vertex.models import Models
from stoker.pools.platforms.vertex.records import DeploymentRecord
from stoker.pools.platforms.vertex.sites import Sites
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import SpecError
from stoker.spec.pins import Pin, Pins
from stoker.spec.places.vertex import VertexPoolSpec
from stoker.spec.pool import PoolSpec
from stoker.spec.task import TaskSpec

_DISCARD_SECONDS = 600


def _site_of(pool: PoolSpec) -> Site:
    assert isinstance(pool, VertexPoolSpec)
    return Site(pool.project, pool.region)


class Vertex(Place):
    def __init__(self, grounds: Grounds) -> None:
        super().__init__(grounds)
        self.pools: Mapping[str, PoolSpec] = {}
        self.sites = Sites(grounds.storage)
        self.models = Models(self.sites, grounds.event)
        self.deployments = Deployments(self.sites, self.models, grounds.event)

    def set_pools(self, pools: Mapping[str, PoolSpec]) -> None:
        self.pools = pools

    async def survey(self, name: str, pool: PoolSpec) -> list[str]:
        assert isinstance(pool, VertexPoolSpec)
        try:
            await self.sites.envoy(_site_of(pool)).call(Calls.check, pool.registry)
        except CloudError as error:
            raise SpecError(str(error)) from None
        return []

    def inspector(self) -> Inspector:
        return _Inspector(self.sites)

    async def prepare(self, blueprint: Blueprint, cards: list[Card], observer: Observer) -> ScheduledBuild:
        await (build := VertexBuild(self, blueprint, observer)).provide_image()
        return build

    async def images_now(self, blueprint: Blueprint) -> Pin | None:
        with suppress(CloudError):
            if image := blueprint.spec.image:
                return await images.pin_of(blueprint.name, image, self.sites.envoy(_site_of(blueprint.pool)))
        return None

    async def survivors(self, on_problem: Callable[[str], None]) -> list[Survivor]:
        return [self._survivor(record) for record in self.deployments.recall(on_problem)]

    async def keep_only(self, needed: Iterable[Pins]) -> None:
        self.models.keep_only({pins.image.key for pins in needed if pins.image})

    async def holdings(self, on_problem: Callable[[str], None]) -> list[Holding]:
        found: list[Holding] = []
        for site in dict.fromkeys([*map(_site_of, self.pools.values()), *self.sites.used.read(on_problem)]):
            try:
                found += await self.sites.envoy(site).call(Calls.holdings)
            except CloudError as error:
                on_problem(f"Vertex AI can't be asked about {site}. {error}")
        deployments = (record.id for record in self.deployments.known.values() if record.stage != "leaving")
        wanted = {*self.models.known, *deployments}
        return [replace(each, is_wanted=each.home == self.sites.owner and each.id in wanted) for each in found]

    async def discard(self, holding: Holding) -> None:
        def fail(error: CloudError) -> None:
            raise StartFailed(str(error))

        try:
            async with asyncio.timeout(_DISCARD_SECONDS):
                await self.sites.remove(Site(*holding.place.split("/")), holding.sort, holding.id, holding.home, fail)
        except TimeoutError:
            raise StartFailed(f"Vertex AI is still at work on {holding.id}. Try again later.") from None

    def bills(self) -> dict[str, PoolBills]:
        """The catalogue has Compute Engine's prices, and Vertex AI's are others, so only a pool's own counts."""
        prices = {name: pool.price for name, pool in self.pools.items()}
        found: dict[str, list[Bill]] = {name: [] for name in prices}
        for each in self.deployments.known.values():
            since = math.inf if each.stage == "leaving" else each.asked_at  # nothing tells how long it took to go
            own, has_begun = prices.get(each.pool), each.stage != "deploying"
            bill = hosted_bill(each.id, each.hardware.cards, (own, None), since, None, has_begun)
            found.setdefault(each.pool, []).append(bill)
        return {name: PoolBills(tuple(bills), prices.get(name)) for name, bills in found.items()}

    def leave_containers(self) -> None:
        self.deployments.are_left = True
        self.models.keep_only(None)

    async def close(self) -> None:
        await self.models.close()
        await self.deployments.close()
        await self.sites.close()

    def _survivor(self, record: DeploymentRecord) -> Survivor:
        berth = self.deployments.berth(record, None, {})

        async def resume(spec: EndpointSpec, observer: Observer) -> Server:
            return berth.server

        return Survivor(record.workload, record.revision, (), None, resume, berth.give_up, berth)


class _Inspector(Incurious):
    def __init__(self, sites: Sites) -> None:
        self._sites = sites

    async def objections(self, blueprint: Blueprint, task: TaskSpec | None) -> list[Objection]:
        try:
            image, envoy = blueprint.spec.image, self._sites.envoy(_site_of(blueprint.pool))
            if image and not await envoy.call(Calls.digest_of, image):
                return [
                    Objection(
                        Weight.ERROR, ("image",), f"Artifact Registry has no {image}. Check the name, or push it."
                    )
                ]
        except CloudError as error:
            return [Objection(Weight.NOTE, ("image",), f"Its image can't be looked up. {error}")]
        return []
