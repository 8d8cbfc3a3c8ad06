"""The containers that were running on a machine when a link to it was made. Each is adopted or removed."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from stoker.pools.interface import Observer, RecordEvent, Server, StartFailed, Survivor
from stoker.pools.machines.calling.link import Link
from stoker.pools.machines.replicas.berth import MachineBerth
from stoker.pools.machines.replicas.proxies import FarServer, Life
from stoker.pools.outpost.replica_calls import Discard, Found, Recall, Resume
from stoker.spec.endpoint import EndpointSpec


class Leftovers:
    """It is its own call's Observer."""

    def __init__(self, link: Link, on_event: RecordEvent) -> None:
        self._link, self._on_event = link, on_event
        self._recall = link.open(Recall(), self)
        self._is_offered = False
        self._clearing: asyncio.Task[None] | None = None

    def event(self, text: str, *, is_warning: bool = False) -> None:
        self._on_event(f"pool {self._link.pool}: {text}", is_warning=is_warning)

    def output(self, line: str) -> None:
        pass

    def progress(self, what: str, done: int, total: int) -> None:
        pass

    async def offer(self, new_berth: Callable[[str], MachineBerth]) -> list[Survivor]:
        found = await self._found()
        if self._clearing:
            return []
        self._is_offered = True
        return [self._survivor(each, new_berth(each.name)) for each in found]

    def clear(self) -> asyncio.Task[None]:
        """Unless they have been offered. Nothing is to start before this is done, since they have their cards."""
        self._clearing = self._clearing or asyncio.create_task(self._clear())
        return self._clearing

    async def _found(self) -> list[Found]:
        outcome = await asyncio.shield(self._recall.over)
        return [] if isinstance(outcome, StartFailed) else outcome

    async def _clear(self) -> None:
        found = [] if self._is_offered else await self._found()
        await asyncio.gather(*map(self._discard, found))
        if found and not self._link.ended.done():
            self.event(f"removed containers that were left over from {', '.join(sorted({f.name for f in found}))}")

    async def _discard(self, found: Found) -> None:
        with suppress(StartFailed):
            await self._link.call(Discard(found.key))

    def _survivor(self, found: Found, berth: MachineBerth) -> Survivor:
        async def resume(spec: EndpointSpec, observer: Observer) -> Server:
            life = berth.life = Life(self._link, lambda _: None, found.key)
            life.begin(Resume(found.key, spec), observer)
            return await FarServer.reach(life, spec, berth)

        async def discard() -> None:
            await self._discard(found)
            berth.vacate()

        cards = self._link.ids_here(found.cards)
        return Survivor(found.name, found.revision, cards, found.share, resume, discard, berth)
