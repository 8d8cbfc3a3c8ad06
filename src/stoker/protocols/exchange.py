"""What every protocol starts from and arrives at."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

JSON = b"content-type: application/json\r\n"
# The last header keeps an nginx in front from collecting the events.
EVENTS = b"content-type: text/event-stream\r\ncache-control: no-cache\r\nx-accel-buffering: no\r\n"

_PARAMETER = re.compile(r';\s*([^\s;=]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^;]*))')


@dataclass(frozen=True)
class Posted:
    """A request, with all that a translation needs to know."""

    model: str  # as the caller named it
    body: bytes
    headers: Mapping[str, str]  # by lower-case name
    id: str
    time: int

    @property
    def content_type(self) -> str:
        return self.headers.get("content-type", "")


class Reply:
    """How a replica's answer goes to the caller. This one leaves it as it is."""

    stream_headers: bytes | None = None  # None unless the caller expects a stream

    def whole(self, result: bytes) -> tuple[bytes, bytes]:
        """The body and the headers."""
        return result, JSON

    def piece(self, chunk: bytes) -> bytes:
        """This and ending() are called only if it has `stream_headers`."""
        raise NotImplementedError

    def ending(self, result: bytes) -> bytes:
        raise NotImplementedError

    def breaking_off(self, error_body: bytes) -> bytes:
        """The end of a stream that failed after it had begun."""
        return event(error_body)


class Exchange(NamedTuple):
    payload: bytes  # for the replica
    reply: Reply


def event(data: bytes) -> bytes:
    return b"data: %b\n\n" % data


def parse_header(value: str) -> tuple[str, dict[str, str]]:
    """What it names, in lower case, and its parameters. The `email` package raises on some that are malformed."""
    value = value[:1024]
    parameters = {name.lower(): quoted or plain.strip() for name, quoted, plain in _PARAMETER.findall(value)}
    return value.partition(";")[0].strip().lower(), parameters
