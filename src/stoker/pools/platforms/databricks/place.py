"""The Place for pools of kind databricks."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from stoker.background import wait_at_most
from stoker.core.cost.bills import PoolBills
from stoker.core.gpus.cards import Card
from stoker.core.machines.holdings import Holding
from stoker.files import remove_folder
from stoker.pools.clouds.errors import CloudError
from stoker.pools.interface import Blueprint, Inspector, Observer, ScheduledBuild, StartFailed, Survivor
from stoker.pools.place import Grounds, Place
from stoker.pools.platforms.databricks.api import Access, Workspace
from stoker.pools.platforms.databricks.benches import JobBench, NotebookBench
from stoker.pools.platforms.databricks.inspecting import WorkspaceInspector, survey
from stoker.pools.platforms.databricks.notebooks import NotebookTask, purge
from stoker.pools.platforms.databricks.records import still_billing
from stoker.pools.platforms.databricks.runs import RunTask, clear_up
from stoker.pools.platforms.databricks.serving import Serving, ServingBuild
from stoker.pools.platforms.databricks.sites import Pace, Sites
from stoker.pools.tasks import Task, Workbench
from stoker.spec.notebook import NotebookSpec
from stoker.spec.places.databricks import DatabricksPoolSpec
from stoker.spec.pool import PoolSpec
from stoker.spec.task import TaskSpec

_TIDYING_SECONDS = 120
_PURGE_SECONDS = 60


class Databricks(Place):
    def __init__(self, grounds: Grounds) -> None:
        super().__init__(grounds)
        self._sites = Sites(grounds)
        self._serving = Serving(self._sites)
        self._pools: Mapping[str, PoolSpec] = {}
        self._tidying: asyncio.Task[None] | None = None
        self._has_news = asyncio.Event()
        self._purging = asyncio.Lock()
        remove_folder(self._sites.scratch)

    def set_pools(self, pools: Mapping[str, PoolSpec]) -> None:
        self._pools = dict(pools)
        self._has_news.set()
        self._tidying = self._tidying or self._sites.background.start(self._keep_tidy())

    async def survey(self, name: str, pool: PoolSpec) -> list[str]:
        assert isinstance(pool, DatabricksPoolSpec)
        return await survey(self._sites, pool)

    def inspector(self) -> Inspector:
        return WorkspaceInspector(self._sites)

    async def prepare(self, blueprint: Blueprint, cards: list[Card], observer: Observer) -> ScheduledBuild:
        if not blueprint.spec.serving_endpoint:
            raise StartFailed("A pool of kind databricks runs only a `serving_endpoint`.")
        return ServingBuild(self._serving, blueprint, observer)

    async def prepare_task(
        self, spec: TaskSpec, blueprint: Blueprint, cards: list[Card], observer: Observer
    ) -> Workbench:
        bench = (NotebookBench if isinstance(spec, NotebookSpec) else JobBench)(self._sites, spec, blueprint)
        await bench.prepare(observer)
        return bench

    async def survivors(self, on_problem: Callable[[str], None]) -> list[Survivor]:
        return self._serving.survivors()

    async def found_tasks(self, on_problem: Callable[[str], None]) -> dict[str, Task]:
        sites, found = self._sites, dict[str, Task]()
        for key, record in sites.tasks.by_key.items():
            if record.job and not record.is_removed:
                found[key] = RunTask(sites, record)
            elif record.name in sites.clusters.by_key:
                found[key] = NotebookTask(sites, record)
        return found

    async def remove_volume(self, volume: str) -> None:
        pace = Pace()
        try:
            async with self._purging, asyncio.timeout(_PURGE_SECONDS):
                for own in [each for each in self._sites.clusters.by_key.values() if each.volume == volume]:
                    while not await purge(self._sites, own):
                        await pace.pause(5)
        except TimeoutError:
            raise StartFailed("Databricks has not yet said that its cluster is deleted. Try again.") from None
        except (CloudError, OSError) as error:
            raise StartFailed(str(error)) from None

    async def holdings(self, on_problem: Callable[[str], None]) -> list[Holding]:
        sites, found = self._sites, list[Holding]()
        for access, volumes in self._workspaces().items():
            wanted = self._wanted_names()  # also as it was before, or one that ends meanwhile would be an orphan
            try:
                listed = await sites.envoy(access).call(Workspace.holdings, sorted(volumes))
            except CloudError as error:
                on_problem(f"{access} could not be listed. {error}")
                continue
            wanted |= self._wanted_names()
            found += (
                replace(each, workload=each.workload or wanted[name], is_wanted=True)
                if name in wanted and not self._is_a_copy(each, name)
                else each
                for each, name in listed
            )
        for record in sites.serving.by_key.values():
            if record.is_ours_to_stop:
                what = ("databricks", "serving endpoint", record.name, str(record.access), "started", sites.owner)
                found.append(Holding(*what, workload=next((name for name, _ in record.replicas), ""), is_wanted=True))
        return list({(each.sort, each.id, each.home): each for each in found}.values())  # two ways to one workspace

    async def discard(self, holding: Holding) -> None:
        access = next(each for each in self._workspaces() if str(each) == holding.place)
        try:
            await self._sites.envoy(access).call(Workspace.discard, holding)
        except CloudError as error:
            raise StartFailed(str(error)) from None

    def bills(self) -> dict[str, PoolBills]:
        found = self._sites.tally.bills(self._pools)
        for pool, bill in self._serving.bills():
            if pool in found:
                found[pool] = replace(found[pool], bills=(*found[pool].bills, bill))
        return found

    def leave_containers(self) -> None:
        self._serving.is_leaving_them_on = True

    async def close(self) -> None:
        await self._serving.close()
        await self._sites.close()
        for line in await asyncio.to_thread(still_billing, self.grounds.storage):
            self.grounds.event(line)

    def _workspaces(self) -> dict[Access, set[str]]:
        """With their volumes."""
        found = {record.access: set(record.volumes) for record in self._sites.used.by_key.values()}
        for pool in self._pools.values():
            assert isinstance(pool, DatabricksPoolSpec)
            found.setdefault(Access.of(pool), set()).update([pool.volume] if pool.volume else [])
        return found

    def _wanted_names(self) -> dict[str, str]:
        """With their workloads."""
        notebooks = {key: own.volume.rpartition("/")[2] for key, own in self._sites.clusters.by_key.items()}
        return notebooks | {record.name: record.workload for record in self._sites.tasks.by_key.values()}

    def _is_a_copy(self, holding: Holding, name: str) -> bool:
        """A clone of a notebook's cluster has its tags."""
        own = self._sites.clusters.by_key.get(name) if holding.sort == "cluster" else None
        return bool(own and own.cluster_id and own.cluster_id != holding.id)

    async def _keep_tidy(self) -> None:
        """Clears what could not be cleared at the time, and the clusters of pools that have gone."""
        sites = self._sites
        while True:
            self._has_news.clear()
            for record in [each for each in sites.tasks.by_key.values() if each.is_removed]:
                await clear_up(sites, record)
            async with self._purging:
                for own in list(sites.clusters.by_key.values()):
                    is_in_use = any(each.name == own.key for each in sites.tasks.by_key.values())
                    if not is_in_use and own.pool not in self._pools:
                        with suppress(CloudError, OSError):
                            await purge(sites, own)
            await wait_at_most(_TIDYING_SECONDS, self._has_news)
