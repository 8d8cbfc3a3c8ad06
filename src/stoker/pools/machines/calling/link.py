"""One outpost, as the server sees it. While there is no connection its calls and its replicas' requests wait."""

import asyncio
import itertools
import pickle
import secrets
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import msgspec

from stoker.core.gpus.cards import Card
from stoker.pod.agent.line import Connection, Line
from stoker.pod.agent.messages import Readings
from stoker.pools.interface import Observer, StartFailed
from stoker.pools.machines.calling.exchange import Exchange
from stoker.pools.machines.interface import Departure, Uptime
from stoker.pools.outpost import wire
from stoker.pools.outpost.wire import Call, News, Result

_decode = msgspec.msgpack.Decoder(wire.Upward).decode
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0
RESTARTED = Departure("lost", "restarted Stoker's process, or was long out of reach")
_TAKEN_OVER = Departure("lost", "was taken over by another server with the same home, or a copy of it")
_GARBLED = Departure("lost", "gave an answer that makes no sense")


class Link:
    def __init__(self, pool: str, uptime: Uptime, on_readings: Callable[["Link"], None]) -> None:
        self.pool = pool
        self.uptime = uptime
        self.readings = Readings()
        self.line = Line()
        self.line.channels[0] = self._take
        self.welcomed: asyncio.Future[None] = asyncio.Future()
        self.ended: asyncio.Future[Departure] = asyncio.Future()  # not to be cancelled
        self.broken: asyncio.Future[None] = asyncio.Future()  # done while there is no connection
        self.broken.set_result(None)
        self._on_readings = on_readings
        self._session = secrets.token_hex(16)
        self._numbers = itertools.count(1)
        self._exchanges: dict[int, Exchange[Any, Any]] = {}
        self._keeping = asyncio.create_task(self._keep_connected())
        self._keeping.add_done_callback(self._on_bug)
        uptime.ended.add_done_callback(self._on_departure)

    def open(
        self, call: Call[Result, News], observer: Observer | None = None, on_news: Callable[[News], None] | None = None
    ) -> Exchange[Result, News]:
        """Calls begin in the order in which they are opened. Once the link has ended, each fails with Gone."""
        exchange = Exchange(self, next(self._numbers), call, observer, on_news)
        if self.ended.done():
            exchange.lose(self.ended.result())
        else:
            self._exchanges[exchange.number] = exchange
            self.send(wire.Open(exchange.number, pickle.dumps(call, protocol=5)))
        return exchange

    async def call(
        self, call: Call[Result, News], observer: Observer | None = None, on_news: Callable[[News], None] | None = None
    ) -> Result:
        """Raises StartFailed. Cancelling this cancels the handler, and waits for it if the machine is in reach."""
        return await self.open(call, observer, on_news).result()

    def send(self, message: wire.Downward) -> None:
        self.line.send(0, wire.encode(message))

    async def flush(self, patience: float) -> None:
        """Waits for the calls that have been cancelled to clear up, if the machine is in reach."""
        await asyncio.gather(*(each.stop(patience) for each in self._exchanges.values() if each.is_cancelled))

    def cards_there(self, cards: Iterable[Card]) -> list[Card]:
        """As the machine knows those of the pool's cards that it has."""
        real = self._by_id_here()
        return [real.get(card.id, card) for card in cards if card.id in real or card.is_simulated]

    def ids_there(self, ids: Iterable[str]) -> tuple[str, ...]:
        """Raises StartFailed."""
        real, wanted = self._by_id_here(), tuple(ids)
        if missing := [card for card in wanted if card not in real and not card.startswith("SIM-")]:
            why = self.readings.problem or f"Its driver shows {len(real)}. Check it with nvidia-smi."
            raise StartFailed(f"The machine of pool {self.pool} has no card {missing[0].rpartition('-')[2]}. {why}")
        return tuple(real[card].id if card in real else card for card in wanted)

    def ids_here(self, ids: Iterable[str]) -> tuple[str, ...]:
        """One that the machine no longer has stays as it is."""
        stable = {card.id: name for name, card in self._by_id_here().items()}
        return tuple(stable.get(card, card) for card in ids)

    def end(self, departure: Departure) -> None:
        """Its calls fail. The outpost ends them when the next link comes, or when it has waited long enough."""
        if self.ended.done():
            return
        self.ended.set_result(departure)
        self.uptime.ended.remove_done_callback(self._on_departure)
        self._keeping.cancel()
        self.line.detach()
        exchanges, self._exchanges = self._exchanges, {}
        for exchange in exchanges.values():
            exchange.lose(departure)
        self._on_readings(self)

    def _by_id_here(self) -> dict[str, Card]:
        return {f"VM-{self.pool}-{card.index}": card for card in self.readings.cards}

    def _on_departure(self, ended: asyncio.Future[Departure]) -> None:
        self.end(Departure("lost", "was given up") if ended.cancelled() else ended.result())

    def _on_bug(self, keeping: asyncio.Task[None]) -> None:
        """Or its calls would wait for ever."""
        if not keeping.cancelled() and (bug := keeping.exception()):
            self.end(Departure("lost", f"could not be reached, since Stoker itself failed: {bug!r}"))

    async def _keep_connected(self) -> None:
        pause = _FIRST_PAUSE
        while True:
            with suppress(OSError):
                await self._connect()
                pause = _FIRST_PAUSE
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def _connect(self) -> None:
        """Returns once a connection that was made has closed."""
        reader, writer = await self.uptime.dial()
        connection = Connection(is_trusted=True)
        connection.connection_made(writer.transport)
        pumping = asyncio.create_task(wire.pump(reader, connection))
        try:
            connection.greet(wire.encode(wire.Hello(self._session, self.line.received, self.welcomed.done())))
            if not (greeting := await asyncio.shield(connection.greeting)):
                raise ConnectionError("the connection closed with no answer")
            self._carry_on(connection, msgspec.msgpack.decode(greeting, type=wire.Welcome))
            await connection.closed.wait()
        except msgspec.DecodeError:
            self.end(_GARBLED)
        finally:
            pumping.cancel()
            connection.close()
            if not self.broken.done():
                self.broken.set_result(None)

    def _carry_on(self, connection: Connection, welcome: wire.Welcome) -> None:
        if welcome.received is None:
            self.end(_TAKEN_OVER if welcome.has_another_server else RESTARTED)
            return
        if not self.welcomed.done():
            self.readings = welcome.readings
            self._on_readings(self)
            self.welcomed.set_result(None)
        self.broken = asyncio.Future()
        self.line.attach(connection, welcome.received)

    def _take(self, data: bytes) -> None:
        try:
            message = None if self.ended.done() else _decode(data)
            if isinstance(message, Readings):
                self.readings = message
                self._on_readings(self)
            elif message and (exchange := self._exchanges.get(message.number)):
                exchange.take(message)
                if exchange.over.done():
                    del self._exchanges[message.number]
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            self.end(_GARBLED)
