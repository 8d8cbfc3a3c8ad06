"""Who may call. It is settled before a body is looked at, so a stranger wakes nothing."""

import ipaddress
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import urlsplit

from stoker.gateway.answers import Answer, error

HEADERS = frozenset([b"host", b"origin", b"authorization"])

Credentials = tuple[bytes, ...]  # those headers' names, each followed by its value

_NO_TOKEN = error(401, "unauthorized", "Send a valid token as `Authorization: Bearer TOKEN`.")
_NO_TOKEN = _NO_TOKEN._replace(headers=_NO_TOKEN.headers + b"www-authenticate: Bearer\r\n")
_FORBIDDEN = error(403, "forbidden", "This token may not call that. Ask the server's admin for one that may.")
_FOREIGN_HOST = error(
    403, "foreign_host", "This server answers only to localhost. Behind a proxy or a name, start it with --url."
)
_FOREIGN_ORIGIN = error(403, "foreign_origin", "Pages from other sites may not call a server that asks for no token.")


@dataclass(frozen=True)
class Access:
    # Whether this token may call this endpoint (None: read the metrics), or None for a token that is not valid.
    # With no such function, no token is needed, because only this machine can connect.
    may_call: Callable[[str, str | None], bool | None] | None = None

    def refusal(self, credentials: Credentials, endpoint: str | None, is_public: bool) -> Answer | None:
        if self.may_call is None:
            return _refuse_other_sites(credentials)
        if is_public:
            return None
        scheme, _, token = _last(credentials, b"authorization").partition(" ")
        verdict = self.may_call(token.strip(), endpoint) if scheme.lower() == "bearer" else None
        return _NO_TOKEN if verdict is None else None if verdict else _FORBIDDEN


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().rstrip(".") == "localhost"


@lru_cache(maxsize=64)
def _refuse_other_sites(credentials: Credentials) -> Answer | None:
    """Any page that the owner visits can send requests to loopback, or point a name of its own at it."""
    for name, value in zip(credentials[::2], credentials[1::2], strict=True):
        if name == b"host" and not _names_loopback(b"//" + value.strip()):
            return _FOREIGN_HOST
        if name == b"origin" and not _names_loopback(value.strip()):
            return _FOREIGN_ORIGIN
    return None


def _names_loopback(url: bytes) -> bool:
    try:
        return is_loopback(urlsplit(url.decode("ascii")).hostname or "")
    except ValueError:
        return False


def _last(credentials: Credentials, header: bytes) -> str:
    return dict(zip(credentials[::2], credentials[1::2], strict=True)).get(header, b"").decode("latin-1")
