"""Reads HTTP/1.1 requests from a connection's bytes, within the limits on their size."""

from collections import deque
from dataclasses import dataclass
from time import monotonic

import httptools
import msgspec

from stoker.gateway import access, tracing
from stoker.gateway.answers import Answer, error

MAX_HEAD_BYTES = 64 << 10
MAX_HEADERS = 1024  # each costs far more memory than its text
MAX_SENT_AHEAD = 512  # and so does each request that waits for the one before it
MAX_BODY_BYTES = 16 << 20
MAX_BUFFERED_BYTES = 256 << 20
_MOST_CREDENTIALS = 32  # a browser never repeats these headers, and each one more copies all the others
_BODY_CAME = -1
_NOTED = access.HEADERS | tracing.HEADERS

CLOSE = b"connection: close\r\n"
_KEEP_ALIVE = b"connection: keep-alive\r\n"  # only HTTP/1.0 needs it, but asking for the version costs more

_NOT_HTTP = error(400, "bad_http", "The request is not valid HTTP/1.1.")
HEAD_TOO_LARGE = error(
    431, "head_too_large", f"The address and headers are over {MAX_HEAD_BYTES >> 10} KiB, or {MAX_HEADERS:,} lines."
)
_BODY_TOO_LARGE = error(413, "body_too_large", f"The body is over {MAX_BODY_BYTES >> 20} MiB. Split the request.")
BUFFERS_FULL = error(429, "queue_full", f"{MAX_BUFFERED_BYTES >> 20} MiB of requests are waiting. Try again.", 1)

Headers = list[tuple[bytes, bytes]]


@dataclass
class Buffered:
    """The size of all open requests' bodies, on every connection."""

    size: int = 0


class Request(msgspec.Struct, gc=False):
    method: bytes
    target: bytes
    body: bytes
    connection_header: bytes  # for its answer
    credentials: access.Credentials = ()
    headers: Headers = msgspec.field(default_factory=list)  # as received
    trace: bytes = b""  # its id and trace context, as header lines
    began: float = 0  # when its head had arrived
    refusal: Answer | None = None
    is_websocket: bool = False
    is_logged: bool = False

    def traced(self) -> bytes:
        """Its `trace`, with a new id if the caller gave none. A model's plain success is spared the cost of one."""
        self.trace = self.trace or next(tracing.made_lines)
        return self.trace


def header(headers: Headers, wanted: bytes) -> bytes | None:
    return next((value for name, value in headers if name.lower() == wanted), None)


def declared_length(headers: Headers) -> int:
    # The parser has checked that it is a 64-bit number, but allows more leading zeros than int() does.
    return int((header(headers, b"content-length") or b"").strip().lstrip(b"0") or 0)


class _Refused(Exception):
    """Stops the parser."""


