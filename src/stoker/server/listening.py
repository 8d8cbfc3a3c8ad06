"""The server's two ports, and the addresses that they are known by."""

import errno
import ipaddress
import re
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from stoker.gateway.access import is_loopback
from stoker.gateway.crowd import Crowd
from stoker.gateway.listener import bind
from stoker.gateway.notebooks.site import Site
from stoker.host.open_files import allow_many_connections
from stoker.server.settings import Settings
from stoker.spec.errors import SpecError


@dataclass(frozen=True)
class Listening:
    gateway: socket.socket
    api: socket.socket
    tls: ssl.SSLContext | None
    certificate: str | None  # the server's own, in PEM
    public_url: str | None
    notebook_url: str | None = None
    crowd: Crowd = field(default_factory=Crowd)

    @property
    def is_private(self) -> bool:
        """Whether only this machine can call. A public address means that a proxy lets others in."""
        hosts = [self.gateway.getsockname()[0], urlsplit(self.public_url or "//localhost").hostname or ""]
        return all(map(is_loopback, hosts))

    @property
    def site(self) -> Site:
        host, port = self.gateway.getsockname()[:2]
        return Site(host, port, self.tls, self.public_url, self.api.getsockname()[1], self.notebook_url, self.crowd)

    def api_url(self) -> str:
        return self._url(self.api, None)

    def certified_api_url(self) -> str | None:
        """By the name in --url, since a certificate is seldom for loopback and a browser holds it to its names."""
        bound, port = self.api.getsockname()[:2]
        if not (self.tls and self.public_url) or is_loopback(bound):
            return None
        return self._written(urlsplit(self.public_url).hostname or bound, port)

    def gateway_url(self, known_as: str | None) -> str:
        return self.public_url or self._url(self.gateway, known_as)

    def _url(self, bound: socket.socket, known_as: str | None) -> str:
        host, port = bound.getsockname()[:2]
        if ipaddress.ip_address(host).is_unspecified:
            host = known_as or "127.0.0.1"
        return self._written(host, port)

    def _written(self, host: str, port: int) -> str:
        return f"{'https' if self.tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


@contextmanager
def listen(settings: Settings, before: Settings | None = None) -> Iterator[Listening]:
    """For a port of 0, the one from `before` is as good as any other."""
    allow_many_connections()
    tls, certificate = _load_certificate(settings)
    with (
        _bind(settings.host, settings.port, before.port if before else 0, "--port") as gateway,
        _bind(settings.host, settings.api_port, before.api_port if before else 0, "--api-port") as api,
    ):
        public_url = settings.url.rstrip("/") if settings.url else None
        yield Listening(gateway, api, tls, certificate, public_url, settings.notebook_url)


def _bind(host: str, port: int, preferred: int, option: str) -> socket.socket:
    with suppress(OSError):
        return bind(host, port or preferred)
    try:
        return bind(host, port)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SpecError(f"Port {port} is in use. Choose another with {option}.") from None
        raise SpecError(f"Port {port} of {host} can't be opened: {error}. Check --host and {option}.") from None


def _load_certificate(settings: Settings) -> tuple[ssl.SSLContext | None, str | None]:
    if not (settings.tls_cert or settings.tls_key):
        return None, None
    if not (settings.tls_cert and settings.tls_key):
        raise SpecError("TLS needs both --tls-cert and --tls-key.")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password=b"")
        chain = Path(settings.tls_cert).read_text(errors="replace")
    except OSError as error:
        raise SpecError(
            f"{settings.tls_cert} and {settings.tls_key} can't be used for TLS: {error}. They must be a PEM "
            "certificate and its own key, with no passphrase."
        ) from None
    own = re.search(r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", chain, re.DOTALL)
    return context, own[0] if own else None
