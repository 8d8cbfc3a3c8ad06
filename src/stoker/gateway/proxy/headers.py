"""What a request's and an answer's heads become on their way through. Framing is always written afresh."""

import base64
import binascii
import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, urlsplit

import msgspec

from stoker.gateway import tracing
from stoker.gateway.reading import Headers, Request, declared_length

MAX_HEADERS = 256

_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-connection proxy-authenticate proxy-authorization te trailer upgrade "
    b"transfer-encoding content-length".split()
)
# Servers believe these when they come from loopback, and some let them replace the path. Proxy becomes HTTP_PROXY.
_ONLY_OURS = frozenset(
    b"host expect forwarded x-real-ip x-original-url x-rewrite-url script-name x-script-name path-info proxy "
    b"x-stoker-token".split()
)
_NOT_FORWARDED = _HOP_BY_HOP | _ONLY_OURS | tracing.HEADERS  # those are written afresh
_NOT_RETURNED = _HOP_BY_HOP | {b"date", b"x-request-id"}
_TOKEN = re.compile(rb"(?:(?<![\w-])|(?<=%[0-9A-Fa-f]{2}))stk_")  # not inside a word, as it is in some JWTs by chance
_ADDRESS = re.compile(rb"(?:(?:https?:)?//(?P<host>[^/?#]*))?(?P<rest>.*)", re.IGNORECASE | re.DOTALL)
_OWN_HOSTS = (b"127.0.0.1", b"localhost", b"0.0.0.0", b"[::1]")

# Both by the name in lower case.
_Kept = dict[bytes, bytes]  # the lines that are passed on
_Own = dict[bytes, bytes]  # the values that are meant for us


class BadMessage(Exception):
    """Its text says what the sender did."""


class Front(NamedTuple):
    """The gateway as a caller sees it."""

    scheme: bytes
    host: bytes = b""  # if empty, the caller's Host header
    path: bytes = b""
    caller: bytes = b""

    def seen_from(self, peer: tuple[str, int] | None) -> "Front":
        return self._replace(caller=peer[0].removeprefix("::ffff:").encode() if peer else b"unknown")


def front_of(public_url: str | None, is_tls: bool) -> Front:
    if not public_url:
        return Front(b"https" if is_tls else b"http")
    url = urlsplit(public_url)
    host, path = url.netloc.rpartition("@")[2], url.path.rstrip("/")
    return Front(url.scheme.encode(), quote(host, safe=":[]").encode(), quote(path, safe="/%").encode())


class Outbound(msgspec.Struct, gc=False):
    lines: bytes  # all but Host
    host: bytes  # as the caller knows it
    keeps_host: bool
    has_body: bool
    is_chunked: bool
    is_last: bool  # on its connection


def outbound(request: Request, front: Front, prefix: bytes, is_whole: bool) -> Outbound:
    if len(request.headers) > MAX_HEADERS:
        raise BadMessage(f"has over {MAX_HEADERS} headers")
    kept, own = _sort_out(request.headers)
    host = front.host or own.get(b"host", b"").strip()
    lines = _lines(kept, own) + request.traced() + _forwarded_lines(front, host, prefix)
    came_in_chunks = _is_chunked(own)
    length = len(request.body) if is_whole else declared_length(request.headers)
    is_chunked = came_in_chunks and not is_whole
    if is_chunked:
        lines += b"Transfer-Encoding: chunked\r\n"
    elif came_in_chunks or length or b"content-length" in own:
        lines += b"Content-Length: %d\r\n" % length
    # A simple server doesn't read a body that it doesn't expect, and would take it for the next request.
    is_last = is_chunked or (length > 0 and request.method not in (b"POST", b"PUT", b"PATCH"))
    if request.is_websocket:
        lines += b"Upgrade: websocket\r\nConnection: Upgrade\r\n"
    elif is_last:
        lines += b"Connection: close\r\n"
    keeps_host = bool(host) and b"origin" in kept
    return Outbound(lines, host, keeps_host, is_chunked or length > 0, is_chunked, is_last)


