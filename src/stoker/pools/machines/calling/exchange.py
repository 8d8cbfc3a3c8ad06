"""One call, from when it is made until its last word."""

import asyncio
import socket
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic

import msgspec

from stoker.pod.agent.relay import Relay
from stoker.pools.interface import Observer, PodLost, StartFailed
from stoker.pools.machines.interface import Departure
from stoker.pools.outpost import wire
from stoker.pools.outpost.streams import Stream
from stoker.pools.outpost.wire import Call, News, Result

if TYPE_CHECKING:
    from stoker.pools.machines.calling.link import Link

_CLEARING_UP_SECONDS = 60


class Gone(PodLost):
    """The machine has, or only its outpost. `Uptime.ended` tells which."""

    def __init__(self, departure: Departure) -> None:
        super().__init__(f"Its machine {departure.explanation.rstrip('.')}.")
        self.departure = departure


class Exchange(Generic[Result, News]):
    def __init__(
        self,
        link: "Link",
        number: int,
        call: Call[Result, News],
        observer: Observer | None,
        on_news: Callable[[News], None] | None,
    ) -> None:
        self.number = number
        self.observer = observer
        self.stream = Stream(link.line, number)
        self.over: asyncio.Future[Result | StartFailed] = asyncio.Future()  # not to be cancelled
        self.first_news: asyncio.Future[News] = asyncio.Future()
        self.is_cancelled = False
        self._link = link
        self._result_type, self._news_type = call.types()
        self._on_news = on_news
        self._relay: Relay | None = None

    def join(self) -> socket.socket:
        """In place of the stream, a socket that stands for the one that the handler joins. Call this at once."""
        ours, theirs = socket.socketpair()
        self._relay = Relay(self._link.line, self.number, ours)
        return theirs

    async def result(self) -> Result:
        """Raises StartFailed. Cancelling this cancels the call."""
        await self.until(self.over)
        if isinstance(outcome := self.over.result(), StartFailed):
            raise outcome
        return outcome

    async def begun(self) -> News:
        """The first thing that it tells. Raises StartFailed. Cancelling this cancels the call."""
        await self.until(self.first_news)
        return self.first_news.result()

    async def until(self, awaited: asyncio.Future[Any]) -> None:
        """Raises StartFailed if the call is over first. Cancelling this cancels the call."""
        try:
            await asyncio.wait([awaited, self.over], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            await self.stop()
            raise
        if not awaited.done():
            outcome = self.over.result()
            raise outcome if isinstance(outcome, StartFailed) else StartFailed("It ended as it was starting.")

    def cancel(self) -> None:
        if not (self.over.done() or self.is_cancelled):
            self.is_cancelled = True
            self._link.send(wire.Cancel(self.number))

    async def stop(self, patience: float = _CLEARING_UP_SECONDS) -> None:
        """It does not wait for a machine that is out of reach, which will get to this before any later call."""
        self.cancel()
        awaited: list[asyncio.Future[Any]] = [self.over, self._link.broken]
        await asyncio.wait(awaited, timeout=patience, return_when=asyncio.FIRST_COMPLETED)

    def take(self, message: wire.Upward) -> None:
        """Raises msgspec.DecodeError."""
        match message:
            case wire.Told(_, raw):
                news = msgspec.msgpack.decode(raw, type=self._news_type)
                if not self.first_news.done():
                    self.first_news.set_result(news)
                if self._on_news:
                    self._on_news(news)
            case wire.Taken(_, size):
                self.stream.note_taken(size)
            case wire.Returned(_, raw):
                self._finish(msgspec.msgpack.decode(raw, type=self._result_type))
            case wire.Failed(_, text, traceback, is_out_of_gpu_memory):
                self._finish(StartFailed(text, traceback, is_out_of_gpu_memory))
            case wire.Event(_, text, is_warning) if self.observer:
                self.observer.event(text, is_warning=is_warning)
            case wire.Output(_, line) if self.observer:
                self.observer.output(line)
            case wire.Progress(_, what, done, total) if self.observer:
                self.observer.progress(what, done, total)

    def lose(self, departure: Departure) -> None:
        self._finish(Gone(departure))

    def _finish(self, outcome: Result | StartFailed) -> None:
        self.over.set_result(outcome)
        self.stream.close()
        if self._relay and (take := self._link.line.channels.get(self.number)):
            take(b"")  # it closes once the last answers have been passed on
