"""The server's presence on a running VM, from the first connection until one of them leaves."""

import asyncio
from typing import TYPE_CHECKING

from stoker.core.holdup import Holdup
from stoker.core.machines.phases import TAKEN_BACK
from stoker.core.machines.rental import Order
from stoker.pools.interface import StartFailed
from stoker.pools.machines.arrival import GpuTestFailed
from stoker.pools.machines.interface import Departure
from stoker.pools.machines.rented.lease import Lease
from stoker.pools.machines.rented.means import Means
from stoker.pools.machines.rented.tracker import Tracker
from stoker.pools.machines.stay import Stay
from stoker.spec.units import format_duration

if TYPE_CHECKING:
    from stoker.pools.machines.rented.machine import RentedMachine

_RETRY_SECONDS = 15
_SET_UP_SECONDS = 3600  # its lease is renewed meanwhile, and a download or a package's script may hang
_NOTICE_SECONDS = 300  # longer than any cloud's warning


class Boarding:
    def __init__(self, means: Means, tracker: Tracker, machine: "RentedMachine") -> None:
        self.address: str | None = None
        self.holdup: Holdup | None = None  # while it is being set up
        self.lease = Lease(means, lambda: machine.stretched_until, machine.stir)
        self._means, self._tracker, self._machine, self._records = means, tracker, machine, means.records
        self._stay: Stay | None = None
        self._task: asyncio.Task[None] | None = None
        self._has_rejoined = asyncio.Event()

    @property
    def stay(self) -> Stay | None:
        return self._stay if self._stay and not self._stay.ended.done() else None

    @property
    def is_under_way(self) -> bool:
        return self._task is not None

    @property
    def has_notice(self) -> bool:
        return bool(self._stay and self._stay.notice.done())

    def rejoin(self) -> None:
        """At the address that is on record, so that a job keeps its lease even while the provider can't be asked."""
        if (tenancy := self._records.rental.tenancy) and tenancy.address and tenancy.has_served and not tenancy.order:
            self.address, self._task = tenancy.address, asyncio.create_task(self._rejoin())
        else:
            self._has_rejoined.set()

    async def rejoined(self) -> None:
        await self._has_rejoined.wait()

    def begin(self) -> None:
        self.address, self._task = self._records.tenancy.address, asyncio.create_task(self._arrive())

    def leave(self, departure: Departure | None = None) -> None:
        task, stay = self._task, self._stay
        self._task = self._stay = self.address = self.holdup = None
        self._has_rejoined.set()
        self.lease.drop()
        if task and task is not asyncio.current_task():
            task.cancel()
        if stay and departure:
            stay.end(departure)
        if task:
            self._machine.stir()

    async def close(self) -> None:
        task, stay = self._task, self._stay
        self.leave()
        if task:
            await asyncio.wait([task])
        if stay:
            await stay.close()

    async def _rejoin(self) -> None:
        if found := await self._means.contact.rejoin(self._machine.pool):
            self.lease.keep_up(found[1])
            await self._attend(found[0])
        self.leave()

    async def _arrive(self) -> None:
        while True:
            try:
                async with asyncio.timeout(_SET_UP_SECONDS) as limit:
                    stay = await self._means.contact.arrive(self._machine.pool, self._on_holdup, self.lease.take_up)
                break
            except (StartFailed, OSError) as error:
                failure = self._overdue() if limit.expired() else error
            except Exception as bug:  # it must not be left running for that
                failure = StartFailed(f"Stoker failed: {bug!r}")
            self.lease.drop()
            await self._machine.ask_provider()  # which ends this if the cloud has taken it away
            if isinstance(failure, GpuTestFailed) or self._records.tenancy.stretched_until < self._means.clock():
                self._release(str(failure), isinstance(failure, GpuTestFailed))
                return
            self._on_holdup(Holdup("its machine, on which a job may still be running", str(failure)))
            await asyncio.sleep(_RETRY_SECONDS)
        self._machine.say(f"its machine is ready, at {self.address}")
        await self._attend(stay)
        self.leave()

    def _overdue(self) -> StartFailed:
        waiting = f" The last wait was for {self.holdup.reason}." if self.holdup else ""
        fix = "Check that it can reach its package sources and registries."
        return StartFailed(f"It was not ready after {format_duration(_SET_UP_SECONDS)}.{waiting} {fix}")

    def _release(self, reason: str, is_faulty: bool) -> None:
        """Once it has been stopped, it starts on other hardware."""
        is_worth_keeping = self._machine.only_there() or (self._records.tenancy.has_served and not is_faulty)
        order: Order = "stop" if is_worth_keeping else "delete"
        self.leave()
        self._tracker.strike(reason, order, is_worth_another=is_faulty)

    async def _attend(self, stay: Stay) -> None:
        self._stay, self.holdup, stay.explain = stay, None, self._explain
        self._records.amend(has_served=True)
        self._tracker.start_afresh()
        self._has_rejoined.set()
        self._means.on_arrival(stay)
        self.lease.renew_now()
        self._machine.stir()
        news: list[asyncio.Future[Departure] | asyncio.Future[None]] = [stay.ended, stay.notice]
        await asyncio.wait(news, return_when=asyncio.FIRST_COMPLETED)
        if not stay.ended.done():
            self._machine.say("the cloud is about to take its machine back", is_warning=True)
            await asyncio.wait([stay.ended], timeout=_NOTICE_SECONDS)
        if stay.notice.done():
            stay.end(Departure("preempted", TAKEN_BACK))
            self._tracker.give_order("stop")
        else:
            self._machine.say(f"its machine {stay.ended.result().explanation}", is_warning=True)
        self._tracker.look_again(unless_within=0)

    async def _explain(self) -> Departure | None:
        stay = self._stay
        await self._machine.ask_provider()
        if stay and stay.ended.done():
            return stay.ended.result()
        return Departure("preempted", TAKEN_BACK) if stay and stay.notice.done() else None

    def _on_holdup(self, holdup: Holdup) -> None:
        if not self.holdup or holdup.reason != self.holdup.reason:
            self._machine.say(f"waiting for {holdup.reason}")
        self.holdup = holdup
        self._machine.stir()