class RequestReader:
    """Whoever takes a request from `requests` takes its body's size off `buffered` when done with it."""

    def __init__(self, buffered: Buffered) -> None:
        self.requests: deque[Request] = deque()
        self.target = b""  # empty between requests
        self.body = bytearray()
        self.is_streamed = False  # the body is being taken in parts, so its size is no matter
        self._buffered = buffered
        self._last_parser = httptools.HttpRequestParser(self)
        self._parser: httptools.HttpRequestParser | None = self._last_parser  # None once it has stopped
        self._is_websocket = False  # all that follows such a head counts as its body
        self._headers: list[tuple[bytes, bytes]] = []
        self._taken_headers: object = None
        self._credentials: access.Credentials = ()
        self._is_traced = False  # by its caller
        self._trace, self._began = b"", 0.0
        self._may_be_large = False
        self._head_is_whole = False
        self._unparsed_size = 0

    @property
    def is_http_10(self) -> bool:
        return self._last_parser.get_http_version() < "1.1"

    def feed(self, data: bytes) -> None:
        self._may_be_large = len(data) > MAX_HEAD_BYTES or self.target != b""
        while self._parser:
            if self._is_websocket:
                self.body += data
                self._buffered.size += len(data)
                self._unparsed_size = _BODY_CAME
                break
            try:
                self._parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as upgrade:
                self._is_websocket = self._asks_for_websocket()
                data = (b"" if self._is_websocket else self._decline_upgrade()) + data[upgrade.args[0] :]
            except httptools.HttpParserError as failure:
                cause = failure.__context__
                self.refuse(cause.args[0] if isinstance(cause, _Refused) else _NOT_HTTP)
        if self.target:
            self._check_unfinished(len(data))

    def take_head(self) -> Request | None:
        """The request whose body is still arriving, without that. Given once."""
        if not (self._parser and self._head_is_whole) or self._taken_headers is self._headers:
            return None
        self._taken_headers = self._headers
        head = Request(self._parser.get_method(), self.target, b"", CLOSE, self._credentials, self._headers)
        head.trace, head.began, head.is_websocket = self._trace, self._began, self._is_websocket
        return head

    def return_head(self) -> None:
        """Undo take_head(), while none of the body has been taken."""
        self._taken_headers, self.is_streamed = None, False

    def keep_body(self) -> None:
        """The request whose head was taken is wanted whole."""
        if self._is_websocket:
            self._is_websocket, rest = False, self.take_body()
            self.feed(self._decline_upgrade() + rest)
        elif declared_length(self._headers) > MAX_BODY_BYTES:
            self.refuse(_BODY_TOO_LARGE)

    def take_body(self) -> bytes:
        """What has arrived of it. The last part comes in `requests`, as a request's body."""
        part, self.body = bytes(self.body), bytearray()
        self._buffered.size -= len(part)
        return part

    def take_last_part(self) -> Request:
        last, self.is_streamed = self.requests.popleft(), False
        self._buffered.size -= len(last.body)
        return last

    def take_expectation(self) -> bool:
        """Whether the caller is waiting to be told to send its body. True once."""
        if not self._head_is_whole or header(self._headers, b"expect") is None or self.is_http_10:
            return False
        self._headers[:] = [each for each in self._headers if each[0].lower() != b"expect"]
        return True

    def refuse(self, answer: Answer) -> None:
        """Give up on the request being read. This answer is the connection's last."""
        if self._parser:
            trace = self._trace if self._head_is_whole else tracing.lines_for(self._headers)
            self.requests.append(Request(b"", self.target, b"", CLOSE, trace=trace, refusal=answer))
            self.stop()

    def stop(self) -> None:
        """Ignore whatever else arrives."""
        self._buffered.size -= len(self.body)
        self.body = bytearray()
        self._parser, self.target, self._headers = None, b"", []

    def shed_excess(self) -> None:
        """The last answer says that the connection closes, which tells the caller to send the rest again."""
        self.stop()
        while len(self.requests) > MAX_SENT_AHEAD:
            self._buffered.size -= len(self.requests.pop().body)
        self.requests[-1].connection_header = CLOSE

    def discard(self) -> None:
        """Stop, and forget the requests that have not been taken."""
        self.stop()
        self._buffered.size -= sum(len(request.body) for request in self.requests)
        self.requests.clear()
        self.is_streamed = False

    def on_url(self, part: bytes) -> None:
        self.target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._head_is_whole:  # a trailer, which must not pass for a header
            return
        self._headers.append((name, value))
        if (key := name.lower()) in _NOTED:
            if key in tracing.HEADERS:
                self._is_traced = True
            elif len(self._credentials) < _MOST_CREDENTIALS:
                self._credentials += (key, value)

    def on_headers_complete(self) -> None:
        if len(self._headers) > MAX_HEADERS or (self._may_be_large and self._head_size() > MAX_HEAD_BYTES):
            raise _Refused(HEAD_TOO_LARGE)
        self._head_is_whole, self._began = True, monotonic()
        if self._is_traced:
            self._trace, self._is_traced = tracing.lines_for(self._headers), False
        else:
            self._trace = b""

    def on_body(self, chunk: bytes) -> None:
        self.body += chunk
        self._unparsed_size = _BODY_CAME
        self._buffered.size += len(chunk)
        if len(self.body) > MAX_BODY_BYTES:
            raise _Refused(_BODY_TOO_LARGE)
        if self._buffered.size > MAX_BUFFERED_BYTES and not self.is_streamed:
            raise _Refused(BUFFERS_FULL)

    def on_message_complete(self) -> None:
        parser = self._parser
        if parser is None or parser.should_upgrade():
            return
        connection = _KEEP_ALIVE
        if not parser.should_keep_alive():
            connection, self._parser = CLOSE, None
        body = b"" + self.body  # quicker than bytes()
        method = parser.get_method()
        self.requests.append(
            Request(method, self.target, body, connection, self._credentials, self._headers, self._trace, self._began)
        )
        self.body.clear()
        self.target, self._headers, self._credentials, self._head_is_whole = b"", [], (), False
        self._unparsed_size = 0

    def _check_unfinished(self, received: int) -> None:
        """Refuse early what is bound to be refused. Most requests arrive whole, and never come here."""
        if self._unparsed_size > MAX_HEAD_BYTES or len(self._headers) > MAX_HEADERS:
            self.refuse(HEAD_TOO_LARGE)
        # The parser collects an endless header without a word.
        self._unparsed_size = 0 if self._unparsed_size == _BODY_CAME else self._unparsed_size + received

    def _head_size(self) -> int:
        return len(self.target) + sum(len(name) + len(value) for name, value in self._headers)

    def _asks_for_websocket(self) -> bool:
        headers = self._headers
        has_body = declared_length(headers) > 0 or header(headers, b"transfer-encoding") is not None
        is_get = self._last_parser.get_method() == b"GET"
        return is_get and not has_body and (header(headers, b"upgrade") or b"").strip().lower() == b"websocket"

    def _decline_upgrade(self) -> bytes:
        """Java's client and `curl --http2` offer HTTP/2, and the parser then skips the body.

        Returns the request's head without the offer, for a new parser to read.
        """
        method, target = self._last_parser.get_method(), self.target
        kept = b"".join(b"%b: %b\r\n" % each for each in self._headers if each[0].lower() != b"upgrade")
        self._parser = self._last_parser = httptools.HttpRequestParser(self)
        self.target, self._headers, self._credentials, self._head_is_whole = b"", [], (), False
        if method == b"CONNECT":
            self.refuse(_NOT_HTTP)
        return b"%b %b HTTP/1.1\r\n%b\r\n" % (method, target, kept)
