"""Finds a server's replica for `stoker exec`, which wakes it and keeps it awake as a request would."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic

from stoker.control.access.tokens import require_owner
from stoker.control.endpoints.endpoint import Endpoint
from stoker.control.endpoints.refusals import waiting_for
from stoker.control.errors import Conflict
from stoker.control.registry import Registry
from stoker.pools.interface import Server
from stoker.store.records import TokenRecord

_LOOK_SECONDS = 0.02


@asynccontextmanager
async def entered(registry: Registry, name: str, who: TokenRecord) -> AsyncIterator[Server]:
    endpoint = registry.find(name)
    require_owner(who, endpoint.record.owner, name)
    endpoint.route.open_requests += 1
    try:
        while (server := _server_of(endpoint)) is None:  # noqa: ASYNC110
            await asyncio.sleep(_LOOK_SECONDS)
        registry.services.journal.event(name, f"entered by {who.holder}")
        yield server
    finally:
        endpoint.route.finish(monotonic())


def _server_of(endpoint: Endpoint) -> Server | None:
    """One that is not ready will do, since that may be what is to be looked into."""
    name, main = endpoint.name, endpoint.rollout.main
    if not main.version.spec.is_server:
        raise Conflict(f"{name} is a Python model. `stoker exec` is for commands and containers.")
    if main.is_retired:
        raise Conflict(f"{name} is being removed, or the server is stopping.")
    live = [slot for slot in main.slots if slot.stage.is_live]
    for slot in (*main.ready(), *live):
        if isinstance(slot.replica, Server):
            return slot.replica
    if live and all(slot.is_blocked for slot in live):
        raise Conflict(f"{name} is not running, and is waiting for {waiting_for(main).removesuffix('.')}.")
    if not live:
        if not endpoint.duty.is_open:
            raise Conflict(f"{name} is {endpoint.state}. Run `stoker start {name}` first.")
        if main.failure:
            raise Conflict(f"{name} can't start: {main.failure}")
        main.is_summoned = True
        endpoint.poke()
    return None
