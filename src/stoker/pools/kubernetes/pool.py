"""The parts that run workloads on clusters, put together."""

import asyncio
from collections.abc import Callable, Iterable, Mapping

from stoker.background import Background
from stoker.core.cost.bills import PoolBills
from stoker.core.gpus.cards import Card
from stoker.pools.interface import Blueprint, Inspector, Observer, PoolsInUse, ScheduledBuild, StartFailed, Survivor
from stoker.pools.kubernetes.api import ClusterError
from stoker.pools.kubernetes.bills import Bills
from stoker.pools.kubernetes.depot.depots import Depots
from stoker.pools.kubernetes.inspecting import ClusterInspector
from stoker.pools.kubernetes.janitor import Janitor
from stoker.pools.kubernetes.models.pool import PodModels
from stoker.pools.kubernetes.servers.pool import PodServers
from stoker.pools.kubernetes.sites import Site, Sites
from stoker.pools.kubernetes.supplies import Supplies
from stoker.pools.kubernetes.tasks.pool import PodTasks
from stoker.pools.kubernetes.volumes import remove_volume
from stoker.pools.place import Grounds, Place
from stoker.pools.tasks import Task, Workbench
from stoker.spec.errors import SpecError
from stoker.spec.pins import Pin, Pins
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.pool import PoolSpec
from stoker.spec.task import TaskSpec


class Clusters(Place):
    def __init__(self, grounds: Grounds) -> None:
        super().__init__(grounds)
        storage = grounds.storage
        self._supplies = supplies = Supplies(storage, Sites(storage), Depots(storage))
        self._servers = PodServers(supplies)
        self.models = PodModels(supplies)
        self.tasks = PodTasks(supplies)
        self._bills = Bills(supplies, self.models.sightings)
        self._janitor: Janitor | None = None
        self._clearing = Background()

    def set_pools(self, pools: Mapping[str, PoolSpec]) -> None:
        clusters = {name: pool for name, pool in pools.items() if isinstance(pool, KubernetesPoolSpec)}
        self._supplies.pools = self._supplies.depots.pools = clusters
        self.models.mind_the_pools()

    def inspector(self) -> Inspector:
        return ClusterInspector(self._supplies)

    async def prepare(self, blueprint: Blueprint, cards: list[Card], observer: Observer) -> ScheduledBuild:
        try:
            if blueprint.spec.is_server:
                return await self._servers.prepare(blueprint, observer)
            return await self.models.prepare(blueprint, cards, observer)
        except (ClusterError, SpecError, OSError) as error:
            raise StartFailed(str(error)) from None

    async def prepare_task(
        self, spec: TaskSpec, blueprint: Blueprint, cards: list[Card], observer: Observer
    ) -> Workbench:
        return await self.tasks.prepare(spec, blueprint, cards, observer)

    async def found_tasks(self, on_problem: Callable[[str], None]) -> dict[str, Task]:
        return await self.tasks.found(on_problem)

    async def images_now(self, blueprint: Blueprint) -> Pin | None:
        return await self._servers.images_now(blueprint)

    async def survivors(self, on_problem: Callable[[str], None]) -> list[Survivor]:
        reached = await self._supplies.sites.used_before(on_problem)

        def on_open(site: Site) -> None:
            if site not in reached:
                self._clearing.start(self._discard_survivors(site, on_problem))

        self._supplies.sites.each_used_before(on_open, lambda _: None)  # that has just been said
        return [each for site in reached for each in await self._survivors_in(site, on_problem)]

    async def keep_only(self, needed: Iterable[Pins]) -> None:
        self.models.keep_only(needed := list(needed))
        await self._supplies.depots.keep_only(needed)

    async def look_after(self, in_use: Callable[[], PoolsInUse]) -> None:
        self._janitor = Janitor(self._supplies, in_use)
        async with asyncio.TaskGroup() as caretakers:
            caretakers.create_task(self._janitor.run())
            caretakers.create_task(self._bills.keep_up())

    def bills(self) -> dict[str, PoolBills]:
        return self._bills.now()

    async def remove_volume_in(self, pool: KubernetesPoolSpec, volume: str) -> None:
        await remove_volume(self._supplies.sites, pool, volume)

    def leave_containers(self) -> None:
        self._supplies.leaves_pods = True

    async def close(self) -> None:
        self._clearing.cancel()
        await asyncio.gather(self._servers.close(), self.models.close(), self.tasks.close())
        if self._janitor:
            await self._janitor.look_for_the_last_time()
        await self._supplies.depots.close()
        await self._supplies.sites.close()

    async def _survivors_in(self, site: Site, on_problem: Callable[[str], None]) -> list[Survivor]:
        return await self._servers.survivors(site, on_problem) + await self.models.survivors(site, on_problem)

    async def _discard_survivors(self, site: Site, on_problem: Callable[[str], None]) -> None:
        """Their endpoints have gone on without them while the cluster could not be reached."""
        for survivor in await self._survivors_in(site, on_problem):
            await survivor.discard()
