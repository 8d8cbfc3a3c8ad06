"""A revision's preparation on one outpost, which its replicas share."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable

from stoker.core.gpus.cards import Card
from stoker.pools.interface import Blueprint, Observer, StartFailed
from stoker.pools.machines.calling.exchange import Exchange
from stoker.pools.machines.calling.link import Link
from stoker.pools.outpost.replica_calls import Lodge, Lodged


class Lodging:
    def __init__(
        self,
        link: Link,
        blueprint: Blueprint,
        cards: list[Card],
        observer: Observer,
        deliver: Callable[[Link, Blueprint, Observer], Awaitable[Blueprint]],
    ) -> None:
        self.link, self.spec = link, blueprint.spec
        self.key = secrets.token_hex(8)
        self.pids: dict[str, int | None] = {}
        self._exchange: Exchange[None, Lodged] | None = None
        self._waiting = 0
        self._is_released = False
        self._arrival = asyncio.create_task(self._arrive(blueprint, cards, observer, deliver))

    @property
    def is_ready(self) -> bool:
        return self.is_of_use and self._arrival.done()

    @property
    def is_of_use(self) -> bool:
        has_failed = self._arrival.done() and not (self._exchange and not self._exchange.over.done())
        return not (self._is_released or has_failed or self.link.ended.done())

    async def ready(self) -> Lodged:
        """Raises StartFailed. Once nobody waits for it, it is given up."""
        self._waiting += 1
        try:
            outcome = await asyncio.shield(self._arrival)
        finally:
            self._waiting -= 1
            if not (self._waiting or self._arrival.done()):
                self.release()
        if isinstance(outcome, StartFailed):
            raise outcome
        return outcome

    def release(self) -> None:
        """The outpost keeps it for the replicas that it still has."""
        self._is_released = True
        if not self._waiting:
            self._arrival.cancel()
        if self._exchange:
            self._exchange.cancel()

    async def _arrive(
        self,
        blueprint: Blueprint,
        cards: list[Card],
        observer: Observer,
        deliver: Callable[[Link, Blueprint, Observer], Awaitable[Blueprint]],
    ) -> Lodged | StartFailed:
        try:
            call = Lodge(self.key, await deliver(self.link, blueprint, observer), self.link.cards_there(cards))
            self._exchange = self.link.open(call, observer)
            if self._is_released:
                self._exchange.cancel()
            return await self._exchange.begun()
        except StartFailed as failure:
            return failure
