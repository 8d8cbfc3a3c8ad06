"""The Place for `kind: sagemaker`."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from stoker.background import Background
from stoker.core.cost.bills import PoolBills
from stoker.core.gpus.cards import Card
from stoker.core.hosted.sagemaker import machine_for
from stoker.core.hosted.sagemaker_steps import limits_tag
from stoker.core.machines.holdings import Holding
from stoker.core.models.payload import Program
from stoker.core.pods.objections import Objection, Weight
from stoker.home import Storage
from stoker.pools.billing import Tally
from stoker.pools.clouds.envoy import Envoy, Envoys
from stoker.pools.clouds.errors import CloudError
from stoker.pools.clouds.owner import owner_of
from stoker.pools.interface import Blueprint, Inspector, Observer, StartFailed
from stoker.pools.place import Grounds, Incurious, Place
from stoker.pools.platforms.sagemaker.calls import Calls, Wish
from stoker.pools.platforms.sagemaker.kernel import kernel_files
from stoker.pools.platforms.sagemaker.records import (
    Kept,
    Site,
    Started,
    instance_name,
    instance_records,
    still_billing,
    task_records,
)
from stoker.pools.platforms.sagemaker.script import script_for
from stoker.pools.platforms.sagemaker.task import InstanceTask
from stoker.pools.tasks import Order, Task, Workbench
from stoker.spec.errors import SpecError
from stoker.spec.notebook import NotebookSpec
from stoker.spec.pins import Pin
from stoker.spec.places.sagemaker import SageMakerPoolSpec
from stoker.spec.pool import PoolSpec
from stoker.spec.task import TaskSpec

_PRICES = (
    "Stoker knows only EC2's prices for its types. SageMaker's are higher, and each disk bills until it is purged."
)


class SageMaker(Place):
    def __init__(self, grounds: Grounds) -> None:
        super().__init__(grounds)
        self._owner = owner_of(grounds.storage)
        self._instances, self._tasks = instance_records(grounds.storage), task_records(grounds.storage)
        self._sites: set[Site] = set()
        self._pools: Mapping[str, PoolSpec] = {}
        self._tally = Tally()
        self._envoys = Envoys[Calls]()
        self._tending = Background()
        self._listed_at: dict[tuple[str, str], Site] = {}

    def set_pools(self, pools: Mapping[str, PoolSpec]) -> None:
        """An instance has somebody's files, so it outlasts its pool until it is purged."""
        self._pools, self._sites = pools, set(map(_site_of, pools.values()))

    async def survey(self, name: str, pool: PoolSpec) -> list[str]:
        assert isinstance(pool, SageMakerPoolSpec)
        try:
            return [*await self._envoy(_site_of(pool)).call(Calls.check, pool.role, pool.machine), _PRICES]
        except CloudError as error:
            raise SpecError(str(error)) from None

    def inspector(self) -> Inspector:
        return _Inspector(self.grounds.storage)

    async def prepare_task(
        self, spec: TaskSpec, blueprint: Blueprint, cards: list[Card], observer: Observer
    ) -> Workbench:
        assert isinstance(spec, NotebookSpec)
        try:
            kernel = await asyncio.to_thread(_kernel_of, spec, blueprint, self.grounds.storage)
        except (SpecError, OSError) as error:
            raise StartFailed(str(error)) from None
        return _Workbench(partial(self._start, spec, blueprint, kernel, observer))

    async def found_tasks(self, on_problem: Callable[[str], None]) -> dict[str, Task]:
        return {each.id: self._tend(each) for each in await asyncio.to_thread(self._tasks.read, on_problem)}

    async def remove_volume(self, volume: str) -> None:
        for kept in await asyncio.to_thread(self._instances.read, self.grounds.event):
            if kept.volume == volume:
                await self._delete(kept.site, kept.name, self._owner)
                await asyncio.to_thread(self._instances.drop, kept.id)

    async def holdings(self, on_problem: Callable[[str], None]) -> list[Holding]:
        problems: list[str] = []
        kept, found = await asyncio.to_thread(self._instances.read, problems.append), {}
        wanted = {(each.site.region, each.name) for each in kept}
        for site in sorted(self._sites | {each.site for each in kept}, key=str):
            try:
                holdings = await self._envoy(site).call(Calls.holdings)
            except CloudError as error:
                on_problem(f"can't list SageMaker's notebook instances in {site.region}. {error}")
                continue
            for each in holdings:  # where a record can't be read, none of ours is surely an orphan
                is_wanted = each.home == self._owner and bool((each.place, each.id) in wanted or problems)
                found[each.place, each.id] = replace(each, is_wanted=is_wanted)
                self._listed_at[each.place, each.id] = site
        for problem in problems:
            on_problem(problem)
        return list(found.values())

    async def discard(self, holding: Holding) -> None:
        await self._delete(self._listed_at[holding.place, holding.id], holding.id, holding.home)

    def bills(self) -> dict[str, PoolBills]:
        return self._tally.bills(self._pools)

    async def close(self) -> None:
        """Its instances go on, and stop themselves."""
        await self._tending.close()
        for line in await asyncio.to_thread(still_billing, self.grounds.storage):
            self.grounds.event(line)
        await self._envoys.close()

    async def _start(
        self, spec: NotebookSpec, blueprint: Blueprint, kernel: dict[str, bytes], observer: Observer, order: Order
    ) -> Task:
        pool, (volume,) = blueprint.pool, [folder.volume for folder in order.folders.values() if folder.volume]
        assert isinstance(pool, SageMakerPoolSpec)
        site, name = _site_of(pool), instance_name(self._owner, volume)
        ends_at = None if order.timeout is None else time.time() + order.timeout
        try:
            script = await asyncio.to_thread(script_for, spec, kernel, order.idle_limit, ends_at)
            machine, disk_gib = machine_for(spec, pool) or "", -(-pool.disk >> 30)
            limits = limits_tag(order.idle_limit, ends_at)
            wish = Wish(name, spec.pool, blueprint.name, machine, pool.role, disk_gib, script, limits)
            record = Started(order.id, site, wish, tuple(str(log.folder) for log in order.logs), ends_at)
            kept = Kept(site, name, volume)
            await asyncio.to_thread(self._instances.write, kept.id, kept)
            await asyncio.to_thread(self._tasks.write, record.id, record)
        except SpecError as error:
            raise StartFailed(str(error)) from None
        except OSError as error:
            raise StartFailed(f"Its start can't be recorded: {error}. Check the server's disk.") from None
        return self._tend(record, observer)

    def _tend(self, record: Started, observer: Observer | None = None) -> Task:
        event = observer.event if observer else lambda text: self.grounds.event(f"{record.wish.workload} {text}")
        task = InstanceTask(record, self._envoy(record.site), self._tasks, event)
        self._tally.add(task)
        self._tending.start(task.tend())
        return task

    async def _delete(self, site: Site, name: str, home: str) -> None:
        try:
            await self._envoy(site).call(Calls.delete, name, home)
        except CloudError as error:
            raise StartFailed(str(error)) from None

    def _envoy(self, site: Site) -> Envoy[Calls]:
        return self._envoys.of("stoker.pools.platforms.sagemaker.sdk:Sdk", site.region, site.profile, self._owner)


