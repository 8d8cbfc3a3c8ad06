"""One pool for control to talk to, which hands each piece of work to the kind of place that its spec names."""

import asyncio
import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple, cast

from stoker.core.cost.bills import PoolBills
from stoker.core.elsewhere import refusals_of
from stoker.core.gpus.cards import Card
from stoker.core.gpus.shared_cards import Sighting
from stoker.core.machines.holdings import Holding
from stoker.core.machines.sighting import MachineSighting
from stoker.core.models.payload import NOTHING_KNOWN, Payload
from stoker.core.pods.objections import Objection, Weight
from stoker.extras import how_to_install
from stoker.home import Storage
from stoker.pools.clouds.owner import owner_of
from stoker.pools.interface import (
    Blueprint,
    Build,
    Inspector,
    Observer,
    PoolsInUse,
    RecordEvent,
    ScheduledBuild,
    StartFailed,
    Survivor,
)
from stoker.pools.local.pool import LocalPool
from stoker.pools.place import Grounds, Place
from stoker.pools.tasks import Task, Workbench
from stoker.spec.errors import SpecError
from stoker.spec.pins import Pin, Pins
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.pool import PoolSpec
from stoker.spec.task import TaskSpec

if TYPE_CHECKING:
    from stoker.pools.kubernetes.pool import Clusters
    from stoker.pools.machines.place import Machines


class _Sort(NamedTuple):
    maker: str  # it is large, so a server that has no such pool never imports it
    folder: str  # in the home, once it has been used
    title: str = ""
    extra: str = ""
    modules: tuple[str, ...] = ()  # of that extra


_CLUSTERS = _Sort("kubernetes.pool:Clusters", "clusters", "Kubernetes", "kubernetes", ("aiohttp",))
_MACHINES = _Sort("machines.place:Machines", "places/machines")
_SORTS = {
    "kubernetes": _CLUSTERS,
    **dict.fromkeys(("ssh", "aws", "gcp"), _MACHINES),
    "sagemaker": _Sort("platforms.sagemaker.place:SageMaker", "places/sagemaker", "SageMaker", "aws", ("boto3",)),
    "vertex": _Sort(
        "platforms.vertex.place:Vertex", "places/vertex", "Vertex AI", "gcp", ("aiohttp", "googleapiclient")
    ),
    "databricks": _Sort(
        "platforms.databricks.place:Databricks",
        "places/databricks",
        "Databricks",
        "databricks",
        ("aiohttp", "databricks"),
    ),
}


