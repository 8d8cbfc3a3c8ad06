"""Watches over a server that is ready."""

import asyncio
from collections.abc import Callable
from time import monotonic

from stoker.gateway.proxy.upstream import Upstream
from stoker.pools.interface import Server

_CHECK_SECONDS = 10


async def until_unwell(server: Server, link: Upstream, patience: Callable[[], float]) -> None:
    """Returns once its health route has failed for that long.

    A server that takes one request at a time can't answer a probe while it works, so its other answers count too.
    """
    well_at = monotonic()
    while monotonic() < well_at + patience():
        await asyncio.sleep(min(_CHECK_SECONDS, patience() / 4))
        if (is_healthy := await server.is_healthy()) is None:
            well_at = max(well_at, link.last_heard)
        elif is_healthy:
            well_at = monotonic()
