"""Keeps a running machine from powering itself off."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress

from stoker.background import wait_at_most
from stoker.core.machines.renting import RENEWAL_SECONDS, lease_end
from stoker.pools.interface import StartFailed
from stoker.pools.machines.interface import Unreachable
from stoker.pools.machines.rented.means import Means, Renew

_RETRY_SECONDS = 5


class Lease:
    def __init__(self, means: Means, stretch: Callable[[], float], on_change: Callable[[], None]) -> None:
        self.problem: str | None = None
        self.renewed_at: float | None = None
        self._means, self._stretch, self._on_change = means, stretch, on_change
        self._keeping: asyncio.Task[None] | None = None
        self._is_due = asyncio.Event()

    async def take_up(self, renew: Renew) -> None:
        """Over a new connection. Raises Unreachable or StartFailed."""
        self.drop()
        await self._renew(renew)
        self.keep_up(renew)

    def keep_up(self, renew: Renew) -> None:
        self.drop()
        self._keeping = asyncio.create_task(self._keep(renew))

    def renew_now(self) -> None:
        self._is_due.set()

    def drop(self) -> None:
        self.problem = None
        if self._keeping:
            self._keeping.cancel()

    async def _keep(self, renew: Renew) -> None:
        while True:
            await wait_at_most(_RETRY_SECONDS if self.problem else RENEWAL_SECONDS, self._is_due)
            self._is_due.clear()
            try:
                await self._renew(renew)
            except (Unreachable, StartFailed) as failure:
                self.problem = str(failure)
                self._on_change()

    async def _renew(self, renew: Renew) -> None:
        records, stretched_until, now = self._means.records, self._stretch(), self._means.clock()
        until = lease_end(stretched_until, now)
        # It shrinks as soon as it is asked to, and has grown only once it says so.
        records.amend(stretched_until=min(stretched_until, records.tenancy.stretched_until))
        try:
            async with asyncio.timeout(RENEWAL_SECONDS):
                await renew(math.ceil(until - now))
        except TimeoutError:
            raise Unreachable("It did not answer when its lease was to be renewed.") from None
        self.renewed_at = now
        records.amend(lease_until=until, stretched_until=stretched_until)
        with suppress(OSError):
            await records.keep()
        self.problem = None
        self._on_change()
