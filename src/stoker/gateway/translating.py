"""Carries another platform's request to a Python model, and its answer back."""

import asyncio
import re
import time
import uuid
from collections.abc import Callable

import msgspec

from stoker.gateway.answers import Answer, Caller, error
from stoker.gateway.reading import Request
from stoker.protocols import errors
from stoker.protocols.errors import Dialect, Failure
from stoker.protocols.exchange import JSON, Posted, Reply

_RETRY_AFTER = re.compile(rb"retry-after: \d{3,}")


def headers_of(request: Request) -> dict[str, str]:
    return {name.decode("latin-1").lower(): value.decode("latin-1").strip() for name, value in request.headers}


def as_posted(request: Request, model: str) -> Posted:
    return Posted(model, request.body, headers_of(request), uuid.uuid4().hex, int(time.time()))


def unforeseen(fault: Exception) -> Answer:
    """A translation may run within a replica's link or within control, which one caller's request must not end."""
    asyncio.get_running_loop().call_exception_handler({"message": "A translation failed.", "exception": fault})
    return error(500, "internal_error", "Stoker could not translate this request or its answer. Its log has the cause.")


def reworded(answer: Answer, dialect: Dialect) -> Answer:
    """One of Stoker's own errors in that platform's shape. Any other answer stays as it is."""
    if dialect is Dialect.STOKER or answer.status < 400:
        return answer
    try:
        failure = msgspec.json.decode(answer.body, type=Failure)
    except ValueError:
        return answer
    status, body, more = errors.reword(dialect, answer.status, failure)
    headers = answer.headers + more
    if dialect is Dialect.MLFLOW:  # Databricks' client would sleep until the endpoint's hours begin
        headers = _RETRY_AFTER.sub(b"retry-after: 60", headers)
    return Answer(status, body, headers)


class TranslatingCaller:
    """A stream's head waits for its first piece, so that what fails before that gets a status of its own."""

    def __init__(self, reply: Reply, dialect: Dialect, caller: Caller) -> None:
        self._reply, self._dialect, self._caller = reply, dialect, caller
        self._has_begun = False

    def answer(self, status: int, body: bytes, headers: bytes = JSON) -> None:
        reply = self._reply
        if status != 200:
            self._fail(Answer(status, body, headers))
            return
        try:
            body, headers = (reply.ending(body), b"") if reply.stream_headers else reply.whole(body)
        except Exception as fault:
            self._fail(unforeseen(fault))
        else:
            self._finish(body) if reply.stream_headers else self._caller.answer(200, body, headers)

    def begin(self, status: int, headers: bytes) -> None:
        self._has_begun = True
        self._caller.begin(status, headers)

    def send(self, chunk: bytes) -> None:
        try:
            piece = self._reply.piece(chunk)
        except Exception as fault:
            self.note_failure(unforeseen(fault))
            self.cut()  # which, unlike an answer, also stops the stream
        else:
            self._write(piece)

    def end(self) -> None:
        self._caller.end()

    def cut(self) -> None:
        self._caller.cut()

    def note_failure(self, answer: Answer, traceback: str = "") -> None:
        self._caller.note_failure(answer, traceback)

    def when_writable(self, callback: Callable[[], None]) -> bool:
        return self._caller.when_writable(callback)

    def _fail(self, answer: Answer) -> None:
        self.note_failure(answer)
        failure = reworded(answer, self._dialect)
        self._finish(self._reply.breaking_off(failure.body)) if self._has_begun else self._caller.answer(*failure)

    def _write(self, data: bytes) -> None:
        if not self._has_begun:
            self.begin(200, self._reply.stream_headers or b"")
        self._caller.send(data)

    def _finish(self, data: bytes) -> None:
        self._write(data)
        self.end()
