"""Reads HTTP/1.1 requests from a connection's bytes, within the limits on their size."""

from collections import deque
from dataclasses import dataclass

import httptools
import msgspec

from stoker.gateway import access
from stoker.gateway.answers import Answer, error

MAX_HEAD_BYTES = 64 << 10
MAX_BODY_BYTES = 16 << 20
MAX_BUFFERED_BYTES = 256 << 20
_MOST_CREDENTIALS = 32  # a browser never repeats these headers, and each one more copies all the others

CLOSE = b"connection: close\r\n"
_KEEP_ALIVE = b"connection: keep-alive\r\n"  # only HTTP/1.0 needs it, but asking for the version costs more

_NOT_HTTP = error(400, "bad_http", "The request is not valid HTTP/1.1.")
_HEAD_TOO_LARGE = error(431, "head_too_large", f"The address and headers are over {MAX_HEAD_BYTES >> 10} KiB.")
_BODY_TOO_LARGE = error(413, "body_too_large", f"The body is over {MAX_BODY_BYTES >> 20} MiB. Split the request.")
_BUFFERS_FULL = error(429, "queue_full", f"{MAX_BUFFERED_BYTES >> 20} MiB of requests are waiting. Try again.", 1)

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
    refusal: Answer | None = None


class _Refused(Exception):
    """Stops the parser."""


class RequestReader:
    """Whoever takes a request from `requests` takes its body's size off `buffered` when done with it."""

    def __init__(self, buffered: Buffered) -> None:
        self.requests: deque[Request] = deque()
        self.target = b""  # empty between requests
        self.body = bytearray()
        self._buffered = buffered
        self._parser: httptools.HttpRequestParser | None = httptools.HttpRequestParser(self)
        self._headers: list[tuple[bytes, bytes]] = []
        self._taken_headers: object = None
        self._credentials: access.Credentials = ()
        self._head_size = 0
        self._head_is_whole = False
        self._unparsed_size = 0

    def feed(self, data: bytes) -> None:
        while self._parser:
            try:
                self._parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as upgrade:
                data = self._decline_upgrade() + data[upgrade.args[0] :]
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
        return Request(self._parser.get_method(), self.target, b"", CLOSE, self._credentials, self._headers)

    def take_expectation(self) -> bool:
        """Whether the caller is waiting to be told to send its body. True once."""
        if not self._head_is_whole or self._header(b"expect") is None:
            return False
        self._headers[:] = [header for header in self._headers if header[0].lower() != b"expect"]
        return True

    def refuse(self, answer: Answer) -> None:
        """Give up on the request being read. This answer is the connection's last."""
        if self._parser:
            self.requests.append(Request(b"", self.target, b"", CLOSE, refusal=answer))
            self.stop()

    def stop(self) -> None:
        """Ignore whatever else arrives."""
        self._buffered.size -= len(self.body)
        self._parser, self.target, self.body = None, b"", bytearray()

    def on_url(self, part: bytes) -> None:
        self.target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        self._head_size += len(name) + len(value)
        self._headers.append((name, value))
        if name.lower() in access.HEADERS and len(self._credentials) < _MOST_CREDENTIALS:
            self._credentials += (name.lower(), value)

    def on_headers_complete(self) -> None:
        self._head_is_whole = True

    def on_body(self, chunk: bytes) -> None:
        self.body += chunk
        self._unparsed_size = 0
        self._buffered.size += len(chunk)
        if len(self.body) > MAX_BODY_BYTES:
            raise _Refused(_BODY_TOO_LARGE)
        if self._buffered.size > MAX_BUFFERED_BYTES:
            raise _Refused(_BUFFERS_FULL)

    def on_message_complete(self) -> None:
        parser = self._parser
        if parser is None or parser.should_upgrade():
            return
        if self._head_size + len(self.target) > MAX_HEAD_BYTES:
            raise _Refused(_HEAD_TOO_LARGE)
        header = _KEEP_ALIVE
        if not parser.should_keep_alive():
            header, self._parser = CLOSE, None
        self.requests.append(
            Request(parser.get_method(), self.target, bytes(self.body), header, self._credentials, self._headers)
        )
        self.body.clear()
        self.target, self._headers, self._credentials, self._head_is_whole = b"", [], (), False
        self._head_size = self._unparsed_size = 0

    def _check_unfinished(self, received: int) -> None:
        """Refuse early what is bound to be refused. Most requests arrive whole, and never come here."""
        if self._unparsed_size > MAX_HEAD_BYTES or self._head_size > MAX_HEAD_BYTES:
            self.refuse(_HEAD_TOO_LARGE)
        elif self._head_is_whole and not self.body and self._declared_length() > MAX_BODY_BYTES:
            self.refuse(_BODY_TOO_LARGE)
        self._unparsed_size += received  # the parser collects an endless header without a word

    def _declared_length(self) -> int:
        # The parser has checked that it is a 64-bit number, but allows more leading zeros than int() does.
        return int((self._header(b"content-length") or b"").strip().lstrip(b"0") or 0)

    def _header(self, wanted: bytes) -> bytes | None:
        return next((value for name, value in self._headers if name.lower() == wanted), None)

    def _decline_upgrade(self) -> bytes:
        """Java's client and `curl --http2` offer HTTP/2, and the parser then skips the body.

        Returns the request's head without the offer, for a new parser to read.
        """
        assert self._parser is not None
        method, target = self._parser.get_method(), self.target
        kept = b"".join(b"%b: %b\r\n" % header for header in self._headers if header[0].lower() != b"upgrade")
        self._parser, self.target, self._headers, self._head_size = httptools.HttpRequestParser(self), b"", [], 0
        if method == b"CONNECT":
            self.refuse(_NOT_HTTP)
        return b"%b %b HTTP/1.1\r\n%b\r\n" % (method, target, kept)
