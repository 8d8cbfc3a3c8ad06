"""What goes back to a caller."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import msgspec

from stoker.protocols.exchange import JSON


class Answer(NamedTuple):
    status: int
    body: bytes
    headers: bytes = JSON


class Piecemeal(NamedTuple):
    """A long answer, of which one piece is made on each turn of the loop, so that other callers need not wait."""

    pieces: Iterator[bytes]
    headers: bytes


class Caller(Protocol):
    """Gets one answer(), or else begin(), any number of send(), and end() or cut()."""

    def answer(self, status: int, body: bytes, headers: bytes = JSON) -> None: ...

    def begin(self, status: int, headers: bytes) -> None: ...

    def send(self, chunk: bytes) -> None: ...

    def end(self) -> None: ...

    def cut(self) -> None:
        """Break off, so that the caller can tell that the answer is not whole."""

    def note_failure(self, answer: Answer, traceback: str = "") -> None:
        """For the log, where its answer will not tell all."""

    def when_writable(self, callback: Callable[[], None]) -> bool:
        """True if the caller keeps up. If not, `callback` is called once when it does, and never if it leaves."""


def error(status: int, code: str, message: str, retry_after: float | None = None, **more: str) -> Answer:
    retry = b"" if retry_after is None else b"retry-after: %d\r\n" % max(1, math.ceil(retry_after))
    return Answer(status, msgspec.json.encode({"error": message, "code": code, **more}), JSON + retry)
