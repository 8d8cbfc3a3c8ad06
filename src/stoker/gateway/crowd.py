"""Accepts connections. All of a server's ports draw on its one limit of open files, so they share a crowd.

When that grows too large, those who have kept the server waiting longest give way. Until then nobody does.
"""

import asyncio
import heapq
import itertools
import math
import resource
import socket
import ssl
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from time import monotonic
from typing import Protocol

STALL_SECONDS = 30  # for a caller that stops sending its request, or stops reading its answer
SLOWEST_BYTES_A_SECOND = 8 << 10  # a caller falls behind below this
_GRACE_SECONDS = 1  # for a newcomer to send its request
_PAUSE_SECONDS = 0.05
_ARRIVALS_BETWEEN_LOOKS = 32


class Guest(Protocol):
    def behind_since(self) -> float:
        """Since when it has kept the server waiting. Infinity while it is the one that waits."""

    def drop(self) -> None: ...


def caught_up(behind_since: float, moved_bytes: int, now: float) -> float:
    """A trickle makes up for little, and a burst buys no time in advance."""
    return min(now, behind_since + moved_bytes / SLOWEST_BYTES_A_SECOND)


def laggards(guests: Iterable[Guest], most: int, now: float) -> list[Guest]:
    late = (guest for guest in guests if guest.behind_since() <= now - _GRACE_SECONDS)
    return heapq.nsmallest(most, late, key=lambda guest: guest.behind_since())


def capacity() -> float:
    """A third of the limit, since a proxied request takes a second connection, and the server needs files too."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return math.inf if limit == resource.RLIM_INFINITY else limit // 3


class _Arrival:
    """A connection that has no protocol yet. Under TLS that lasts until the caller has shaken hands."""

    def __init__(self, accepted: socket.socket) -> None:
        self._socket, self._since = accepted, monotonic()

    def behind_since(self) -> float:
        return self._since

    def drop(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    async def admit(self, make_protocol: Callable[[], asyncio.Protocol], tls: ssl.SSLContext | None) -> None:
        patience = STALL_SECONDS if tls else None
        try:
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await asyncio.get_running_loop().connect_accepted_socket(
                make_protocol, self._socket, ssl=tls, ssl_handshake_timeout=patience
            )
        except OSError:
            self._socket.close()


class Crowd:
    def __init__(self) -> None:
        self._welcomed = itertools.count(1)
        self._arrivals: dict[_Arrival, asyncio.Task[None]] = {}
        self._ports: dict[socket.socket, Collection[Guest]] = {}

    async def accept(
        self,
        bound: socket.socket,
        make_protocol: Callable[[], asyncio.Protocol],
        guests: Collection[Guest],
        tls: ssl.SSLContext | None,
    ) -> None:
        """Until cancelled, and then the port is closed. The protocols keep themselves in `guests` while connected."""
        self._ports[bound] = guests
        bound.setblocking(False)

        def make_while_open() -> asyncio.Protocol:
            if bound not in self._ports:
                raise ConnectionAbortedError
            return make_protocol()

        try:
            while True:
                self._welcome(await self._next(bound), make_while_open, tls)
                if next(self._welcomed) % _ARRIVALS_BETWEEN_LOOKS == 0:
                    await asyncio.sleep(0)
                    await self._thin_out()
        finally:
            del self._ports[bound]
            bound.close()

    async def _next(self, bound: socket.socket) -> socket.socket:
        while True:
            try:
                with suppress(BlockingIOError):
                    return bound.accept()[0]
                return (await asyncio.get_running_loop().sock_accept(bound))[0]
            except ConnectionError:  # it has left already
                await asyncio.sleep(0)
            except OSError:  # no file can be opened; the caller waits in the kernel's queue
                await _drop_laggards(self._everyone())

    def _welcome(
        self, accepted: socket.socket, make_protocol: Callable[[], asyncio.Protocol], tls: ssl.SSLContext | None
    ) -> None:
        arrival = _Arrival(accepted)
        self._arrivals[arrival] = task = asyncio.create_task(arrival.admit(make_protocol, tls))
        task.add_done_callback(lambda _: self._arrivals.pop(arrival))

    async def _thin_out(self) -> None:
        """Those who wait for answers are not held against newcomers. Their number has limits of its own."""
        until = monotonic() + 2 * _GRACE_SECONDS  # many who are all quick are no reason to keep the next one out
        while len(self._arrivals) + sum(map(len, self._ports.values())) > (most := capacity()):
            behind = [guest for guest in self._everyone() if guest.behind_since() < math.inf]
            if len(behind) <= most / 2 or monotonic() > until:
                return
            await _drop_laggards(behind)

    def _everyone(self) -> list[Guest]:
        return [*self._arrivals, *(guest for guests in self._ports.values() for guest in guests)]


async def _drop_laggards(guests: list[Guest]) -> None:
    """Many at a time, since finding them means looking at all."""
    for guest in laggards(guests, len(guests) // 4 + 1, monotonic()):
        guest.drop()
    await asyncio.sleep(_PAUSE_SECONDS)