@dataclass(frozen=True)
class _Workbench:
    begin: Callable[[Order], Awaitable[Task]]
    environment: str | None = None
    images: Pin | None = None
    programs: tuple[Program, ...] = ()

    async def start(self, order: Order) -> Task:
        return await self.begin(order)

    def release(self) -> None:
        pass


class _Inspector(Incurious):
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    async def objections(self, blueprint: Blueprint, task: TaskSpec | None) -> list[Objection]:
        assert isinstance(task, NotebookSpec)
        if (code := blueprint.pins.code) and not (self._storage.trees / code.key).is_dir():
            return []  # a dry run uploads nothing
        try:
            kernel = await asyncio.to_thread(_kernel_of, task, blueprint, self._storage)
            await asyncio.to_thread(script_for, task, kernel, task.usual_sleep_after, time.time())
        except (SpecError, OSError) as error:
            key = next((key for key in ("requirements", "conda", "setup", "env") if getattr(task, key)), "pool")
            return [Objection(Weight.REFUSAL, (key,), str(error))]
        return []


def _site_of(pool: PoolSpec) -> Site:
    assert isinstance(pool, SageMakerPoolSpec)
    return Site(pool.region, pool.profile)


def _kernel_of(spec: NotebookSpec, blueprint: Blueprint, storage: Storage) -> dict[str, bytes]:
    if code := blueprint.pins.code:
        return kernel_files(blueprint.name, spec, storage.trees / code.key, None)
    return kernel_files(blueprint.name, spec, blueprint.folder, (storage.root,) if blueprint.folder else None)
