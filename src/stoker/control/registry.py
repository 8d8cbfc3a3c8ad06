"""All that has been applied. A change is stored first, and only then made."""

import asyncio
import itertools
import math
import time
from collections.abc import Callable, Collection, Coroutine, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from stoker.background import Background
from stoker.control.definition import Definition
from stoker.control.endpoints import refusals
from stoker.control.endpoints.adoption import adopt
from stoker.control.endpoints.endpoint import Endpoint
from stoker.control.endpoints.version import Version
from stoker.control.errors import Conflict, NotFound
from stoker.control.services import Services
from stoker.core.gpus.footprint import Need
from stoker.core.gpus.layout import Layout
from stoker.core.room.admission import Demand, admit
from stoker.core.room.guarantees import Homes
from stoker.gateway.paths import Routes
from stoker.pools.interface import PoolsInUse
from stoker.spec.errors import SpecError, did_you_mean
from stoker.spec.kinds import DefinedSpec, instead_for, with_article
from stoker.spec.project import ServerSpec, parse_definition, parse_endpoint, parse_pool, parse_server_key
from stoker.store import tables
from stoker.store.records import LIVE, Changes, PoolRecord, RevisionRecord, ServerKeyRecord, WorkloadRecord
from stoker.store.schema import StoreError

if TYPE_CHECKING:
    from stoker.control.runs.run import Run

_MOST_LEFT_AWAKE = 20  # after a larger apply, each model sleeps as soon as it has proved itself
_REHOME_SECONDS = 0.2  # so that many changes share one search


@dataclass
class Update:
    workloads: list[WorkloadRecord] = field(default_factory=list)
    versions: list[Version] = field(default_factory=list)
    forced: set[str] = field(default_factory=set)  # these get new processes even if nothing about them differs
    pools: list[PoolRecord] = field(default_factory=list)
    removed_workloads: list[str] = field(default_factory=list)
    removed_pools: list[str] = field(default_factory=list)
    homes: Homes | None = None
    definitions: list[Definition[DefinedSpec]] = field(default_factory=list)  # one may keep its revision
    rebudgeted_pools: list[PoolRecord] = field(default_factory=list)  # nothing else about them changes
    server_keys: dict[str, ServerKeyRecord | None] = field(default_factory=dict)  # None removes one


