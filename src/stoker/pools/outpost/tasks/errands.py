"""The outpost's tasks: the local pool's own, with a log and folders here that the server comes for."""

import asyncio
import os
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from stoker.files import remove_folder
from stoker.home import write_private
from stoker.host import logfiles
from stoker.host.ports import PORTS
from stoker.pools.interface import StartFailed
from stoker.pools.local.tasks.benches import CommandBench
from stoker.pools.local.tasks.containers import ContainerBench
from stoker.pools.local.tasks.task import LocalTask
from stoker.pools.outpost.tasks import calls
from stoker.pools.outpost.tasks.borrowed import Borrowed
from stoker.pools.tasks import Folder, Log, Order

Bench = CommandBench | ContainerBench

_NOTE = "errand.json"
_LOOK_SECONDS, _WRITERS_SECONDS = 0.1, 0.5


class _Note(msgspec.Struct):
    keys: list[str]  # of the folders in which it may write
    began_at: float
    grace: float = 0
    format: int = 1


@dataclass
class _Errand:
    task: LocalTask
    note: _Note
    stopping: asyncio.Task[None] | None = None

    def __post_init__(self) -> None:
        self.ending = asyncio.create_task(self.task.ending())

    @property
    def is_over(self) -> bool:
        return self.ending.done() and (self.stopping is None or self.stopping.done())


class Errands:
    def __init__(self, root: Path, borrowed: Borrowed) -> None:
        self._root, self._borrowed = root, borrowed
        self._errands: dict[str, _Errand] = {}
        self._starting: dict[str, asyncio.Task[list[int]]] = {}

    def adopt(self, task: LocalTask) -> None:
        try:
            note = msgspec.json.decode((self._root / task.id / _NOTE).read_bytes(), type=_Note)
        except (OSError, msgspec.DecodeError):
            note = _Note([], time.time())
        for folder in task.intent.container["folders"] if task.intent.container else ():
            with suppress(OSError):  # a stop wipes some, and all are mounted to make what it wrote readable
                os.makedirs(folder, exist_ok=True)
        self._errands[task.id] = _Errand(task, note)

    def using(self, key: str) -> list[LocalTask]:
        return [each.task for each in self._errands.values() if key in each.note.keys and not each.is_over]

    async def begin(self, bench: Bench, call: calls.Begin) -> list[int]:
        """It goes on when the server has gone, so that the next one finds the task there or not there."""
        self._starting[call.order.id] = starting = asyncio.create_task(self._begin(bench, call))
        starting.add_done_callback(lambda _: self._starting.pop(call.order.id))
        return await asyncio.shield(starting)

    async def follow(self, call: calls.Follow) -> calls.Sight:
        if not (errand := await self._find(call.task)):
            return calls.Sight(None)
        log = self._root / call.task / "log"
        while True:
            if errand.stopping and errand.ending.done():
                await asyncio.wait([errand.stopping])
            ending = errand.ending.result() if errand.ending.done() else None  # first, so that no line is after it
            lines, cursor, dropped = await asyncio.to_thread(logfiles.lines_after, log, call.cursor)
            if lines or ending or not call.waits:
                break
            while logfiles.end_of(log) <= cursor and not errand.ending.done():
                await asyncio.wait([errand.ending], timeout=_LOOK_SECONDS)
            await asyncio.wait([errand.ending], timeout=_LOOK_SECONDS / 10)  # more may be on its way
        task, began_at = errand.task, errand.note.began_at
        return calls.Sight(began_at, lines, cursor, dropped, task.pid, dict(task.ports), None if lines else ending)

    async def stop(self, call: calls.Stop) -> None:
        if errand := await self._find(call.task):
            errand.stopping = errand.stopping or asyncio.create_task(self._stop(errand, call.guarded))
            await asyncio.shield(errand.stopping)

    async def task(self, name: str) -> LocalTask | None:
        return errand.task if (errand := await self._find(name)) else None

    async def remove(self, name: str) -> None:
        if errand := await self._find(name):
            await errand.task.remove()
            self._errands.pop(name, None)
        await asyncio.to_thread(remove_folder, self._root / name)

    async def _find(self, name: str) -> _Errand | None:
        if starting := self._starting.get(name):
            await asyncio.wait([starting])
        return self._errands.get(name)

    async def _stop(self, errand: _Errand, guarded: str | None) -> None:
        """A file is torn if its writer went with the SIGTERM, or was still there for the SIGKILL."""
        if errand.ending.done():
            return
        if not guarded:
            errand.task.stop()
            await asyncio.wait([errand.ending])
            return
        await errand.task.give_back()
        torn = self._borrowed.torn.setdefault(guarded, {})  # kept up to date, since the server is copying meanwhile
        torn[errand.task.id] = cut_short = await self._writers(guarded)
        errand.task.stop()
        killed_at = time.monotonic() + errand.note.grace
        while not (await asyncio.wait([errand.ending], timeout=_WRITERS_SECONDS))[0]:
            if time.monotonic() < killed_at - _WRITERS_SECONDS / 10:
                writers = await self._writers(guarded)
                cut_short -= writers
                torn[errand.task.id] = cut_short | writers
        if time.monotonic() < killed_at:
            torn[errand.task.id] = cut_short

    async def _writers(self, key: str) -> set[bytes]:
        with suppress(OSError, StartFailed):
            return set(await self._borrowed.unfinished(key))
        return set()

    async def _begin(self, bench: Bench, call: calls.Begin) -> list[int]:
        order = self._order_here(bench, call)
        with bench.keeper.take_these(_drawn_ports(bench, order)) as taken:
            if taken:
                return taken
            written = [key for key, is_read_only in call.folders.values() if not is_read_only]
            note = _Note(written, time.time(), order.grace)
            await asyncio.to_thread(write_private, self._root / order.id / _NOTE, msgspec.to_builtins(note))
            self._errands[order.id] = _Errand(await bench.start(order), note)
        return []

    def _order_here(self, bench: Bench, call: calls.Begin) -> Order:
        folders = {name: Folder(self._borrowed.folder(key), only) for name, (key, only) in call.folders.items()}
        order = replace(call.order, logs=(Log(self._root / call.order.id / "log"),), folders=folders)
        if order.is_interactive and isinstance(bench, CommandBench) and not bench.python:
            others = bench.ground.blueprint.spec.env.get("PATH") or os.environ.get("PATH", os.defpath)
            path = os.pathsep.join([os.path.dirname(sys.executable), others])  # JupyterLab is in the outpost's Python
            return replace(order, variables={"PATH": path, **order.variables})
        return order


def _drawn_ports(bench: Bench, order: Order) -> list[int]:
    """Those that Stoker chose, and that it will listen on in the machine's own network."""
    if isinstance(bench, ContainerBench) and not order.has_peers:
        return []
    return [port for port in order.ports[: 1 if order.is_interactive else None] if port in PORTS]
