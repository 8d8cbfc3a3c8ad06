"""A task of this machine, as its folder and its supervisor tell of it."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from stoker.core.diagnosis import Exit, likely_cause
from stoker.core.holdup import Holdup
from stoker.files import remove_folder
from stoker.host.tasks import detached
from stoker.host.tasks.messages import Enclosure, Status, read_status
from stoker.host.tasks.processes import family_of, kill_strays
from stoker.pools.tasks import Ending, Process
from stoker.spec.pins import Pin

_NO_WORD = "It is gone and left no word, as after a restart of the machine."


@dataclass(frozen=True)
class Intent:
    """It is on disk before the task is there."""

    scratch: str = ""
    ports: tuple[int, ...] = ()
    container: Enclosure | None = None
    address: str | None = None  # of its engine
    cards: tuple[str, ...] = ()  # the real ones that its container has to have
    image: Pin | None = None
    is_published: bool = False  # its ports are others on this machine


class LocalTask:
    """Implements Task."""

    pod = None

    def __init__(self, folder: Path, intent: Intent, held: ExitStack) -> None:
        self.id = folder.name
        self.folder = folder
        self.intent = intent
        self._held = held
        self._status: Status = {}
        self._ending: asyncio.Task[Ending] | None = None
        self._is_cleared = False

    @property
    def pid(self) -> int | None:
        return None if self._ending and self._ending.done() else self._started().get("pid")

    @property
    def ports(self) -> Mapping[int, int]:
        published = dict(self._started().get("ports", ()))
        return {port: published.get(port, 0 if self.intent.is_published else port) for port in self.intent.ports}

    @property
    def has_begun(self) -> bool:
        """False if the server that was starting it ended too soon."""
        return detached.is_there(self.folder) or bool(self._started())

    @property
    def is_gone(self) -> bool:
        return not detached.is_there(self.folder)

    async def begun(self, on_holdup: Callable[[Holdup], None]) -> float | None:
        return time.time()

    async def ending(self) -> Ending:
        self._ending = self._ending or asyncio.create_task(self._end())
        return await asyncio.shield(self._ending)

    def stop(self) -> None:
        detached.ask_to_stop(self.folder)

    async def processes(self) -> list[Process]:
        if not (self.pid and detached.is_there(self.folder)):
            return []
        return list(filter(self._is_own, await asyncio.to_thread(_processes, self.pid)))

    async def remove(self) -> None:
        self.stop()
        with suppress(OSError):
            await self.ending()
            if self._is_cleared or await self._clear():  # or else the next server tries again
                await asyncio.to_thread(remove_folder, self.folder)
        self._held.close()

    async def check(self) -> None:
        """That it has what it was to be given. Raises EngineError, and then it is on its way out."""

    async def give_back(self) -> None:
        """So that what it has written so far can be read while it runs."""

    def _started(self) -> Status:
        """A server may find a task that is just starting."""
        self._status = self._status or read_status(str(self.folder))
        return self._status

    async def _end(self) -> Ending:
        await detached.until_gone(self.folder)
        status = read_status(str(self.folder))
        self._is_cleared = status.get("is_cleared") or await self._clear()
        if "cause" not in status:
            return Ending(137, "lost", time.time(), _NO_WORD)
        return Ending(status["code"], status["cause"], status["at"], _explanation(status))

    async def _clear(self) -> bool:
        """Does what its supervisor could not. Returns whether nothing is left."""
        await asyncio.to_thread(kill_strays, self.folder)
        return True

    def _is_own(self, process: Process) -> bool:
        return process.pid != self.pid


def _processes(pid: int) -> list[Process]:
    found = []
    for process in family_of(pid):
        with suppress(psutil.Error), process.oneshot():
            seconds = sum(process.cpu_times()[:4])
            found.append(Process(process.pid, process.ppid(), tuple(process.cmdline()), seconds))
    return found


def _explanation(status: Status) -> str:
    cause = ""
    if status["cause"] == "exited" and status["code"]:
        ending = Exit(status["code"], None, status.get("was_out_of_memory", False))
        cause = likely_cause(ending, status.get("last_output", "").splitlines(), is_server=False)
        cause = f"It ran out of host memory. {cause}" if ending.was_out_of_memory else cause
    return f"{cause} {status.get('remark', '')}".strip()