class Registry:
    def __init__(self, services: Services, routes: Routes) -> None:
        self.services = services
        self.endpoints: dict[str, Endpoint] = {}
        self.definitions: dict[str, Definition[DefinedSpec]] = {}
        self.on_defined: list[Callable[[str], None]] = []  # once one is added, changed, started, stopped or removed
        self.leaving: set[Endpoint] = set()
        self.pools: dict[str, PoolRecord] = {}
        self.server_keys: dict[str, ServerKeyRecord] = {}
        self.server_specs: dict[str, ServerSpec] = {}  # those, as read
        # Once they and the pools are loaded, and after either has changed. No workload starts before these return.
        self.on_settings: list[Callable[[], None]] = []
        self.lock = asyncio.Lock()  # held from looking at the state until the change is made
        self.on_removed: Callable[[], None] = lambda: None
        self.on_pools_changed: Callable[[], None] = lambda: None
        self.unfinished_runs: Callable[[], Iterable[Run]] = list
        self._routes = routes
        self._rehoming: asyncio.TimerHandle | None = None
        self._background = Background()

    @property
    def homes(self) -> Homes:
        """Where replicas are now, or else where they are expected."""
        found = {name: endpoint.places() or endpoint.homes for name, endpoint in self.endpoints.items()}
        return {name: homes for name, homes in found.items() if homes}

    def pools_in_use(self) -> PoolsInUse:
        fleets = (fleet for each in self.endpoints.values() for fleet in (each.rollout.main, each.rollout.newest))
        defined = {task.pool for each in self.definitions.values() for task in each.spec.tasks().values()}
        running = frozenset(task.pool for run in self.unfinished_runs() for task in run.tasks)
        return PoolsInUse(frozenset(fleet.version.spec.pool for fleet in fleets) | defined, running)

    def records(self) -> list[WorkloadRecord]:
        return [each.record for each in self.endpoints.values()] + [each.record for each in self.definitions.values()]

    def record_of(self, name: str) -> WorkloadRecord | None:
        found = self.endpoints.get(name) or self.definitions.get(name)
        return found.record if found else None

    def require(self, name: str) -> WorkloadRecord:
        if (record := self.record_of(name)) is None:
            hint = did_you_mean(name, [*self.endpoints, *self.definitions])
            raise NotFound(f"There is no workload {name[:100]!r}.{hint} `stoker ls` lists them.")
        return record

    def find(self, name: str) -> Endpoint:
        if (kind := self.require(name).kind) != "endpoint":
            raise Conflict(f"{name} is {with_article(kind)}, and this is only for endpoints. {instead_for(kind, name)}")
        return self.endpoints[name]

    def demands(self, layout: Layout, left_out: Collection[str] = ()) -> list[Demand]:
        """Of the endpoints that use cards."""
        found = []
        for name, endpoint in self.endpoints.items():
            with suppress(SpecError):  # it fails by itself, and holds nothing
                if name not in left_out and (
                    made := self.demand(endpoint.record, endpoint.rollout.newest.version, layout)
                ):
                    found.append(made)
        return found

    def demand(self, workload: WorkloadRecord, version: Version, layout: Layout) -> Demand | None:
        """None on the CPU. A canary counts as the larger of the two revisions. Raises SpecError if it can't run."""
        needs = list(filter(None, [version.stake(layout), self.need_beside(version, layout)]))
        largest = max(needs, key=lambda need: (need.memory or math.inf, need.count), default=None)
        return Demand(workload.name, workload.owner, version.spec, largest) if largest else None

    def need_beside(self, version: Version, layout: Layout) -> Need | None:
        """That of the revision which goes on serving if this one is a canary."""
        endpoint = self.endpoints.get(version.record.workload)
        if version.record.canary_percent and endpoint and endpoint.rollout.serving:
            with suppress(SpecError):
                return endpoint.rollout.serving.version.need(layout)
        return None

    async def load(self) -> None:
        store, room = self.services.store, self.services.room
        self._set_pools({record.name: record for record in await store.run(tables.pools)})
        self._set_server_keys(await store.run(tables.server_keys))
        self._tell_of_settings()
        await room.read_cards()
        workloads = {record.name: record for record in await store.run(tables.workloads)}
        revisions = sorted(await store.run(tables.revisions), key=lambda record: (record.workload, record.number))
        for name, group in itertools.groupby(revisions, lambda record: record.workload):
            workload, records = workloads[name], list(group)
            if workload.kind != "endpoint":
                spec = parse_definition(workload.kind, records[-1].document)
                self.definitions[name] = Definition(workload, records[-1], spec)
                continue
            endpoint = self._add(workload)
            for record in (record for record in records if record.status in LIVE or record is records[-1]):
                endpoint.rollout.restore(Version(record, parse_endpoint(record.document)))
        await adopt(self.services, self.endpoints, revisions)
        self._rehome()
        for endpoint in self.endpoints.values():
            endpoint.rollout.carry_on()
            endpoint.reconcile()

    async def commit(self, update: Update) -> None:
        """Call this with the lock held. It goes through even if the caller goes away."""
        await asyncio.shield(self._background.start(self._commit(update)))

    def note_learnt(self, revision: RevisionRecord) -> None:
        """A definition's revision, with the environment, the images or the payload that starting it has shown."""
        definition = self.definitions.get(revision.workload)
        if definition and definition.revision.created_at == revision.created_at:
            self.definitions[revision.workload] = replace(definition, revision=revision)
            self.services.keep_revision(revision)

    async def close(self, drained: Coroutine[Any, Any, None]) -> None:
        everything = [*self.endpoints.values(), *self.leaving]
        for endpoint in everything:
            endpoint.end(refusals.when_stopping())
        await drained
        for endpoint in everything:
            endpoint.abort()

    async def _commit(self, update: Update) -> None:
        revisions = [version.record for version in update.versions]
        await self.services.store.run(tables.commit, changes := self._changes(update))
        pools = self.pools | {record.name: record for record in changes.pools}
        self._set_pools({name: record for name, record in pools.items() if name not in update.removed_pools})
        if changes.server_keys is not None:
            self._set_server_keys(changes.server_keys)
        if changes.pools or changes.removed_pools or update.server_keys:
            self._tell_of_settings()
        undefined = [name for name in update.removed_workloads if self.definitions.pop(name, None)]
        for name in update.removed_workloads:
            if name in self.endpoints:
                self._remove(self.endpoints.pop(name))
        for record in update.workloads:
            (self.endpoints.get(record.name) or self._add(record)).record = record
        for version in update.versions:
            name = version.record.workload
            self.endpoints[name].rollout.adopt(version, name in update.forced, len(revisions) <= _MOST_LEFT_AWAKE)
        if update.homes is not None:
            self._set_homes(update.homes)
        for name in {record.name for record in update.workloads} | {record.workload for record in revisions}:
            self.endpoints[name].reconcile()
        for definition in update.definitions:
            dues = [each.record.last_due for each in (definition, self.definitions.get(definition.name)) if each]
            self.definitions[definition.name] = definition.seen_to(max(filter(None, dues), default=None))
        for name, tell in itertools.product([*undefined, *(each.name for each in update.definitions)], self.on_defined):
            tell(name)
        if undefined:
            self.on_removed()

    def _changes(self, update: Update) -> Changes:
        revisions = [version.record for version in update.versions]
        workloads = [*update.workloads, *(definition.record for definition in update.definitions)]
        pools = [*update.pools, *update.rebudgeted_pools]
        changes = Changes(workloads, revisions, pools, update.removed_workloads, update.removed_pools)
        if update.server_keys:
            changes.server_keys = {key: each for key, each in (self.server_keys | update.server_keys).items() if each}
        for definition in update.definitions:
            earlier = self.definitions.get(definition.name)
            if earlier is None or earlier.revision.number != definition.revision.number:
                changes.revisions.append(definition.revision)
                changes.superseded += [replace(earlier.revision, status="replaced")] if earlier else []
        return changes

    def _add(self, record: WorkloadRecord) -> Endpoint:
        endpoint = self.endpoints[record.name] = Endpoint(record, self.services, self._on_expired, self._rehome_soon)
        self._routes.add(endpoint.route)
        return endpoint

    def _remove(self, endpoint: Endpoint) -> None:
        async def see_off() -> None:
            await endpoint.ended.wait()
            self.leaving.discard(endpoint)
            self.on_removed()
            if endpoint.name not in self.endpoints:
                self.services.journal.remove_lines(endpoint.name)

        self._routes.remove(endpoint.name)
        self.leaving.add(endpoint)
        endpoint.end(refusals.when_removed(endpoint.name))
        self._background.start(see_off())

    def _on_expired(self, endpoint: Endpoint) -> None:
        async def expire() -> None:
            async with self.lock:  # an apply may have renewed it meanwhile
                if self.endpoints.get(endpoint.name) is endpoint and endpoint.expires_at == expires_at:
                    with suppress(StoreError):  # it asks again at its next look
                        await self.commit(Update(removed_workloads=[endpoint.name]))
                        self.services.journal.event(endpoint.name, "expired, and was removed")

        expires_at = endpoint.expires_at
        self._background.start(expire())

    def _set_pools(self, pools: Mapping[str, PoolRecord]) -> None:
        room, before, self.pools = self.services.room, self.pools, dict(pools)
        room.layout = replace(room.layout, declared={name: parse_pool(pools[name].document) for name in pools})
        self.services.pool.set_pools(room.layout.declared)
        if pools != before:
            self.on_pools_changed()
        room.reconsider()

    def _set_server_keys(self, records: dict[str, ServerKeyRecord]) -> None:
        self.server_keys = records
        self.server_specs = {key: parse_server_key(key, record.document) for key, record in records.items()}

    def _tell_of_settings(self) -> None:
        for tell in self.on_settings:
            tell()

    def _rehome_soon(self) -> None:
        self._rehoming = self._rehoming or asyncio.get_running_loop().call_later(_REHOME_SECONDS, self._rehome)

    def _rehome(self) -> None:
        room, self._rehoming = self.services.room, None
        cards = room.as_reserved(room.layout.cards())
        self._set_homes(admit(self.demands(room.layout), (), cards, self.homes, time.time())[0])

    def _set_homes(self, homes: Homes) -> None:
        for name, endpoint in self.endpoints.items():
            if endpoint.homes != homes.get(name, ()):
                endpoint.homes = homes.get(name, ())
                endpoint.poke()
