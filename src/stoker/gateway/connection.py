"""One caller's connection: its requests are answered one at a time, in order.

It works by callbacks, with no task for a request and one write for an answer. An ASGI server spends more on a request
than all the rest of the path does, and can't say when an answer's last byte has left.
"""

import asyncio
import math
from dataclasses import dataclass, field
from functools import cached_property
from time import monotonic
from typing import Protocol, cast

from stoker.gateway.answers import Answer, Caller, Piecemeal, error
from stoker.gateway.crowd import STALL_SECONDS, caught_up
from stoker.gateway.hangups import has_hung_up
from stoker.gateway.proxy.exchange import Exchange
from stoker.gateway.proxy.headers import BadMessage, Front
from stoker.gateway.reading import (
    BUFFERS_FULL,
    CLOSE,
    MAX_BUFFERED_BYTES,
    MAX_SENT_AHEAD,
    Buffered,
    Request,
    RequestReader,
)
from stoker.gateway.route import MAX_OPEN_REQUESTS, Passage, Resolved, Route, Translation
from stoker.gateway.writing import AnswerWriter, Date
from stoker.protocols.errors import BadRequest
from stoker.protocols.predict import check_body

KEEP_ALIVE_SECONDS = 75  # longer than usual clients' and proxies', so that they close a spare connection, not we
LAG_SECONDS = 5  # for a slow caller that holds what is running short
_READ_AHEAD_BYTES = 64 << 10  # of a body that nobody takes yet

_STALLED = error(408, "stalled", f"The rest of the request did not arrive within {STALL_SECONDS} s.")
_IN_THE_WAY = error(408, "stalled", "The request was arriving too slowly, and others need its room. Try again.")


class Router(Protocol):
    """The gateway's `Routes`, or a notebook's `Door`."""

    version: int

    def passage(self, head: Request) -> Passage | Answer | None: ...

    def refusal(self, request: Request) -> Answer | None: ...

    def resolve(self, request: Request, /) -> Resolved: ...

    def reword(self, request: Request, answer: Answer) -> Answer: ...


@dataclass
class Shared:
    """What all connections have in common."""

    routes: Router
    front: Front
    connections: set["Connection"] = field(default_factory=set)
    buffered: Buffered = field(default_factory=Buffered)
    date: Date = field(default_factory=Date)


