"""What all endpoints share."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace

from stoker.control.access.secrets import Secrets
from stoker.control.cost.budget_bars import Bars
from stoker.control.cost.tab import Tabs
from stoker.control.crowding import Crowding
from stoker.control.endpoints.version import Version, label_of
from stoker.control.journal import Journal
from stoker.control.queue import Queue
from stoker.control.room import Room
from stoker.pools.interface import Blueprint, Pool
from stoker.pools.tasks import Tasks
from stoker.store import tables
from stoker.store.records import RevisionRecord
from stoker.store.store import Store

_LONGEST_PERMIT = 10


class Permits:
    """Keeps a large apply from starting everything at once. A permit lapses, so a slow model holds nobody up."""

    def __init__(self) -> None:
        self._free = asyncio.Semaphore(max(4, os.cpu_count() or 1))

    @asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        await self._free.acquire()
        loop = asyncio.get_running_loop()
        given_back = loop.create_future()
        given_back.add_done_callback(lambda _: self._free.release())
        lapse = loop.call_later(_LONGEST_PERMIT, given_back.cancel)
        try:
            yield
        finally:
            lapse.cancel()
            given_back.cancel()


@dataclass(frozen=True)
class Services:
    pool: Pool
    room: Room
    store: Store
    journal: Journal
    secrets: Secrets
    queue: Queue
    crowding: Crowding
    tabs: Tabs = field(default_factory=Tabs)
    bars: Bars = field(default_factory=Bars)
    permits: Permits = field(default_factory=Permits)
    preparing: list[str] = field(default_factory=list)  # the tasks whose environments are not yet known, by name

    @property
    def tasks(self) -> Tasks:
        return self.pool.tasks

    def keep_revision(self, record: RevisionRecord) -> None:
        """Stores what has become of it, now or once the disk has room."""
        self.store.keep((record.workload, record.number), lambda database: tables.update_revisions(database, [record]))

    def blueprint(self, version: Version) -> Blueprint:
        """Raises NotFound."""
        spec, record = version.spec, version.record
        blueprint = self.secrets.blueprint(spec, record.pins)
        pool = self.room.layout.pools.get(spec.pool, blueprint.pool)
        return replace(
            blueprint, name=record.workload, revision=label_of(record), pool=pool, skips_checks=record.skips_checks
        )
