"""Where notebooks are reached: on the gateway's host and with its TLS, each at a port and so an origin of its own."""

import errno
import socket
import ssl
from collections.abc import Collection
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from stoker.gateway.connection import Router
from stoker.gateway.crowd import Crowd
from stoker.gateway.listener import bind, listen
from stoker.gateway.proxy.headers import Front, front_of

_FIRST_OFFSET = 10  # from the gateway's port, so that a firewall can allow one range


@dataclass(frozen=True)
class Site:
    host: str = "127.0.0.1"
    gateway_port: int = 8750
    tls: ssl.SSLContext | None = None
    public_url: str | None = None
    api_port: int = 8751
    notebook_url: str | None = None  # with {port} in it, for a proxy that tells notebooks apart by host
    crowd: Crowd = field(default_factory=Crowd)

    def url_of(self, port: int, gateway_url: str) -> str:
        return self._public_url(port) or _url_beside(gateway_url, port)

    def bind(self, port: int) -> socket.socket:
        return bind(self.host, port)

    def bind_new(self, promised: Collection[int]) -> socket.socket:
        """Raises OSError."""
        for port in range(max(self.gateway_port + _FIRST_OFFSET, 1024), 1 << 16):
            try:
                if port not in promised:
                    return self.bind(port)
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
        return self.bind(0)

    def front(self, port: int) -> Front:
        return front_of(self._public_url(port), self.tls is not None)

    async def serve(self, bound: socket.socket, door: Router) -> None:
        """Until cancelled."""
        await listen(bound, door, self.tls, self._public_url(bound.getsockname()[1]), self.crowd)

    def _public_url(self, port: int) -> str | None:
        if self.notebook_url:
            return self.notebook_url.replace("{port}", str(port))
        return self.public_url and _url_beside(self.public_url, port)


def _url_beside(gateway_url: str, port: int) -> str:
    url = urlsplit(gateway_url)
    host = url.hostname or ""
    return f"{url.scheme}://{f'[{host}]' if ':' in host else host}:{port}"
