"""Watches over a server from the moment that it is ready."""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING

from stoker.gateway.proxy.upstream import Upstream
from stoker.pools.interface import Server
from stoker.spec.units import format_duration

if TYPE_CHECKING:
    from stoker.control.endpoints.fleet import Fleet
    from stoker.control.endpoints.slot import Slot

_CHECK_SECONDS = 10
_DOUBT_SECONDS = 0.05


class Tending:
    def __init__(
        self, fleet: "Fleet", slot: "Slot", server: Server, link: Upstream, on_end: Callable[[], None]
    ) -> None:
        self._fleet, self._slot, self._server, self._link = fleet, slot, server, link
        duties = (self._await_end(on_end), self._check_health(), self._settle_doubts())
        self._tasks = [asyncio.create_task(duty) for duty in duties]

    def limit_the_drain(self) -> None:
        """A WebSocket or an endless stream would otherwise hold the card for good."""
        self._tasks.append(asyncio.create_task(self._cut_off_after(self._fleet.policy.drain_timeout)))

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _await_end(self, on_end: Callable[[], None]) -> None:
        await self._server.ending()
        on_end()

    async def _check_health(self) -> None:
        fleet, server, well_at = self._fleet, self._server, monotonic()
        if not fleet.is_known_to_be_exposed and await server.is_exposed():
            fleet.is_known_to_be_exposed = True
            fleet.reporter.event(
                "other machines can reach it past the gateway. Have it listen on 127.0.0.1", is_warning=True
            )
        while True:
            await asyncio.sleep(min(_CHECK_SECONDS, fleet.policy.predict_timeout / 4))
            if is_healthy := await server.is_healthy():
                well_at = monotonic()
            elif is_healthy is None:  # one that takes a request at a time can't answer a probe while it works
                well_at = max(well_at, self._link.last_heard)
            if not is_healthy and monotonic() > well_at + (limit := fleet.policy.predict_timeout):
                self._slot.give_up(f"was unhealthy for {format_duration(limit)} ({server.trouble})")
                return

    async def _settle_doubts(self) -> None:
        while await self._link.in_doubt.wait():
            if await self._server.is_healthy() is not None:  # any answer shows that it is there
                self._link.vouch()
            await asyncio.sleep(_DOUBT_SECONDS)

    async def _cut_off_after(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        self._fleet.reporter.event(
            f"cut off requests still open after {format_duration(seconds)} (`drain_timeout`)", is_warning=True
        )
        self._slot.abort(503, "drain_timeout", "The server had to go before it answered.")
