"""One request and its answer, between a caller and a server. Each side is read only as fast as the other takes it."""

import asyncio
from http import HTTPStatus
from typing import Protocol

from stoker.gateway.answers import Answer, Caller, error
from stoker.gateway.lane import Sender
from stoker.gateway.proxy.channel import Channel
from stoker.gateway.proxy.headers import BadMessage, Front, inbound, outbound, request_head
from stoker.gateway.proxy.parsing import SWITCHING
from stoker.gateway.reading import Request
from stoker.gateway.route import Passage
from stoker.protocols.exchange import JSON


class Visitor(Caller, Sender, Protocol):
    """A caller whose request is for a server."""

    def begin(self, status: int, headers: bytes, has_length: bool = False) -> None: ...

    def refuse(self, answer: Answer) -> None:
        """Answer with one of Stoker's own errors."""

    def advance(self) -> None:
        """The exchange takes more of the body."""


class Replica(Protocol):
    port: int
    in_doubt: asyncio.Event

    def on_heard(self, is_use: bool) -> None: ...

    def on_done(self, exchange: "Exchange", spare: Channel | None) -> None: ...


class Exchange:
    """It stands for the caller in the route's queue."""

    _replica: Replica

    def __init__(self, request: Request, passage: Passage, front: Front, caller: Visitor, is_whole: bool) -> None:
        """Raises BadMessage for a request that can't be passed on."""
        self.id = 0
        self.is_use = passage.is_use
        self.has_answer = False
        self._request, self._passage, self._caller = request, passage, caller
        self._prefix = front.path + passage.prefix
        self._outbound = outbound(request, front, self._prefix, is_whole)
        if passage.escort:
            self._outbound.lines += passage.escort.request_lines
        self._channel: Channel | None = None  # while it is under way
        self._is_uploaded = is_whole
        self._leaves_a_spare = not self._outbound.is_last
        self._ends_by_closing = False

    @property
    def takes_body(self) -> bool:
        channel = self._channel
        if channel is None or (self._request.is_websocket and channel.reader.status != SWITCHING):
            return False
        return channel.is_open and not channel.is_full and not channel.transport.is_closing()

    def start(self, replica: Replica, spare: Channel | None) -> None:
        self._replica = replica
        self._channel = channel = spare or Channel()
        channel.user = self
        self.on_open() if spare else channel.connect(replica.port)

    def upload(self, part: bytes, is_last: bool) -> None:
        assert self._channel is not None
        self._is_uploaded = is_last
        if self._outbound.is_chunked:
            part = (b"%x\r\n%b\r\n" % (len(part), part) if part else b"") + (b"0\r\n\r\n" if is_last else b"")
        self._channel.transport.write(part)

    def cancel(self) -> None:
        """Closing the connection is how HTTP tells a server that its caller has gone."""
        self._finish(is_clean=False)

    def answer(self, status: int, body: bytes, headers: bytes = JSON) -> None:
        """An error of Stoker's own. A caller who has had part of the server's answer can only be cut off."""
        self.cancel()
        self._caller.note_failure(Answer(status, body))
        self._caller.cut() if self.has_answer else self._caller.refuse(Answer(status, body, headers))

    def on_open(self) -> None:
        channel, request = self._channel, self._request
        assert channel is not None
        channel.reader.expect(is_head=request.method == b"HEAD")
        head = request_head(request.method, self._passage.target, self._outbound, self._replica.port)
        channel.transport.write(head + request.body)
        if not self._is_uploaded:  # not at once, since this may be called from the middle of the route's queue
            asyncio.get_running_loop().call_soon(self._caller.advance)

    def on_unreachable(self) -> None:
        """The server never had the request, so it can go to another replica, or wait for one."""
        if self._passage.escort:
            self.answer(*self._passage.escort.if_unreachable)
            return
        self._replica.in_doubt.set()
        self.cancel()
        self._caller.resolve_again()

    def on_room(self) -> None:
        if not self._is_uploaded:
            self._caller.advance()

    def on_data(self, data: bytes) -> None:
        channel = self._channel
        assert channel is not None
        self._replica.on_heard(self.is_use)
        try:
            channel.reader.feed(data)
            if channel.reader.status:
                self._relay(channel) if self.has_answer else self._begin_answer(channel)
        except BadMessage as fault:
            self._fail(str(fault))

    def on_closed(self, is_orderly: bool) -> None:
        if self._ends_by_closing and is_orderly:
            self.cancel()
            self._caller.end()
        else:
            self._replica.in_doubt.set()  # an engine's port accepts connections for a while after its container's end
            self._fail("closed the connection before it answered")

    def _begin_answer(self, channel: Channel) -> None:
        reader, caller = channel.reader, self._caller
        status = reader.status
        if status == SWITCHING and not self._request.is_websocket:
            raise BadMessage("switched protocols unasked")
        host, port = self._outbound.host, self._replica.port
        lines, length, is_chunked = inbound(reader.headers, self._prefix, host, port, self._request.traced())
        if status >= 500:  # what the server says is for its caller alone
            caller.note_failure(Answer(status, b""))
        if self._passage.escort:
            lines += self._passage.escort.answer_lines
        self.has_answer = True
        # uvicorn closes without notice after an exception, and a server that refuses a body may not have read it.
        # A careless one sends a body where none belongs, which the next caller would get for an answer.
        if status >= (300 if self._outbound.has_body else 500) or not reader.has_body:
            self._leaves_a_spare = False
        is_framed = self._passage.frame is not None and status == HTTPStatus.OK
        if reader.is_whole and reader.has_body and not is_framed:
            body = reader.take_body()
            self._finish(is_clean=reader.keeps_alive)
            caller.answer(status, body, lines)
            return
        self._ends_by_closing = status == SWITCHING or (length is None and not is_chunked)
        if status == SWITCHING:
            caller.begin(status, lines + b"upgrade: websocket\r\n")
            caller.advance()
        elif length is None or is_framed or status == HTTPStatus.NO_CONTENT:
            caller.begin(status, lines)
        else:
            caller.begin(status, b"%bcontent-length: %b\r\n" % (lines, length), has_length=True)
        self._relay(channel)

    def _relay(self, channel: Channel) -> None:
        reader, caller, frame = channel.reader, self._caller, self._passage.frame
        if part := reader.take_body():
            caller.send(frame(part) if frame and reader.status == HTTPStatus.OK else part)
        if reader.is_whole:
            self._finish(is_clean=reader.keeps_alive)
            caller.end()
        elif channel.is_open and not caller.when_writable(self._read_on):
            self._leaves_a_spare = False  # the server may finish, and start to count idle time, long before we see it
            channel.transport.pause_reading()

    def _read_on(self) -> None:
        if self._channel and self._channel.is_open:
            self._channel.transport.resume_reading()

    def _fail(self, what: str) -> None:
        name = self._passage.route.name
        message = f"{name}'s server {what}. It may have acted on the request. See `stoker logs {name}`."
        self.answer(*error(502, "bad_answer", message))

    def _finish(self, is_clean: bool) -> None:
        channel, self._channel = self._channel, None
        if channel:
            is_spare = is_clean and self._leaves_a_spare and self._is_uploaded and not channel.is_full
            if not is_spare:
                channel.close()
            self._replica.on_done(self, channel if is_spare else None)
