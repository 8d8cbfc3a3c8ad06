"""A server that sleeps in place: its process stays, and so does whatever it leaves on its cards."""

import asyncio
from time import monotonic
from typing import TYPE_CHECKING

from stoker.control.claim import Claim
from stoker.control.cost.tab import seats_of
from stoker.core.endpoints.lifecycle import Stage
from stoker.core.room.turns import Holder, Rank
from stoker.pools.interface import Server
from stoker.spec.units import format_size

if TYPE_CHECKING:
    from stoker.control.endpoints.fleet import Fleet


class Dozer:
    def __init__(self, fleet: "Fleet", server: Server, claim: Claim | None) -> None:
        self.server, self.claim = server, claim
        self.stage = Stage.LEAVING
        self.ready_at = monotonic()
        self.is_called = False  # a slot waits for room in which to wake it
        self.settled = asyncio.Event()  # it is asleep, or has gone
        self._fleet = fleet
        self._outcome: asyncio.Future[bool] = asyncio.get_running_loop().create_future()  # whether it is woken
        if claim:
            claim.tenant = self
        fleet.dozers.append(self)
        self.task = asyncio.create_task(self._live())

    def end(self) -> None:
        if not self._outcome.done():
            self.stage = Stage.LEAVING
            self._outcome.set_result(False)

    def hand_over(self) -> Server | None:
        """None if it is ending."""
        if self._outcome.done():
            return None
        self._outcome.set_result(True)
        return self.server

    def as_holder(self, claim: Claim) -> Holder:
        fleet = self._fleet
        what = (claim.id, fleet.name, claim.need, claim.cards, self.stage, Rank.SPARE, fleet.policy.priority)
        return Holder(*what, last_used=self.ready_at)

    def make_room_for(self, name: str) -> None:
        self._fleet.reporter.event(f"ended in its sleep to make room for {name}")
        self.end()

    def was_seen_using(self, memory: int) -> None:
        """Its peak has been learnt while it ran."""

    async def _live(self) -> None:
        fleet = self._fleet
        sleeping = asyncio.create_task(self._sleep())
        tab = fleet.open_tab(lambda: seats_of([self.claim]))
        tab.set_running(lambda _: 0)
        try:
            is_woken = await asyncio.shield(self._outcome)
            sleeping.cancel()
            if not is_woken:
                await self.server.stop()
                if self.claim:
                    await fleet.services.room.release(self.claim)
        finally:
            sleeping.cancel()
            tab.close()
            fleet.dozers.remove(self)
            self.settled.set()
            fleet.on_change()

    async def _sleep(self) -> None:
        fleet = self._fleet
        if problem := await self.server.post(fleet.version.spec.sleep_route or "", fleet.policy.start_timeout):
            fleet.reporter.event(f"can't sleep in place, since {problem}; ending it instead", is_warning=True)
        else:
            if self.claim:
                await fleet.services.room.shrink(self.claim)
                fleet.reporter.event(f"keeps {format_size(self.claim.need.memory or 0)} of GPU memory in its sleep")
            if not self._outcome.done():
                self.stage = Stage.DOZING
                self.settled.set()
            fleet.reporter.event(f"it {await self.server.ending()} in its sleep", is_warning=True)
        self.end()
