"""A revision that is ready to start on this machine."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

from stoker.core.gpus.cards import Card
from stoker.core.models.payload import Program
from stoker.host.environment import default_threads
from stoker.host.family import Family, Heritage
from stoker.host.launcher import Attempt
from stoker.host.process import Worker
from stoker.host.workers import Workers
from stoker.pools.interface import Observer, ReplicaFacts
from stoker.pools.orders import Orders, reporting
from stoker.spec.endpoint import EndpointSpec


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


@dataclass
class LocalBuild:
    spec: EndpointSpec
    heritage: Heritage
    family: Family
    cards: list[Card]  # those that it may be given
    environment: str | None
    workers: Workers
    observer: Observer
    held: ExitStack
    is_in_a_copy: bool
    programs: tuple[Program, ...] = ()

    images = None

    def __post_init__(self) -> None:
        self._orders = Orders(self.spec)
        self._cores = default_threads()
        self._copy = self.heritage.setting.folder if self.is_in_a_copy else None

    async def warm(self) -> None:
        # A parent is never told that there are no cards, since libraries cache the answer.
        cards = tuple(card.id for card in self.cards[: self.spec.gpu.count or 1])
        with reporting(self._copy):
            await self.family.warm(cards, Attempt(self.observer.output))

    async def start(self, cards: tuple[str, ...], share: int | None, on_born: Callable[[int], None]) -> LocalReplica:
        order = self._orders.for_a_replica(self.heritage, cards, share, self._cores)
        attempt = Attempt(self.observer.output, on_born)
        with reporting(self._copy):
            started = await self.family.start(order, attempt)
        self.workers.keep_to_budget()
        facts = self._orders.note_ready(order, started.ready, started.origin, attempt.phases)
        return LocalReplica(facts, started.worker)

    def pids(self) -> dict[str, int | None]:
        return self.family.pids()

    def release(self) -> None:
        self.held.close()
