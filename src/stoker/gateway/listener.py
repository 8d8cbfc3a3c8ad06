"""Accepts callers' connections, and keeps their clock."""

import asyncio
import socket
import ssl
from email.utils import formatdate
from time import monotonic

from stoker.gateway.connection import Connection, Router, Shared
from stoker.gateway.crowd import Crowd
from stoker.gateway.hangups import probe_silent_callers
from stoker.gateway.proxy.headers import front_of

BACKLOG = 2048


def bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, backlog=BACKLOG, dualstack_ipv6=host == "::")


async def listen(
    bound: socket.socket,
    routes: Router,
    tls: ssl.SSLContext | None,
    public_url: str | None = None,
    crowd: Crowd | None = None,
) -> None:
    """Serve until cancelled. `crowd` is that of the process's other ports, if it has any."""
    shared = Shared(routes, front_of(public_url, is_tls=tls is not None))
    probe_silent_callers(bound)
    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(_keep_deadlines(shared))
            await (crowd or Crowd()).accept(bound, lambda: Connection(shared), shared.connections, tls)
    finally:
        for connection in list(shared.connections):
            connection.close()


async def _keep_deadlines(shared: Shared) -> None:
    while True:  # one sweep a second costs less than a timer for each request
        shared.date.header = f"date: {formatdate(usegmt=True)}\r\n".encode()
        now = monotonic()
        for connection in list(shared.connections):
            connection.check_deadline(now)
        await asyncio.sleep(1)
