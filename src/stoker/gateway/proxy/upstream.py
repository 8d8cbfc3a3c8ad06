"""The gateway's way to one replica that is an HTTP server."""

import asyncio
from collections.abc import Callable, Sized
from time import monotonic

from stoker.gateway.answers import Answer, Caller
from stoker.gateway.proxy.channel import Channel, Spares
from stoker.gateway.proxy.exchange import Exchange

_MOST_GLANCES = 64  # the route doesn't count them


class Upstream:
    """Forwards every request at once, each on a connection of its own: the server knows best how many it can take."""

    def __init__(self, port: int, on_news: Callable[[], None], lag: float = 0) -> None:
        """For a server on 127.0.0.1. `on_news` is called when it has drained. For `lag`, see Spares."""
        self.port = port
        self.is_lost = False  # control watches the process, since a failed connection proves nothing
        self.is_admitting = True
        self.in_doubt = asyncio.Event()  # a connection failed, so requests are held until control vouches for it
        self.description: bytes | None = None
        self.owed: dict[int, Exchange] = {}
        self.last_progress = 0.0  # of requests that are use
        self.last_heard = 0.0  # its last byte, for any request
        self._busy_before = self._busy_since = 0.0
        self._glances: set[Exchange] = set()  # not use, so nothing waits for them
        self._spares = Spares(lag)
        self._on_news = on_news
        self._on_room: Callable[[], None] = lambda: None

    def busy_seconds(self, now: float) -> float:
        return self._busy_before + (max(0, now - self._busy_since) if self.owed else 0)

    def feed_from(self, held: Sized, on_room: Callable[[], None]) -> None:
        self._on_room = on_room

    def vouch(self) -> None:
        self.in_doubt.clear()
        self._on_room()

    def forward(self, request_id: int, body: bytes, caller: Caller) -> bool:
        assert isinstance(caller, Exchange)
        if not self.is_admitting or self.in_doubt.is_set():
            return False
        if not caller.is_use and len(self._glances) >= _MOST_GLANCES:
            return False
        if caller.is_use:
            if not self.owed:
                self._busy_since = self.last_progress = monotonic()
            caller.id, self.owed[request_id] = request_id, caller
        else:
            self._glances.add(caller)
        caller.start(self, self._spares.take())
        return True

    def cancel(self, request_id: int) -> None:
        if exchange := self.owed.get(request_id):
            exchange.cancel()

    def stop_admitting(self) -> None:
        self.is_admitting = False
        self._spares.close()

    def close(self, answer: Answer) -> None:
        """Callers who have had nothing yet get this answer. The others are cut off."""
        self.stop_admitting()
        self._busy_before = self.busy_seconds(monotonic())
        exchanges, self.owed = [*self.owed.values(), *self._glances], {}
        for exchange in exchanges:
            exchange.answer(*answer)

    def on_heard(self, is_use: bool) -> None:
        self.last_heard = monotonic()
        if is_use:
            self.last_progress = self.last_heard

    def on_done(self, exchange: Exchange, spare: Channel | None) -> None:
        if spare:
            self._spares.keep(spare)
        if not exchange.is_use:
            self._glances.discard(exchange)
        elif self.owed.pop(exchange.id, None) and not self.owed:
            self._busy_before += monotonic() - self._busy_since
            if not self.is_admitting:
                self._on_news()
