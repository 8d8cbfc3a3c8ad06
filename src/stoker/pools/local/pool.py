"""Runs replicas as processes of this machine."""

import asyncio
import socket
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

from stoker.core.placement import NoRoom, Placement, place
from stoker.host.cards import BrokenDriver, find_cards
from stoker.host.environment import default_threads
from stoker.host.process import Worker
from stoker.host.sources import Source, Sources
from stoker.host.workers import CannotStart, Origin, StartReplica, Workers
from stoker.pools.interface import Observer, ReplicaFacts, StartFailed
from stoker.spec.endpoint import EndpointSpec, KernelChoice, Wake
from stoker.spec.errors import SpecError
from stoker.worker.messages import BeReplica, Kernel, OnnxModel, SklearnModel


class LocalPool:
    def __init__(self, store: Path) -> None:
        self._store = store
        self._workers = Workers()

    async def prepare(self, spec: EndpointSpec, observer: Observer) -> "LocalRevision":
        if not spec.gpu.is_auto:
            await _place(spec)  # no download for a model that has nowhere to run
        try:
            source = await Sources(spec, self._store, observer.progress).resolve()
        except (SpecError, OSError) as error:
            raise StartFailed(str(error)) from None
        if isinstance(source.model, SklearnModel) and (spec.gpu.count or spec.gpu.memory):
            raise StartFailed("scikit-learn can't use a GPU. Leave --gpu out.")
        return LocalRevision(spec, source, self._workers, observer)

    async def close(self) -> None:
        await self._workers.close()


class LocalRevision:
    def __init__(self, spec: EndpointSpec, source: Source, workers: Workers, observer: Observer) -> None:
        self._id = uuid.uuid4().hex
        self._spec = spec
        self._source = source
        self._workers = workers
        self._observer = observer
        self._threads = spec.threads or default_threads()
        self._has_started = False
        self._kernel: Kernel | None = "stock" if spec.kernel is KernelChoice.STOCK else None

    async def start(self) -> "LocalReplica":
        spec, model = self._spec, self._source.model
        cpu_only = isinstance(model, SklearnModel)
        placement = Placement(note="scikit-learn can't use a GPU") if cpu_only else await _place(spec)
        order = BeReplica(
            source=model,
            cards=placement.cards,
            env=spec.env,
            threads=self._threads,
            card_required=not spec.gpu.is_auto,
            kernel=self._kernel,
            is_first=not self._has_started,
        )
        message = StartReplica(self._id, order, str(spec.folder), self._source.imports, self._nearest_origin())
        try:
            started = await self._workers.start(message, self._observer.output, self._observer.event)
        except CannotStart as error:
            raise StartFailed(str(error), error.traceback) from None
        except OSError as error:
            raise StartFailed(f"A worker process could not be started in {spec.folder}: {error}") from None
        ready = started.ready
        self._kernel, self._has_started = ready.kernel, True  # the kernel trial is run once, not on every wake
        facts = ReplicaFacts(
            cards=placement.cards,
            device=ready.device,
            note=placement.note or ready.note,
            kernel=ready.kernel,
            batch=ready.batch,
            sample=ready.sample,
            origin=started.origin,
            phases=started.phases,
        )
        return LocalReplica(facts, started.worker)

    def pids(self) -> dict[str, int | None]:
        return self._workers.pids(self._id)

    def _nearest_origin(self) -> Origin:
        # Elsewhere, system libraries do not survive a fork without an exec.
        if self._spec.wake is Wake.SPAWN or sys.platform != "linux":
            return Origin.SPAWN
        return Origin.BASE if isinstance(self._source.model, OnnxModel) else Origin.TEMPLATE


@dataclass(frozen=True)
class LocalReplica:
    facts: ReplicaFacts
    worker: Worker

    @property
    def requests(self) -> socket.socket:
        return self.worker.requests

    async def stop(self) -> str:
        self.worker.kill()
        return await asyncio.shield(self.worker.ended)


async def _place(spec: EndpointSpec) -> Placement:
    try:
        cards = [] if spec.gpu.count == 0 else await asyncio.to_thread(find_cards)
    except BrokenDriver as error:
        raise StartFailed(str(error)) from None
    placement = place(spec.gpu, cards)
    if isinstance(placement, NoRoom):
        raise StartFailed(placement.reason)
    return placement
