"""Reads HTTP/1.1 requests from a connection's bytes, within the limits on their size."""

from collections import deque
from dataclasses import dataclass

import httptools

from stoker.gateway.answers import Answer, error

MAX_HEAD_BYTES = 64 << 10
MAX_BODY_BYTES = 16 << 20
MAX_BUFFERED_BYTES = 256 << 20

CLOSE = b"connection: close\r\n"
_FRAMING = {b"content-length", b"transfer-encoding", b"expect"}

_NOT_HTTP = error(400, "bad_http", "The request is not valid HTTP/1.1.")
_HEAD_TOO_LARGE = error(431, "head_too_large", f"The address and headers are over {MAX_HEAD_BYTES >> 10} KiB.")
_BODY_TOO_LARGE = error(413, "body_too_large", f"The body is over {MAX_BODY_BYTES >> 20} MiB. Split the request.")
_BUFFERS_FULL = error(429, "queue_full", f"{MAX_BUFFERED_BYTES >> 20} MiB of requests are waiting. Try again.", 1)


@dataclass
class Buffered:
    """The size of all open requests' bodies, on every connection."""

    size: int = 0


@dataclass(slots=True)
class Request:
    method: bytes
    target: bytes
    body: bytes
    connection_header: bytes  # for its answer
    refusal: Answer | None = None


class _Refused(Exception):
    """Stops the parser."""


class RequestReader:
    """Whoever takes a request from `requests` takes its body's size off `buffered` when done with it."""

    def __init__(self, buffered: Buffered) -> None:
        self.requests: deque[Request] = deque()
        self.wants_continue = False
        self.target = b""  # empty between requests
        self.body = bytearray()
        self._buffered = buffered
        self._parser: httptools.HttpRequestParser | None = httptools.HttpRequestParser(self)
        self._framing: dict[bytes, bytes] = {}
        self._head_size = self._unparsed_size = 0

    def feed(self, data: bytes) -> None:
        self._unparsed_size += len(data)
        limit = MAX_HEAD_BYTES + len(data)
        while self._parser:
            try:
                self._parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as upgrade:
                data = self._decline_upgrade() + data[upgrade.args[0] :]
            except httptools.HttpParserError as failure:
                cause = failure.__context__
                self.refuse(cause.args[0] if isinstance(cause, _Refused) else _NOT_HTTP)
        if self._unparsed_size > limit:  # endless headers, which the parser is collecting
            self.refuse(_HEAD_TOO_LARGE)

    def refuse(self, answer: Answer) -> None:
        """Give up on the request being read. This answer is the connection's last."""
        if self._parser:
            self.requests.append(Request(b"", self.target, b"", CLOSE, answer))
            self.stop()

    def stop(self) -> None:
        """Ignore whatever else arrives."""
        self._buffered.size -= len(self.body)
        self._parser, self.target, self.body, self.wants_continue = None, b"", bytearray(), False

    def on_url(self, part: bytes) -> None:
        self.target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        self._head_size += len(name) + len(value)
        if (name := name.lower()) in _FRAMING:
            self._framing[name] = value

    def on_headers_complete(self) -> None:
        self._unparsed_size = 0
        if self._head_size + len(self.target) > MAX_HEAD_BYTES:
            raise _Refused(_HEAD_TOO_LARGE)
        if int(self._framing.get(b"content-length", 0)) > MAX_BODY_BYTES:
            raise _Refused(_BODY_TOO_LARGE)
        self.wants_continue = b"expect" in self._framing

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
        if parser.should_keep_alive():
            header = b"" if parser.get_http_version() == "1.1" else b"connection: keep-alive\r\n"
        else:
            header, self._parser = CLOSE, None
        self.requests.append(Request(parser.get_method(), self.target, bytes(self.body), header))
        self.target, self.wants_continue, self._head_size = b"", False, 0
        self._framing.clear()
        self.body.clear()

    def _decline_upgrade(self) -> bytes:
        """Java's client and `curl --http2` offer HTTP/2, and the parser then skips the body.

        Returns the request's head without the offer, for a new parser to read.
        """
        assert self._parser is not None
        method, target = self._parser.get_method(), self.target
        self._parser, self.target, self._head_size = httptools.HttpRequestParser(self), b"", 0
        if method == b"CONNECT":
            self.refuse(_NOT_HTTP)
        headers = b"".join(b"%b: %b\r\n" % header for header in self._framing.items())
        return b"%b %b HTTP/1.1\r\n%b\r\n" % (method, target, headers)