class Connection(AnswerWriter):
    def __init__(self, shared: Shared) -> None:
        super().__init__(RequestReader(shared.buffered), shared.date, monotonic() + KEEP_ALIVE_SECONDS)
        self._exchange: Exchange | None = None  # if the current request is for a server
        self._shared = shared
        self._request_id = 0
        self._translated_size = 0
        self._admitted: tuple[object, ...] = ()  # what the last request asked for, and as whom
        self._admitted_to: Route | Passage | None = None
        self._advancing = self._reading_paused = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._shared.connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._shared.connections.discard(self)
        if self._route and not (self._is_answered or self._ending):
            self._route.figures.abandoned += 1
        self._let_go()

    def data_received(self, data: bytes) -> None:
        reader = self._reader
        reader.feed(data)
        if self._current is None and len(reader.requests) == 1 and not reader.target:  # the usual case, kept short
            self._begin(reader.requests.pop())
        else:
            self._behind_since = caught_up(self._behind_since, len(data), monotonic())
            if len(reader.requests) > MAX_SENT_AHEAD:
                reader.shed_excess()
            self.advance()

    def close(self) -> None:
        self._transport.close()

    def drop(self) -> None:
        self._transport.abort()

    def behind_since(self) -> float:
        return self._behind_since if self._unsent or not self._current or self._is_callers_turn() else math.inf

    def check_deadline(self, now: float) -> None:
        if self._unsent and (unsent := self._transport.get_write_buffer_size()) < self._unsent:
            self._behind_since = caught_up(self._behind_since, self._unsent - unsent, now)
            self._unsent, self._deadline = unsent, now + STALL_SECONDS
        if self._reading_paused and has_hung_up(self._transport):
            self._transport.abort()
        if self.behind_since() == math.inf:
            self._behind_since = now
        if now < self._deadline and not self._is_in_the_way(now):
            return
        if self._is_callers_turn():
            self._reader.refuse(_IN_THE_WAY if now < self._deadline else _STALLED)
            self.advance()
        elif self._unsent or not self._current:
            self._transport.abort()

    def resolve_again(self) -> None:
        assert self._current is not None
        if self._reader.is_streamed:
            self._reader.return_head()
        else:
            self._reader.requests.appendleft(self._current)
            self._shared.buffered.size += len(self._current.body)
        self._release(self._current, monotonic())
        self.advance()

    def refuse(self, answer: Answer) -> None:
        if self._current:
            self.answer(*self._shared.routes.reword(self._current, answer))

    def advance(self) -> None:
        """Do what can be done with what has been read."""
        if self._advancing or self._transport.is_closing():  # an answer that is given at once leads back here
            return
        reader = self._reader
        self._advancing = True
        if reader.is_streamed:
            self._upload()
        while self._current is None:
            if reader.requests:
                self._begin(reader.requests.popleft())
            elif head := reader.take_head():
                self._begin_unfinished(head)
            else:
                break
        self._advancing = False

        # A caller that sends ahead of its answers, or faster than the server reads, has to wait.
        is_ahead = self._current is not None and len(reader.body) > _READ_AHEAD_BYTES
        if self._reading_paused != (is_ahead or len(reader.requests) > reader.is_streamed):
            self._reading_paused = not self._reading_paused
            self._transport.pause_reading() if self._reading_paused else self._transport.resume_reading()
        if self._is_callers_turn():
            if reader.take_expectation():
                self._write(b"HTTP/1.1 100 Continue\r\n\r\n")
            # Each part of a body buys more time. A head has to arrive whole.
            soon = monotonic() + STALL_SECONDS
            self._deadline = soon if reader.body or reader.is_streamed else min(self._deadline, soon)

    def _is_in_the_way(self, now: float) -> bool:
        if now < self._behind_since + LAG_SECONDS:
            return False
        if self._route and self._route.open_requests > MAX_OPEN_REQUESTS * 3 // 4:
            return True
        holds_a_body = bool(self._reader.body or self._reader.requests or (self._current and self._current.body))
        return holds_a_body and self._shared.buffered.size > MAX_BUFFERED_BYTES * 3 // 4

    def _is_callers_turn(self) -> bool:
        """Whether nothing can happen until more of the request arrives."""
        if not self._reader.target:
            return False
        if self._exchange and self._reader.is_streamed:
            return self._exchange.takes_body and not self._exchange.has_answer
        return self._current is None

    def _begin(self, request: Request) -> None:
        self._current, self._is_answered = request, False
        asked = (request.target, request.method, request.credentials, self._shared.routes.version)
        found = self._admitted_to if asked == self._admitted else self._resolve(request, asked)
        if isinstance(found, Route):
            try:
                body = check_body(request.body)
            except BadRequest as refusal:
                answer = error(refusal.status, refusal.code, str(refusal))
                found.count(refusal.status)
                found.failures.add(request.traced(), answer)
                self.answer(*answer)
                return
            self._route = found
            self._request_id = found.submit(body, self, self)
        elif isinstance(found, Passage):
            self._pass_on(request, found)
        elif isinstance(found, Translation):
            self._translate(found)
        elif isinstance(found, Piecemeal):
            self._gather(request, found, [])
        elif found is request.refusal and found:
            self.refuse(found)
        elif found:
            self.answer(*found)

    def _resolve(self, request: Request, asked: tuple[object, ...]) -> Resolved:
        routes = self._shared.routes
        by_head = request.refusal or routes.passage(request)
        found = by_head or routes.resolve(request)
        if isinstance(found, Route) or (isinstance(found, Passage) and found is by_head and found.is_use):
            self._admitted, self._admitted_to = asked, found
        return found

    def _begin_unfinished(self, head: Request) -> None:
        routes, self._behind_since = self._shared.routes, monotonic()
        found = routes.passage(head) or routes.refusal(head)
        if isinstance(found, Passage):
            self._current, self._is_answered, self._reader.is_streamed = head, False, True
            self._deadline = math.inf  # the caller's time runs only once the server takes its body
            self._pass_on(head, found)
        elif found:
            self._reader.refuse(found)  # or strangers' bodies could fill the buffers that all callers share
        else:
            self._reader.keep_body()

    def _pass_on(self, request: Request, passage: Passage) -> None:
        try:
            self._exchange = Exchange(request, passage, self._front, self, is_whole=not self._reader.is_streamed)
        except BadMessage as fault:
            request.connection_header = CLOSE
            self.refuse(error(400, "bad_http", f"The request {fault}, so it can't be passed on."))
            return
        caller = cast(Caller, self._exchange)  # a route calls only answer(), and its Upstreams know the rest
        if passage.is_use:
            self._route = passage.route
            self._request_id = passage.route.submit(b"", caller, self)
        else:
            passage.route.glance(caller)

    def _translate(self, translation: Translation) -> None:
        self._translated_size = len(translation.body)  # far more than the request's, if that was compressed
        self._shared.buffered.size += self._translated_size
        if self._shared.buffered.size > MAX_BUFFERED_BYTES:
            self.refuse(BUFFERS_FULL)
        else:
            self._route = translation.route
            self._request_id = translation.route.submit(translation.body, translation.wrap(self), self)

    def _gather(self, request: Request, answer: Piecemeal, made: list[bytes]) -> None:
        if self._current is not request:
            return
        try:
            piece = next(answer.pieces, None)
        except Exception:
            self.cut()
            raise
        if piece is None:
            self.answer(200, b"".join(made), answer.headers)
        else:
            made.append(piece)
            asyncio.get_running_loop().call_soon(self._gather, request, answer, made)

    @cached_property
    def _front(self) -> Front:
        return self._shared.front.seen_from(self._transport.get_extra_info("peername"))

    def _upload(self) -> None:
        reader, exchange = self._reader, self._exchange
        assert exchange is not None
        assert self._current is not None
        if reader.requests and (refusal := reader.requests[0].refusal):
            reader.take_last_part()
            self._withdraw()
            if not self._is_answered:
                exchange.answer(*refusal)
        elif reader.requests and exchange.takes_body:
            last = reader.take_last_part()
            if not exchange.has_answer:  # an earlier answer has had to say that the connection closes
                self._current.connection_header = last.connection_header
            exchange.upload(last.body, is_last=True)
        elif reader.body and exchange.takes_body:
            exchange.upload(reader.take_body(), is_last=False)

    def _answered(self, request: Request) -> None:
        self._behind_since = now = monotonic()
        self._deadline = now + KEEP_ALIVE_SECONDS
        if request.connection_header is CLOSE:
            # The caller closes. If we did, with some of its request unread, the reset would lose the answer.
            self._deadline = now + STALL_SECONDS
            self._reader.discard()
            if self._transport.can_write_eof():
                self._transport.write_eof()
        if self._route and not request.is_websocket:
            latency = self._route.figures.latency
            if now < latency.gathers_until:  # as add_span would, without the call
                latency.gathered.append(now - request.began)
            else:
                latency.add_span(request.began, now)
        self._release(request, now)
        if self._reading_paused or self._reader.target:
            self.advance()

    def _let_go(self) -> None:
        self._reader.discard()
        self._withdraw()
        self._ending = None
        if self._current:
            self._release(self._current, monotonic())

    def _withdraw(self) -> None:
        if self._route:
            self._route.abandon(self._request_id)
        if self._exchange:
            self._exchange.cancel()

    def _release(self, request: Request, now: float) -> None:
        self._shared.buffered.size -= len(request.body) + self._translated_size
        self._translated_size = 0
        if self._route:
            self._route.finish(now)
        self._current = self._route = self._exchange = None