class Everywhere:
    """Implements Pool."""

    def __init__(self, storage: Storage, local: LocalPool) -> None:
        self.local = local
        self.tasks = _Tasks(self)
        self._storage = storage
        self._grounds = Grounds(storage, lambda text, is_warning=False: None, lambda *_: None)
        self._places: dict[_Sort, Place] = {}
        self._newcomers: asyncio.Queue[Place] = asyncio.Queue()
        self._pools: Mapping[str, PoolSpec] = {}
        self._on_sightings: Callable[[Mapping[str, Sighting]], None] = lambda _: None

    @property
    def owner(self) -> str:
        return owner_of(self._storage)

    def machines(self) -> "Machines | None":
        return cast("Machines | None", self._places.get(_MACHINES))

    def place_for(self, pool: PoolSpec) -> Place:
        """Raises StartFailed."""
        return self._place(_SORTS[pool.kind])

    def place_of(self, blueprint: Blueprint) -> LocalPool | Place:
        return self.local if blueprint.pool.kind == "local" else self.place_for(blueprint.pool)

    def places_used_before(self, on_problem: Callable[[str], None]) -> list[Place]:
        found = []
        for sort in dict.fromkeys(_SORTS.values()):
            try:
                found += [self._place(sort)] if (self._storage.root / sort.folder).is_dir() else []
            except StartFailed as failure:
                on_problem(f"can't look for what earlier servers have left on {sort.title}. {failure}")
        return found

    def set_pools(self, pools: Mapping[str, PoolSpec]) -> None:
        self._pools = pools
        for sort, place in self._places.items():
            place.set_pools(self._pools_of(sort))
        for pool in (pool for pool in pools.values() if pool.kind in _SORTS):
            with suppress(StartFailed):  # whatever is to run there says so
                self.place_for(pool)

    async def survey(self, name: str, pool: PoolSpec) -> list[str]:
        try:
            return [] if pool.kind in ("local", "kubernetes") else await self.place_for(pool).survey(name, pool)
        except StartFailed as failure:
            raise SpecError(str(failure)) from None

    async def cards(self) -> list[Card]:
        return await self.local.cards()

    def report_to(
        self,
        event: RecordEvent,
        on_sightings: Callable[[Mapping[str, Sighting]], None],
        on_machine: Callable[[str, MachineSighting], None],
    ) -> None:
        self._grounds, self._on_sightings = Grounds(self._storage, event, on_machine), on_sightings

    async def pin(self, blueprint: Blueprint, key: str, observer: Observer) -> Pin:
        return await self.local.pin(blueprint, key, observer)

    def inspector(self) -> Inspector:
        return _Inspector(self)

    async def prepare(self, blueprint: Blueprint, cards: list[Card], observer: Observer) -> Build | ScheduledBuild:
        _require_possible(blueprint, None)
        return await self.place_of(blueprint).prepare(blueprint, cards, observer)

    async def images_now(self, blueprint: Blueprint) -> Pin | None:
        try:
            return await self.place_of(blueprint).images_now(blueprint)
        except StartFailed:
            return None

    async def survivors(self, on_problem: Callable[[str], None]) -> list[Survivor]:
        places: list[LocalPool | Place] = [self.local, *self.places_used_before(on_problem)]
        found = await asyncio.gather(*(place.survivors(on_problem) for place in places))
        return [survivor for each in found for survivor in each]

    async def keep_only(self, needed: Iterable[Pins]) -> None:
        pins = list(needed)
        await asyncio.gather(*(place.keep_only(pins) for place in self._in_use))

    async def look_after(self, in_use: Callable[[], PoolsInUse]) -> None:
        async with asyncio.TaskGroup() as caretakers:
            while True:
                caretakers.create_task((await self._newcomers.get()).look_after(in_use))

    async def remove_volume(self, pool: PoolSpec, volume: str) -> None:
        if isinstance(pool, KubernetesPoolSpec):
            await cast("Clusters", self.place_for(pool)).remove_volume_in(pool, volume)
        else:
            await self.place_for(pool).remove_volume(volume)

    async def holdings(self, on_problem: Callable[[str], None]) -> list[Holding]:
        self.places_used_before(on_problem)
        found = await asyncio.gather(*(place.holdings(on_problem) for place in self._places.values()))
        return [holding for each in found for holding in each]

    async def discard(self, holding: Holding) -> None:
        await self._place(_SORTS[holding.provider]).discard(holding)

    def bills(self) -> dict[str, PoolBills]:
        """Of all pools but the local ones. A pool that has changed its kind may still have a machine of the old one."""
        found: dict[str, PoolBills] = {}
        for sort, place in self._places.items():
            for name, bills in place.bills().items():
                if before := found.get(name):
                    is_current = name in self._pools_of(sort)
                    bills = replace(bills if is_current else before, bills=before.bills + bills.bills)
                found[name] = bills
        return found

    def idle_pods(self) -> Sequence[str]:
        return self._clusters.models.idle_pods() if _CLUSTERS in self._places else ()

    def vacate(self, pod: str) -> None:
        self._clusters.models.vacate(pod)

    def leave_containers(self) -> None:
        for place in self._in_use:
            place.leave_containers()

    async def close(self) -> None:
        await asyncio.gather(*(place.close() for place in self._in_use))

    @property
    def _in_use(self) -> list[LocalPool | Place]:
        return [self.local, *self._places.values()]

    @property
    def _clusters(self) -> "Clusters":
        return cast("Clusters", self._places[_CLUSTERS])

    def _pools_of(self, sort: _Sort) -> dict[str, PoolSpec]:
        return {name: pool for name, pool in self._pools.items() if _SORTS.get(pool.kind) is sort}

    def _place(self, sort: _Sort) -> Place:
        if sort not in self._places:
            if not all(map(find_spec, sort.modules)):
                raise StartFailed(f"{sort.title} pools need a further package. {how_to_install(sort.extra)}")
            place = self._places[sort] = pkgutil.resolve_name(f"stoker.pools.{sort.maker}")(self._grounds)
            if sort is _CLUSTERS:
                self._clusters.models.on_sightings = self._on_sightings
            place.set_pools(self._pools_of(sort))
            self._newcomers.put_nowait(place)
        return self._places[sort]


def _require_possible(blueprint: Blueprint, task: TaskSpec | None) -> None:
    """It was when it was applied, but its pool may have changed since."""
    for objection in refusals_of(task or blueprint.spec, blueprint.pool):
        if objection.weight is Weight.REFUSAL:
            raise StartFailed(objection.text)


class _Inspector:
    def __init__(self, pools: Everywhere) -> None:
        self._pools = pools
        self._by_kind: dict[str, Inspector] = {}

    async def payload(self, blueprint: Blueprint, cards: list[Card]) -> Payload:
        try:
            inspector = self._for(blueprint)
        except StartFailed:
            return NOTHING_KNOWN
        return await inspector.payload(blueprint, cards)

    async def objections(self, blueprint: Blueprint, task: TaskSpec | None) -> list[Objection]:
        found = refusals_of(task or blueprint.spec, blueprint.pool)
        if any(each.weight is Weight.REFUSAL for each in found):
            return found
        try:
            inspector = self._for(blueprint)
        except StartFailed as failure:
            return [Objection(Weight.REFUSAL, ("pool",), str(failure))]
        return found + await inspector.objections(blueprint, task)

    def _for(self, blueprint: Blueprint) -> Inspector:
        if (kind := blueprint.pool.kind) not in self._by_kind:
            self._by_kind[kind] = self._pools.place_of(blueprint).inspector()
        return self._by_kind[kind]


class _Tasks:
    def __init__(self, pools: Everywhere) -> None:
        self._pools = pools

    async def prepare(self, spec: TaskSpec, blueprint: Blueprint, cards: list[Card], observer: Observer) -> Workbench:
        _require_possible(blueprint, spec)
        place = self._pools.place_of(blueprint)
        prepare = place.tasks.prepare if isinstance(place, LocalPool) else place.prepare_task
        return await prepare(spec, blueprint, cards, observer)

    async def found(self, on_problem: Callable[[str], None]) -> dict[str, Task]:
        places = self._pools.places_used_before(lambda _: None)  # that was said of its survivors
        here = self._pools.local.tasks.found(on_problem)
        found = await asyncio.gather(here, *(place.found_tasks(on_problem) for place in places))
        return {name: task for each in found for name, task in each.items()}

    def take_ports(self, count: int) -> AbstractContextManager[tuple[int, ...]]:
        return self._pools.local.tasks.take_ports(count)
