"""The processes that hold the heavy imports. Models with the same Python and libraries share one."""

import asyncio
from collections.abc import Hashable

from stoker.host.launcher import Attempt, Launcher, alive
from stoker.host.process import Interpreter, Worker
from stoker.worker.messages import BeBase, Ready, Unforkable


class Base:
    def __init__(self, launcher: Launcher) -> None:
        self.users = 0
        self._launcher = launcher
        self._worker: Worker | None = None
        self._starting: asyncio.Task[Worker | Unforkable | None] | None = None
        self._unfit: Unforkable | None = None

    @property
    def worker(self) -> Worker | None:
        return alive(self._worker)

    async def ready(self, order: BeBase, interpreter: Interpreter, attempt: Attempt) -> Worker | Unforkable | None:
        if found := self.worker or self._unfit:
            return found
        if self._starting is None or self._starting.done():
            self._starting = asyncio.create_task(self._start(order, interpreter, attempt))
        return await asyncio.shield(self._starting)  # other models may be waiting for it too

    def end(self) -> None:
        if self._starting:
            self._starting.cancel()
        if self._worker:
            self._worker.kill()

    async def _start(self, order: BeBase, interpreter: Interpreter, attempt: Attempt) -> Worker | Unforkable | None:
        worker, outcome = await self._launcher.launch(order, interpreter, attempt)
        if isinstance(outcome, Ready):
            self._worker = worker
            return worker
        self._unfit = outcome
        return outcome


class Bases:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._by_key: dict[Hashable, Base] = {}

    def join(self, key: Hashable) -> Base:
        base = self._by_key.setdefault(key, Base(self._launcher))
        base.users += 1
        return base

    def leave(self, key: Hashable) -> None:
        base = self._by_key[key]
        base.users -= 1
        if not base.users:
            self._by_key.pop(key).end()
