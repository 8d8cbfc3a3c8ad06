"""A request's id and its W3C trace context, as header lines that are safe to send on and to send back."""

import io
import itertools
import os
import re
from collections.abc import Iterable

HEADERS = frozenset([b"x-request-id", b"traceparent", b"tracestate"])

_ID_LINE = b"x-request-id: "
_ID = re.compile(rb"[ -~]{1,200}")
_PARENT = re.compile(rb"(?!ff)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(-[!-~]{1,200})?")
_STATE = re.compile(rb"[\t -~]{1,512}")
_TOKEN = b"stk_"  # it must reach neither a workload nor a log
_STARTS = [b"%b%08x" % (_ID_LINE, number * 0x9E3779B1 % (1 << 32)) for number in range(1, 257)]  # unlike to the eye


def _make_lines() -> list[bytes]:
    """A few hundred ids share their random part, which would cost too much to draw for each."""
    rest = f"{os.urandom(12).hex()}\r\n".encode()
    return io.BytesIO(rest.join(_STARTS) + rest).readlines()  # quicker than adding it to each


made_lines = itertools.chain.from_iterable(iter(_make_lines, None))


def lines_for(headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    """An id that is not valid is replaced, and such a context is left out."""
    given: dict[bytes, bytes] = {}
    for name, value in headers:
        if (key := name.lower()) in HEADERS and _TOKEN not in value:
            given[key] = (given[key] + b"," + value.strip() if key in given else value.strip())[:1024]
    its_id = _ID.fullmatch(given.get(b"x-request-id", b""))
    lines = b"%b%b\r\n" % (_ID_LINE, its_id[0]) if its_id else next(made_lines)
    parent = _PARENT.fullmatch(given.get(b"traceparent", b""))
    if parent and not (parent[1] and parent[0].startswith(b"00")):  # only later versions may go on
        lines += b"traceparent: %b\r\n" % parent[0]
        if state := _STATE.fullmatch(given.get(b"tracestate", b"")):
            lines += b"tracestate: %b\r\n" % state[0]
    return lines


def has_context(lines: bytes) -> bool:
    return lines.count(b"\n") > 1


def ids_in(lines: bytes) -> tuple[str, str | None]:
    """The request's, and its trace's."""
    request, parent, *_ = lines.decode().split("\r\n")
    return request[len(_ID_LINE) :], parent.split("-")[1] if parent else None
