"""Keeps the server told of the memory on the cards, so that no wake waits for a reading."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from stoker.background import wait_at_most
from stoker.pod.agent.messages import Readings

_WATCH_SECONDS = 0.025  # while a model loads or lets go: a loading peak can be brief
_LOOK_SECONDS = 1
_SETTLE_SECONDS = 3


class Gauge:
    def __init__(
        self,
        has_cards: bool,
        on_change: Callable[[Readings], None],
        read: Callable[[], Awaitable[Readings]] = lambda: asyncio.to_thread(_read),
    ) -> None:
        self.readings = Readings()
        self._read = read
        self._has_cards = has_cards
        self._on_change = on_change
        self._changes = 0
        self._watch_until = 0.0
        self._reading = asyncio.Lock()
        self._news = asyncio.Event()

    async def read(self) -> None:
        if self._has_cards:
            async with self._reading:
                before, self.readings = self.readings, await self._read()
                if self.readings != before:
                    self._on_change(self.readings)

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._changes += 1
        self._news.set()
        try:
            yield
        finally:
            self._changes -= 1
            self._watch_until = monotonic() + _SETTLE_SECONDS

    async def run(self) -> None:
        while self._has_cards:
            self._news.clear()
            is_changing = self._changes or monotonic() < self._watch_until
            await wait_at_most(_WATCH_SECONDS if is_changing else _LOOK_SECONDS, self._news)
            await self.read()


def _read() -> Readings:
    from stoker.host.cards import BrokenDriver, find_cards  # NVML's bindings are slow to import

    try:
        return Readings(tuple(find_cards()))
    except BrokenDriver as error:
        return Readings(problem=str(error))
