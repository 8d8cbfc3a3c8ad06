"""Ends the containers of a server that has gone and is not to come back."""

import asyncio
from collections.abc import Callable

from stoker.home import Home
from stoker.pools.local.containers.pool import Containers
from stoker.pools.local.servers import Servers


def remove_containers(home: Home, on_problem: Callable[[str], None]) -> list[str]:
    """Returns their workloads' names."""

    async def remove() -> list[str]:
        containers = Containers(home.storage, Servers())
        survivors = await containers.survivors(on_problem)
        await asyncio.gather(*(survivor.discard() for survivor in survivors))
        await containers.close()
        return sorted({survivor.name for survivor in survivors})

    with home.claim():
        return asyncio.run(remove())
