"""Clears removed tasks off their machines. One that is off or out of reach gets that when it is next up."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from stoker.pools.interface import StartFailed
from stoker.pools.machines.calling.exchange import Gone
from stoker.pools.machines.calling.link import Link
from stoker.pools.machines.calling.outposts import Outposts
from stoker.pools.machines.interface import Machine
from stoker.pools.machines.tasks.loan import Loan
from stoker.pools.machines.tasks.record import Papers
from stoker.pools.outpost.tasks import calls

_FIRST_PAUSE, _LONGEST_PAUSE = 5, 1800


@dataclass(eq=False)
class Remains:
    papers: Papers
    loans: list[Loan]
    tried_over: Link | None = None
    trying: asyncio.Task[None] | None = None


class Clearing:
    def __init__(
        self,
        outposts: Outposts,
        machine_named: Callable[[str], Machine | None],
        keys_in_use: Callable[[], set[str]],
    ) -> None:
        self.remains: dict[Remains, asyncio.Task[None]] = {}
        self._outposts, self._machine_named, self._keys_in_use = outposts, machine_named, keys_in_use
        outposts.on_link.append(self._on_link)

    def add(self, remains: Remains) -> asyncio.Task[None]:
        """The task is done once nothing is left."""
        self.remains[remains] = clearing = asyncio.create_task(self._see_to(remains))
        return clearing

    def attempt(self, remains: Remains, link: Link) -> asyncio.Task[None]:
        """Once for each link, or a full disk on the server would keep a rented machine running."""
        if remains.trying is None or remains.tried_over is not link:
            remains.tried_over = link
            remains.trying = asyncio.create_task(self._clear(remains, link, remains.trying))
        return remains.trying

    async def over(self, link: Link) -> None:
        """Returns once each on that machine has been tried, so that a notebook starts with its rescued files."""
        if tries := [self.attempt(each, link) for each in self.remains if each.papers.record.pool == link.pool]:
            await asyncio.wait(tries)

    async def close(self) -> None:
        running = [*self.remains.values(), *(each.trying for each in self.remains if each.trying)]
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)

    def _on_link(self, link: Link) -> None:
        for remains in self.remains:
            if remains.papers.record.pool == link.pool:
                self.attempt(remains, link)

    async def _see_to(self, remains: Remains) -> None:
        record, pause = remains.papers.record, _FIRST_PAUSE
        while record.disk and (machine := self._machine_named(record.pool)):
            uptime = machine.uptime or await machine.if_running()
            if machine.disk != record.disk:
                break
            if uptime and not uptime.ended.done():
                await asyncio.wait([self.attempt(remains, self._outposts.watch(machine, uptime))])
            if record.disk:
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
        await self._forget(remains)

    async def _clear(self, remains: Remains, link: Link, earlier: Awaitable[None] | None) -> None:
        record = remains.papers.record
        if earlier:
            await earlier
        if not record.disk or not (machine := self._machine_named(record.pool)) or machine.disk != record.disk:
            return
        hold = machine.hold(record.label)
        try:
            await link.call(calls.Stop(record.id))
            for loan in remains.loans if record.has_files_to_fetch else ():
                if not loan.is_read_only:
                    await loan.rescue(link)
            record.is_fetched = True
            await link.call(calls.Remove(record.id, [loan.key for loan in self._unshared(remains)]))
            record.disk = None
            await self._forget(remains)
        except Gone:
            pass
        except StartFailed as failure:
            self._outposts.grounds.event(
                f"leaves the files of {record.label} on {record.pool} for now. {failure}", is_warning=True
            )
        finally:
            hold.release()

    def _unshared(self, remains: Remains) -> list[Loan]:
        others = (each for each in self.remains if each is not remains and each.papers.record.has_files_to_fetch)
        needed = self._keys_in_use() | {loan.key for each in others if each.papers.record.disk for loan in each.loans}
        return [loan for loan in remains.loans if loan.key not in needed]

    async def _forget(self, remains: Remains) -> None:
        for loan in self._unshared(remains):
            await asyncio.to_thread(loan.forget)
        await remains.papers.erase()
        if (seeing := self.remains.pop(remains, None)) and seeing is not asyncio.current_task():
            seeing.cancel()
