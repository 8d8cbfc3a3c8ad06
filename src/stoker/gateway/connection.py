"""One caller's connection: its requests are answered one at a time, in order.

It works by callbacks, with no task for a request and one write for an answer. An ASGI server spends more on a request
than all the rest of the path does, and can't say when an answer's last byte has left.
"""

import asyncio
from dataclasses import dataclass, field
from http import HTTPStatus
from time import monotonic
from typing import cast

from stoker.gateway.answers import JSON, error
from stoker.gateway.paths import Routes
from stoker.gateway.reading import CLOSE, Buffered, Request, RequestReader
from stoker.gateway.route import Route
from stoker.protocols.predict import BadRequest, check_body

STALL_SECONDS = 30  # for a caller that stops sending its request, or stops reading its answer
KEEP_ALIVE_SECONDS = 75  # longer than usual clients' and proxies', so that they close a spare connection, not we

_STATUS_LINES = {status.value: f"HTTP/1.1 {status.value} {status.phrase}\r\n".encode() for status in HTTPStatus}
_STALLED = error(408, "stalled", f"The rest of the request did not arrive within {STALL_SECONDS} s.")


@dataclass
class Shared:
    """What all connections have in common."""

    routes: Routes
    connections: set["Connection"] = field(default_factory=set)
    buffered: Buffered = field(default_factory=Buffered)
    date_header: bytes = b""


class Connection(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._reader = RequestReader(shared.buffered)
        self._deadline = monotonic() + KEEP_ALIVE_SECONDS
        self._current: Request | None = None
        self._route: Route | None = None  # the one that has the current request
        self._request_id = 0
        self._admitted: tuple[object, ...] = ()  # what the last prediction asked for, and as whom
        self._admitted_to: Route | None = None
        self._unsent = 0  # bytes of the current answer, when last looked at
        self._is_answered = self._advancing = self._reading_paused = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        # So that resume_writing means that the last byte has left. TLS pauses at its limit, not above it.
        self._transport.set_write_buffer_limits(1 if transport.get_extra_info("sslcontext") else 0, 0)
        self._shared.connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._shared.connections.discard(self)
        self._reader.stop()
        self._shared.buffered.size -= sum(len(request.body) for request in self._reader.requests)
        self._reader.requests.clear()
        if self._route:
            self._route.abandon(self._request_id)
        if self._current:
            self._release(self._current, monotonic())

    def data_received(self, data: bytes) -> None:
        reader = self._reader
        reader.feed(data)
        if self._current is None and len(reader.requests) == 1 and not reader.target:  # the usual case, kept short
            self._begin(reader.requests.pop())
        else:
            self._advance()

    def pause_writing(self) -> None:
        self._unsent, self._deadline = self._transport.get_write_buffer_size(), monotonic() + STALL_SECONDS

    def resume_writing(self) -> None:
        self._unsent = 0
        if self._current and self._is_answered:
            self._answered(self._current)

    def close(self) -> None:
        self._transport.close()

    def check_deadline(self, now: float) -> None:
        if self._unsent and (unsent := self._transport.get_write_buffer_size()) < self._unsent:
            self._unsent, self._deadline = unsent, now + STALL_SECONDS
        if now < self._deadline or (self._current and not self._unsent):
            return
        if self._reader.target and not self._current:
            self._reader.refuse(_STALLED)
            self._advance()
        else:
            self._transport.abort()

    def answer(self, status: int, body: bytes, headers: bytes = JSON) -> None:
        request = self._current
        if request is None or self._transport.is_closing():
            return
        if self._route:
            self._route.answered[status] += 1
        self._is_answered = True
        start, sent = _STATUS_LINES[status], b"" if request.method == b"HEAD" else body
        self._transport.write(
            b"%b%b%b%bcontent-length: %d\r\n\r\n%b"
            % (start, self._shared.date_header, headers, request.connection_header, len(body), sent)
        )
        if not self._unsent:
            self._answered(request)

    def _answered(self, request: Request) -> None:
        now = monotonic()
        self._deadline = now + KEEP_ALIVE_SECONDS
        if request.connection_header is CLOSE:
            # The caller closes. If we did, with some of its request unread, the reset would lose the answer.
            self._deadline = now + STALL_SECONDS
            if self._transport.can_write_eof():
                self._transport.write_eof()
        self._release(request, now)
        if self._reading_paused or self._reader.target:
            self._advance()

    def _release(self, request: Request, now: float) -> None:
        self._shared.buffered.size -= len(request.body)
        if self._route:
            self._route.finish(now)
        self._current = self._route = None

    def _advance(self) -> None:
        if self._advancing:  # an answer that is given at once leads back here
            return
        reader = self._reader
        self._advancing = True
        if (head := reader.take_head()) and (refusal := self._shared.routes.refusal(head)):
            reader.refuse(refusal)  # or strangers' bodies could fill the buffers that all callers share
        while reader.requests and self._current is None:
            self._begin(reader.requests.popleft())
        self._advancing = False

        if self._reading_paused != bool(reader.requests):  # a caller that sends ahead of its answers has to wait
            self._reading_paused = not self._reading_paused
            self._transport.pause_reading() if self._reading_paused else self._transport.resume_reading()
        if reader.target and self._current is None:
            if reader.take_expectation():
                self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            # Each part of a body buys more time. A head has to arrive whole.
            soon = monotonic() + STALL_SECONDS
            self._deadline = soon if reader.body else min(self._deadline, soon)

    def _begin(self, request: Request) -> None:
        self._current, self._is_answered = request, False
        routes, route = self._shared.routes, self._admitted_to
        asked = (request.target, request.method, request.credentials, routes.version)
        if route is None or asked != self._admitted:
            found = request.refusal or routes.resolve(request)
            if not isinstance(found, Route):
                self.answer(*found)
                return
            self._admitted, self._admitted_to = asked, found
            route = found
        try:
            body = check_body(request.body)
        except BadRequest as refusal:
            route.answered[refusal.status] += 1
            self.answer(*error(refusal.status, refusal.code, str(refusal)))
            return
        self._route = route
        self._request_id = route.submit(body, self, self)
