"""Keeps snapshots, downloads and environments within the disk budget."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from stoker import views
from stoker.control.keeping import Holding, held_by, held_by_tasks, kept
from stoker.core.pruning import Entry, Use, over_budget
from stoker.files import remove_folder
from stoker.home import Storage
from stoker.snapshots.archive import Readable, unpack
from stoker.spec.errors import SpecError
from stoker.spec.pins import Pin
from stoker.spec.units import format_size
from stoker.store import folders, tables
from stoker.store.records import LIVE, RevisionRecord
from stoker.store.runs import RunRecord
from stoker.store.schema import StoreError

if TYPE_CHECKING:
    from stoker.control.control import Control

_KINDS = {"tree": "snapshot", "download": "download"}
_SETTLE_SECONDS = 1
_IMAGES_KEPT = 2  # for rollbacks
MOST_UPLOADS = 16  # at once. Each holds a thread for as long as its sender takes
_FIX = "Free some with `stoker disk --prune` or `stoker rm`, or start the server with a larger --disk-budget."


class Disk:
    def __init__(self, control: "Control", storage: Storage, budget: int) -> None:
        self._control = control
        self._registry = control.registry
        self._storage = storage
        self._budget = budget
        self._roots = {"snapshot": storage.trees, "download": storage.downloads, "environment": storage.envs}
        self._sizes: dict[tuple[str, str], int] = {}  # of the kinds that never change
        self._uploading = asyncio.Semaphore(MOST_UPLOADS)
        self._uploaded: dict[str, float] = {}
        self._used_by_runs: set[str] = set()
        self._is_untidy = asyncio.Event()
        self._registry.on_removed = self.tidy_soon

    def missing_trees(self, keys: Iterable[str]) -> list[str]:
        return sorted(key for key in keys if not (self._storage.trees / key).is_dir())

    async def receive_tree(self, key: str, size: int, archive: Readable) -> None:
        unpacking = (unpack, archive, self._storage.trees, key, size)
        async with self._uploading:
            await self.add_tree(Pin("tree", key, size), lambda: asyncio.to_thread(*unpacking), "the upload")

    async def add_tree(self, pin: Pin, write: Callable[[], Awaitable[object]], what: str) -> None:
        async with self._registry.lock:
            await self.require_room([pin])
        try:
            await write()
        except OSError as error:
            raise StoreError(f"The server could not store {what}: {error.strerror}. {_FIX}") from None
        self._uploaded[pin.key] = time.time()
        self.tidy_soon()

    async def require_room(self, pins: Iterable[Pin]) -> None:
        wanted = {(_KINDS[pin.kind], pin.key): pin.size for pin in pins if pin.kind in _KINDS}
        if all((self._roots[kind] / key).is_dir() for kind, key in wanted):
            return
        held = {(entry.kind, entry.key): entry.size for entry in await self._entries() if entry.use == "in use"}
        if sum((held | wanted).values()) > self._budget:
            raise SpecError(
                f"This needs {format_size(sum(wanted.values()))} of disk beside {format_size(sum(held.values()))} "
                f"in use, and the budget is {format_size(self._budget)}. {_FIX}"
            )

    async def report(self, prune: bool = False) -> views.Disk:
        async with self._registry.lock:
            entries = await self._entries()
            leaving = [entry for entry in entries if prune and entry.use == "unused"]
            await self._remove(leaving)
        left = [views.DiskEntry(e.kind, e.key, e.size, e.use, list(e.workloads)) for e in entries if e not in leaving]
        used, freed = sum(e.size_bytes for e in left), sum(e.size for e in leaving)
        return views.Disk(used, self._budget, freed, [*left, *await kept(self._control)])

    def tidy_soon(self) -> None:
        self._is_untidy.set()

    def after_run(self, record: RunRecord) -> None:
        """Most runs add nothing, and measuring after each of them would slow a long queue."""
        if (used := {*record.environments, *(pin.key for pin in record.pins.all())}) - self._used_by_runs:
            self._used_by_runs |= used
            self.tidy_soon()

    async def keep_to_budget(self) -> None:
        while True:
            await asyncio.sleep(_SETTLE_SECONDS)
            if self._is_changing():  # what a rollout adds and frees is known only when it is over
                continue
            self._is_untidy.clear()
            try:
                await self._tidy()
            except (OSError, StoreError) as error:
                self._registry.services.journal.event(
                    None, f"could not keep to the disk budget: {error}", is_warning=True
                )
            await self._is_untidy.wait()

    async def _tidy(self) -> None:
        async with self._registry.lock:
            if leaving := over_budget(await self._entries(), self._budget, time.time()):
                await self._remove(leaving)
                freed = format_size(sum(entry.size for entry in leaving))
                self._registry.services.journal.event(None, f"removed {freed} to keep to the disk budget")
        await self._release_images()

    async def _release_images(self) -> None:
        """They are the engine's, and outside the budget. Those of older revisions can be pulled or built again."""
        services, earlier = self._registry.services, Counter[str]()
        needed = []
        for record in reversed(await self._endpoints_revisions()):
            earlier[record.workload] += record.status == "replaced"
            if record.status in LIVE or (record.status == "replaced" and earlier[record.workload] <= _IMAGES_KEPT):
                needed.append(record.pins)
        await services.pool.keep_only([*needed, *(each.pins for each in await held_by_tasks(self._control))])

    async def _endpoints_revisions(self) -> list[RevisionRecord]:
        """The others can't be rolled back to."""
        stored = await self._registry.services.store.run(tables.revisions)
        return [record for record in stored if record.workload not in self._registry.definitions]

    def _is_changing(self) -> bool:
        return any(endpoint.rollout.is_under_way for endpoint in self._registry.endpoints.values())

    async def _entries(self) -> list[Entry]:
        stored = await self._endpoints_revisions()
        found = await asyncio.to_thread(lambda: list(self._measure()))
        of_tasks = await held_by_tasks(self._control)
        endpoints = [*self._registry.endpoints.values(), *self._registry.leaving]
        fleets = [fleet for endpoint in endpoints for fleet in endpoint.rollout.fleets()]
        live = _needed_by([*of_tasks, *(held_by(fleet.version.record) for fleet in fleets)])
        earlier = _needed_by(held_by(record) for record in stored if record.status in ("replaced", *LIVE))
        is_building = bool(self._registry.services.preparing) or any(fleet.is_preparing for fleet in fleets)
        entries = []
        for kind, key, size, made_at in found:
            users = live.get((kind, key)) or earlier.get((kind, key)) or []
            is_in_use = (kind, key) in live or (is_building and kind in ("environment", "cache"))
            use: Use = "in use" if is_in_use else "rollback" if users else "unused"
            if users:
                self._uploaded.pop(key, None)
            needed_at = max((user.since for user in users), default=made_at)
            names = tuple(sorted({user.name for user in users}))
            entries.append(Entry(kind, key, size, use, needed_at, names, self._uploaded.get(key)))
        return entries

    def _measure(self) -> Iterator[tuple[str, str, int, float]]:
        for kind, root in self._roots.items():
            for folder in folders.entries(root):
                if kind == "environment" or (kind, folder.name) not in self._sizes:
                    self._sizes[kind, folder.name] = folders.size(folder)
                with suppress(FileNotFoundError):  # a build that fails removes its own
                    yield kind, folder.name, self._sizes[kind, folder.name], folder.stat().st_mtime
        if self._storage.packages.is_dir():
            yield "cache", self._storage.packages.name, folders.size(self._storage.packages), 0

    async def _remove(self, entries: list[Entry]) -> None:
        roots = {**self._roots, "cache": self._storage.packages.parent}
        for hidden in [folders.hide(roots[entry.kind] / entry.key) for entry in entries]:
            await asyncio.to_thread(remove_folder, hidden)


def _needed_by(holdings: Iterable[Holding]) -> dict[tuple[str, str], list[Holding]]:
    needed: dict[tuple[str, str], list[Holding]] = {}
    for holding in holdings:
        places = [(_KINDS.get(pin.kind, pin.kind), pin.key) for pin in holding.pins.all()]
        for place in [*places, *(("environment", key) for key in holding.environments)]:
            needed.setdefault(place, []).append(holding)
    return needed
