"""What a server and an outpost tell each other. A call has a number, which is also the channel of its bytes.

Calls are pickled, since a server runs what it likes there anyway. All that comes back is plain data of a known type.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, get_args

import msgspec

from stoker.pod.agent.line import Connection
from stoker.pod.agent.messages import Readings

Result = TypeVar("Result")
News = TypeVar("News")

_MOST_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Call(Generic[Result, News]):
    """Each kind of call is a frozen dataclass that names, as msgspec reads them, what it returns and what it tells."""

    @classmethod
    def types(cls) -> tuple[Any, ...]:
        return get_args(cls.__orig_bases__[0])  # type: ignore[attr-defined]


class _Message(msgspec.Struct, frozen=True, tag=True):
    pass


class Hello(_Message, frozen=True):
    session: str  # a new one ends the calls of the last
    received: int
    is_resumed: bool


class Welcome(_Message, frozen=True):
    received: int | None  # None if it no longer has the session that was to be resumed
    readings: Readings
    has_another_server: bool = False


class Open(_Message, frozen=True):
    number: int
    call: bytes


class Cancel(_Message, frozen=True):
    number: int


class Taken(_Message, frozen=True):
    """So many bytes of a stream have been read, and as many more may be sent."""

    number: int
    size: int


class Event(_Message, frozen=True):
    number: int
    text: str
    is_warning: bool = False


class Output(_Message, frozen=True):
    number: int
    line: str


class Progress(_Message, frozen=True):
    number: int
    what: str
    done: int
    total: int


class Told(_Message, frozen=True):
    number: int
    news: msgspec.Raw


class Returned(_Message, frozen=True):
    number: int
    result: msgspec.Raw


class Failed(_Message, frozen=True):
    number: int
    message: str
    traceback: str = ""
    is_out_of_gpu_memory: bool = False


Downward = Open | Cancel | Taken
Upward = Event | Output | Progress | Told | Taken | Returned | Failed | Readings

encode = msgspec.msgpack.Encoder().encode


def plain(text: str) -> str:
    """A file's name may hold bytes that are no text, and can't be encoded."""
    return text.encode(errors="replace").decode()


async def pump(reader: asyncio.StreamReader, connection: Connection) -> None:
    """Feeds a connection, which has been made, until it closes."""
    try:
        with suppress(OSError):
            while data := await reader.read(_MOST_AT_ONCE):
                connection.data_received(data)
    finally:
        connection.close()
        connection.connection_lost(None)
