"""A machine that the team owns. Stoker never switches it on or off."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from weakref import WeakValueDictionary

from stoker.core.holdup import Holdup
from stoker.core.machines.sighting import MachineSighting
from stoker.pools.interface import StartFailed
from stoker.pools.machines import arrival
from stoker.pools.machines.acquaintance import Acquaintances
from stoker.pools.machines.interface import Departure, Login, Refused, Unreachable
from stoker.pools.machines.smi import read_cards
from stoker.pools.machines.stay import Stay
from stoker.pools.machines.surveying import login_to, survey
from stoker.pools.place import Grounds
from stoker.spec.errors import SpecError
from stoker.spec.places.ssh import SshPoolSpec

__all__ = ["OwnedMachine", "recall", "survey"]

_PAUSE = 5.0
_CLEARING_SECONDS = 300
_OF_THE_OUTPOST = {"key", "host_key", "set_up", "runtime_image", "env", "simulate_gpus"}
# A pool may be back before its outpost has been cleared away.
_TURNS: WeakValueDictionary[tuple[Path, str], asyncio.Lock] = WeakValueDictionary()


def recall(grounds: Grounds) -> dict[str, SshPoolSpec]:
    """Reports what earlier servers have seen. Returns the pools that have an outpost, as far as `remove` needs them."""
    records, pools = Acquaintances(grounds.storage), {}
    for name in records.names():
        try:
            known = records.read(name)
        except SpecError as error:
            grounds.event(str(error), is_warning=True)
            continue
        for sighting in known.sightings.values():
            grounds.on_sighting(name, sighting)
        if known.host:
            pools[name] = SshPoolSpec(kind="ssh", host=known.host, key=known.key)
    return pools


@dataclass(eq=False)
class _Hold:
    for_whom: str
    on_release: Callable[["_Hold"], None]

    def stretch(self, until: float) -> None:
        """It has no lease."""

    def release(self) -> None:
        self.on_release(self)


class OwnedMachine:
    def __init__(self, name: str, pool: SshPoolSpec, grounds: Grounds) -> None:
        self.name, self.pool = name, pool
        self.disk: str | None = None
        self.problem: str | None = None  # why it was last not reached
        self._grounds, self._records = grounds, Acquaintances(grounds.storage)
        self._stay: Stay | None = None
        self._arrived_with = pool
        self._holds: set[_Hold] = set()
        self._released: asyncio.Future[None] | None = None
        self._listeners: list[Callable[[Holdup], None]] = []
        self._holdup: Holdup | None = None
        self._rejoining: asyncio.Task[None] | None = None
        self._arriving: asyncio.Task[str | None] | None = None  # gives the reason if it fails
        self._turn = _TURNS.setdefault((grounds.storage.root, name), asyncio.Lock())
        self._is_closed = False
        with suppress(SpecError):  # `up` tells of that
            self.disk = self._records.read(name).disk

    @property
    def uptime(self) -> Stay | None:
        return self._stay if self._stay and not self._stay.ended.done() else None

    @property
    def holders(self) -> list[str]:
        return sorted({hold.for_whom for hold in self._holds})

    def set_pool(self, pool: SshPoolSpec) -> None:
        former, self.pool = self.pool, pool
        if pool.host != former.host:
            self._cancel()
            if stay := self.uptime:
                stay.end(Departure("lost", f"is now {pool.host}"))
        self._leave_if_outdated()

    def hold(self, for_whom: str) -> _Hold:
        self._holds.add(hold := _Hold(for_whom, self._release))
        return hold

    async def up(self, on_holdup: Callable[[Holdup], None]) -> Stay:
        self._listeners.append(on_holdup)
        try:
            while not (stay := self.uptime):
                if self._is_closed:
                    raise StartFailed(f"Pool {self.name} is no longer in use.")
                if self._arriving is None or self._arriving.done():
                    self._holdup, self._arriving = None, asyncio.create_task(self._arrive())
                elif self._holdup:
                    on_holdup(self._holdup)
                await asyncio.wait([arriving := self._arriving])
                if not arriving.cancelled() and (failure := arriving.result()):
                    raise StartFailed(failure)
            return stay
        finally:
            self._listeners.remove(on_holdup)

    async def if_running(self) -> Stay | None:
        if self._rejoining is None and self._arriving is None and self.disk and not self._turn.locked():
            self._rejoining = asyncio.create_task(self._rejoin())
        if self._rejoining:
            await asyncio.wait([self._rejoining])
        return self.uptime

    async def close(self) -> None:
        self._is_closed = True
        if tasks := self._cancel():
            await asyncio.wait(tasks)
        if self._stay:
            await self._stay.close()

    async def remove(self) -> None:
        """If it fails, the next server tries again. The host key stays pinned."""
        try:
            async with self._turn:
                await self._until_released()
                if stay := self.uptime:
                    stay.end(Departure("stopped", "is no longer in a pool"))
                await self.close()
                if (known := self._records.read(self.name)).host:
                    pool = SshPoolSpec(kind="ssh", host=known.host, key=known.key)
                    await self._clear_away(pool, known.login(pool))
                    self._records.write(self.name, replace(self._records.read(self.name), host="", key=None, disk=None))
        except (OSError, StartFailed, SpecError) as error:
            self._say(
                f"Stoker's container is still on its machine, until the server's next start. {error}", is_warning=True
            )
        finally:
            await self.close()

    async def _until_released(self) -> None:
        """Workloads that go with their pool are still stopping, and handing in their files."""
        while self._holds and (stay := self.uptime):
            self._released = asyncio.Future()
            awaited: list[asyncio.Future[None] | asyncio.Future[Departure]] = [self._released, stay.ended]
            await asyncio.wait(awaited, return_when=asyncio.FIRST_COMPLETED)

    async def _clear_away(self, pool: SshPoolSpec, login: Login) -> None:
        housing = arrival.housing_for(self.name, pool, login, self._grounds.storage)
        try:
            async with asyncio.timeout(_CLEARING_SECONDS):
                if left := await housing.clear_away(await housing.look()):
                    self._say(f"its workloads' files are left in {left} on {login.host}")
        finally:
            await housing.shell.close()

    async def _rejoin(self) -> None:
        with suppress(OSError, SpecError):
            pool, login = self.pool, self._records.read(self.name).login(self.pool)
            if login.host_keys and (stay := await arrival.rejoin(self.name, pool, login, self._grounds.storage)):
                self._settle(stay, pool)

    async def _arrive(self) -> str | None:
        """A machine that is off, or out of reach, is waited for."""
        if self._rejoining:
            await asyncio.wait([self._rejoining])
        async with self._turn:
            pass
        while self._listeners and not self.uptime:
            try:
                await self._arrive_once(self.pool)
            except (OSError, StartFailed, SpecError) as error:
                cause, self.problem = error.__cause__ or error, str(error)
                if not isinstance(cause, Unreachable) or isinstance(cause, Refused):
                    return str(error)
                self._tell(Holdup("its machine to answer", str(error)))
                await asyncio.sleep(_PAUSE)
        return None

    async def _arrive_once(self, pool: SshPoolSpec) -> None:
        login = await login_to(pool, self._records.read(self.name))
        known = replace(self._records.read(self.name), host=pool.host, key=pool.key)
        known.pin(pool, login)
        if known != self._records.read(self.name):  # first, so that whatever is made there gets cleared away
            self._records.write(self.name, known)
        stay = await arrival.arrive(self.name, pool, login, self._grounds.storage, self._tell)
        self._settle(stay, pool)
        if stay.has_cards:  # the set-up may have brought the driver
            with suppress(OSError):
                sighting = MachineSighting(pool.host, (await read_cards(stay.shell))[0])
                known = self._records.read(self.name)
                known.sightings[pool.host] = sighting
                self._records.write(self.name, known)

    def _settle(self, stay: Stay, pool: SshPoolSpec) -> None:
        self._stay, self._arrived_with, self.disk, self.problem = stay, pool, stay.disk, None
        stay.ended.add_done_callback(self._on_departure)
        if (known := self._records.read(self.name)).disk != stay.disk:
            known.disk = stay.disk
            self._records.write(self.name, known)

    def _on_departure(self, ended: asyncio.Future[Departure]) -> None:
        if not ended.cancelled() and ended.result().cause == "lost":
            self.problem = f"It {ended.result().explanation.removesuffix('.')}."
            self._say(f"its machine {ended.result().explanation}", is_warning=True)

    def _release(self, hold: _Hold) -> None:
        self._holds.discard(hold)
        if self._released and not self._released.done():
            self._released.set_result(None)
        self._leave_if_outdated()

    def _leave_if_outdated(self) -> None:
        """The next arrival then brings the outpost up to date."""
        is_outdated = any(getattr(self.pool, key) != getattr(self._arrived_with, key) for key in _OF_THE_OUTPOST)
        if is_outdated and not (self._holds or self._is_closed) and (stay := self.uptime):
            stay.end(Departure("stopped", "has new settings"))

    def _cancel(self) -> list["asyncio.Task[object]"]:
        tasks: list[asyncio.Task[object]] = [task for task in (self._rejoining, self._arriving) if task]
        for task in tasks:
            task.cancel()
        return tasks

    def _tell(self, holdup: Holdup) -> None:
        self._holdup = holdup
        for listener in list(self._listeners):
            listener(holdup)

    def _say(self, text: str, *, is_warning: bool = False) -> None:
        self._grounds.event(f"pool {self.name}: {text}", is_warning=is_warning)