def request_head(method: bytes, target: bytes, request: Outbound, port: int) -> bytes:
    """A guard against DNS rebinding wants the server's own address as Host, but a check of Origin wants a match."""
    host = request.host if request.keeps_host else b"127.0.0.1:%d" % port
    return b"%b %b HTTP/1.1\r\nHost: %b\r\n%b\r\n" % (method, target, host, request.lines)


def inbound(
    headers: Headers, prefix: bytes, host: bytes, port: int, trace: bytes = b""
) -> tuple[bytes, bytes | None, bool]:
    """An answer's lines without its framing, then its Content-Length, and whether it is chunked."""
    kept: _Kept = {}
    own: _Own = {}
    for name, value in headers:
        key = name.lower()
        if key in _NOT_RETURNED:
            own[key] = own[key] + b"," + value if key in own else value
        else:
            value = relocated(value, prefix, host, port) if key == b"location" else value
            kept[key] = b"".join((kept.get(key, b""), name, b": ", value, b"\r\n"))
    if (b"traceparent" in kept or b"tracestate" in kept) and tracing.has_context(trace):  # the caller's goes back
        kept = {key: lines for key, lines in kept.items() if key not in tracing.HEADERS}
    return _lines(kept, own), own.get(b"content-length"), _is_chunked(own)


def relocated(location: bytes, prefix: bytes, host: bytes, port: int) -> bytes:
    """A redirect to the server itself, as a path under the prefix. One that is already there stays."""
    address = _ADDRESS.fullmatch(location.strip())
    assert address is not None
    named, rest = address["host"], address["rest"]
    if named is None and not rest.startswith(b"/"):
        return location
    if named is not None and named.lower() not in (host.lower(), *(b"%b:%d" % (own, port) for own in _OWN_HOSTS)):
        return location
    path = b"/" + rest.lstrip(b"/\\")  # with two slashes it would name another host
    is_under = path.startswith(prefix) and path[len(prefix) : len(prefix) + 1] in (b"", b"/", b"?", b"#")
    return path if is_under else prefix + path


def _sort_out(headers: Headers) -> tuple[_Kept, _Own]:
    kept: _Kept = {}
    own: _Own = {}
    for name, value in headers:
        key = name.lower()
        if key in _NOT_FORWARDED:
            own[key] = own[key] + b"," + value if key in own else value
            continue
        if key == b"cookie" and not (value := _others_cookies(value)):
            continue
        if not (_passes_for_ours(key) or _holds_token(key, value)):
            kept[key] = b"".join((kept.get(key, b""), name, b": ", value, b"\r\n"))
    return kept, own


def _lines(kept: _Kept, own: _Own) -> bytes:
    """Without the headers that Connection names."""
    if connection := own.get(b"connection"):
        for name in connection.lower().split(b","):
            kept.pop(name.strip(), None)
    return b"".join(kept.values())


@lru_cache(maxsize=64)
def _forwarded_lines(front: Front, host: bytes, prefix: bytes) -> bytes:
    if b"," in host:
        raise BadMessage("names more than one Host")
    values = {b"For": front.caller, b"Proto": front.scheme, b"Host": host, b"Prefix": prefix}
    return b"".join(b"X-Forwarded-%b: %b\r\n" % pair for pair in values.items() if pair[1])


def _is_chunked(own: _Own) -> bool:
    coding = own.get(b"transfer-encoding")
    if coding is not None and coding.strip().lower() != b"chunked":
        raise BadMessage("used a Transfer-Encoding other than chunked")
    return coding is not None


def _passes_for_ours(key: bytes) -> bool:
    key = key.replace(b"_", b"-")  # WSGI and CGI make one variable of both spellings
    return key in _NOT_FORWARDED or key.startswith(b"x-forwarded-")


def _holds_token(key: bytes, value: bytes) -> bool:
    if key == b"authorization" and value[:6].lower() == b"basic ":
        with suppress(binascii.Error):
            value += b" " + base64.b64decode(value[6:])
    return value.find(b"stk_") >= 0 and _TOKEN.search(value) is not None


def _others_cookies(value: bytes) -> bytes:
    cookies = (cookie.strip() for cookie in value.split(b";"))
    return b"; ".join(c for c in cookies if c and not c.lower().startswith(b"stoker") and not _TOKEN.search(c))
