"""Carries out one server's calls, over as many connections as that takes."""

import asyncio
import pickle
import socket
import traceback
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Generic

import msgspec

from stoker.pod.agent.line import Line
from stoker.pod.agent.relay import Relay
from stoker.pools.interface import SourceUnreachable, StartFailed
from stoker.pools.outpost import wire
from stoker.pools.outpost.advice import for_a_machine
from stoker.pools.outpost.streams import Stream
from stoker.pools.outpost.wire import News
from stoker.spec.errors import SpecError

_decode = msgspec.msgpack.Decoder(wire.Downward).decode
_MOST_BACKLOG = 32 << 20  # beyond this, output that no server is taking is dropped

Handler = Callable[[Any, "Caller[Any]"], Awaitable[object]]


class Caller(Generic[News]):
    """The server, as one call's handler sees it. It is an Observer."""

    def __init__(self, session: "Session", number: int) -> None:
        self.stream = Stream(session.line, number)
        self.is_cancelled = False
        self._session, self._number = session, number

    @property
    def is_gone(self) -> bool:
        """Whether it was cancelled because its server has gone for good, and not by that server."""
        return self._session.is_over

    def tell(self, news: News) -> None:
        self._session.tell(wire.Told(self._number, msgspec.Raw(wire.encode(news))))

    def event(self, text: str, *, is_warning: bool = False) -> None:
        self._session.tell(wire.Event(self._number, wire.plain(for_a_machine(text)), is_warning))

    def output(self, line: str) -> None:
        if self._session.line.backlog < _MOST_BACKLOG:
            self._session.tell(wire.Output(self._number, wire.plain(line)))

    def progress(self, what: str, done: int, total: int) -> None:
        if not self._session.line.is_full:
            self._session.tell(wire.Progress(self._number, wire.plain(what), done, total))

    def join(self, end: socket.socket) -> Relay:
        """To the socket of the server's `Exchange.join`, in place of the stream."""
        return Relay(self._session.line, self._number, end)


class Session:
    def __init__(self, name: str, handlers: Mapping[type, Handler]) -> None:
        self.name = name
        self.is_over = False
        self.line = Line()
        self.line.channels[0] = self._take
        self._handlers = handlers
        self._calls: dict[int, tuple[Caller[Any], asyncio.Task[wire.Upward]]] = {}

    def tell(self, message: wire.Upward) -> None:
        if not self.is_over:
            self.line.send(0, wire.encode(message))

    async def end(self) -> None:
        """Returns once its calls have cleared up."""
        self.is_over = True
        self.line.detach()
        for number in self._calls:
            self._cancel(number)
        await asyncio.gather(*(task for _, task in self._calls.values()), return_exceptions=True)

    def _take(self, data: bytes) -> None:
        match _decode(data):
            case wire.Open(number, call):
                caller: Caller[Any] = Caller(self, number)
                task = asyncio.create_task(self._carry_out(number, call, caller))
                task.add_done_callback(lambda _: self._finish(number))
                self._calls[number] = caller, task
            case wire.Cancel(number) if number in self._calls:
                self._cancel(number)
            case wire.Taken(number, size) if number in self._calls:
                self._calls[number][0].stream.note_taken(size)

    def _cancel(self, number: int) -> None:
        caller, task = self._calls[number]
        if not caller.is_cancelled:  # a second time would cut its clearing up short
            caller.is_cancelled = True
            task.cancel()

    def _finish(self, number: int) -> None:
        caller, task = self._calls.pop(number)
        caller.stream.close()
        self.tell(wire.Failed(number, "It was stopped.") if task.cancelled() else task.result())

    async def _carry_out(self, number: int, pickled: bytes, caller: Caller[Any]) -> wire.Upward:
        try:
            call = pickle.loads(pickled)
            return wire.Returned(number, msgspec.Raw(wire.encode(await self._handlers[type(call)](call, caller))))
        except StartFailed as error:
            message = for_a_machine(str(error))
            return wire.Failed(number, wire.plain(message), wire.plain(error.traceback), error.is_out_of_gpu_memory)
        except (SpecError, SourceUnreachable, OSError) as error:
            return wire.Failed(number, wire.plain(for_a_machine(str(error))))
        except Exception as bug:  # or the server would wait for ever
            message = f"Stoker itself failed on the machine: {bug!r}"
            return wire.Failed(number, wire.plain(message), wire.plain(traceback.format_exc()))
