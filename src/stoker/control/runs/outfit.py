"""What has been prepared for a job's ranks, and whether it still suits their pool."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from stoker.control.runs.preparing import need_of, prepare
from stoker.control.services import Services
from stoker.core.gpus.footprint import Need
from stoker.core.runs.ranks import Rank
from stoker.pools.interface import Observer
from stoker.pools.tasks import Workbench
from stoker.spec.pins import Pins
from stoker.spec.pool import PoolSpec
from stoker.store.runs import RunRecord


class Outfit:
    def __init__(self, services: Services, pool: str, ranks: Sequence[Rank], held: ExitStack) -> None:
        self.workbenches: list[Workbench] = []  # each rank's
        self.pool: PoolSpec | None = None  # as it was when those were prepared
        self._services, self._pool_name, self._ranks = services, pool, ranks
        self._held = held  # releases the workbenches

    @property
    def pool_now(self) -> PoolSpec | None:
        return self._services.room.layout.pools.get(self._pool_name)

    @property
    def is_elsewhere(self) -> bool:
        return self.pool is not None and self.pool.kind != "local"

    @property
    def has_moved(self) -> bool:
        """Whether what was prepared is of no use any more."""
        before, now = self.pool, self.pool_now
        return bool(before and now and before != now and {before.kind, now.kind} != {"local"})

    @property
    def environments(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each.environment for each in self.workbenches if each.environment))

    def pinned(self, pins: Pins) -> Pins:
        return replace(pins, image=self.workbenches[0].images) if self.workbenches else pins

    def needs(self, skips_checks: bool) -> tuple[Need | None, ...]:
        """Raises SpecError."""
        layout, pairs = self._services.room.layout, zip(self._ranks, self.workbenches, strict=True)
        return tuple(need_of(rank.spec, workbench, skips_checks, layout) for rank, workbench in pairs)

    async def prepare(self, record: RunRecord, observer: Observer) -> None:
        made, self.pool = list[Workbench](), self.pool_now
        for at, rank in enumerate(self._ranks):
            if at and rank.spec == self._ranks[at - 1].spec:
                made.append(made[-1])
                continue
            what = (rank.spec, record.name, record.pins, record.folder, record.skips_checks)
            made.append((await prepare(self._services, *what, observer))[0])
            self._held.callback(made[-1].release)
        self.workbenches = made
