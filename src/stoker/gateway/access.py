"""Who may call. It is settled before a body is looked at, so a stranger wakes nothing."""

import ipaddress
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import urlsplit

from stoker.gateway.answers import Answer, error

HEADERS = frozenset([b"host", b"origin", b"authorization", b"x-stoker-token"])

Credentials = tuple[bytes, ...]  # those headers' names, each followed by its value

_SIGNED_FOR_AWS = re.compile(r"AWS4-\S+ +Credential=([^/]*)")

_NO_TOKEN = error(
    401,
    "unauthorized",
    "Send a valid token: as `Authorization: Bearer TOKEN`, as `X-Stoker-Token: TOKEN`, or as boto3's access key id.",
)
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
        verdict = self.may_call(_token(credentials), endpoint)
        return _NO_TOKEN if verdict is None else None if verdict else _FORBIDDEN

    def refusal_of_strangers(self, credentials: Credentials, is_any_public: bool) -> Answer | None:
        """For a request that names no endpoint, or none yet: any valid token will do."""
        refusal = self.refusal(credentials, None, is_any_public)
        return None if refusal is _FORBIDDEN else refusal


def is_signed_for_aws(credentials: Credentials) -> bool:
    return _SIGNED_FOR_AWS.match(_last(credentials, b"authorization")) is not None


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


def _token(credentials: Credentials) -> str:
    if token := _last(credentials, b"x-stoker-token").strip():
        return token
    authorization = _last(credentials, b"authorization")
    if signed := _SIGNED_FOR_AWS.match(authorization):
        return signed[1]  # only a token's hash is kept, so there is no secret with which to check the signature
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _last(credentials: Credentials, header: bytes) -> str:
    return dict(zip(credentials[::2], credentials[1::2], strict=True)).get(header, b"").decode("latin-1")
