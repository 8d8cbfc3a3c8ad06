"""Deletions that are tried until they work."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from stoker.background import wait_at_most
from stoker.pools.kubernetes.api.client import Api, mark_of
from stoker.pools.kubernetes.api.connection import pauses
from stoker.pools.kubernetes.api.errors import ClusterError
from stoker.pools.kubernetes.api.kinds import Object
from stoker.pools.kubernetes.api.ledger import Removal

_log = logging.getLogger(__name__)


@dataclass
class _Pending:
    removal: Removal
    task: asyncio.Task[None] = field(init=False)
    problem: ClusterError | None = None
    tried: asyncio.Event = field(default_factory=asyncio.Event)
    hurry: asyncio.Event = field(default_factory=asyncio.Event)


class Removals:
    def __init__(self, api: Api, is_ours: Callable[[Object], bool], on_change: Callable[[list[Removal]], None]) -> None:
        self._api, self._is_ours, self._on_change = api, is_ours, on_change
        self._pending: dict[tuple[str, str, str | None], _Pending] = {}

    def __bool__(self) -> bool:
        return bool(self._pending)

    def has(self, kind: str, name: str, mark: str | None = None) -> bool:
        return (kind, name, mark) in self._pending

    def add(self, removal: Removal) -> None:
        if pending := self._pending.get(key := (removal.kind, removal.name, removal.mark)):
            graces = [grace for grace in (pending.removal.grace, removal.grace) if grace is not None]
            pending.removal.grace = min(graces, default=None)
            pending.hurry.set()
        else:
            self._pending[key] = pending = _Pending(removal)
            pending.task = asyncio.create_task(self._see_to(pending))
        self._changed()

    def call_off(self, kind: str, name: str, mark: str) -> None:
        self._pending.pop((kind, name, mark)).task.cancel()
        self._changed()

    async def wait(self, kind: str, name: str, through_outages: bool) -> None:
        """Raises ClusterError. It goes on being tried all the same."""
        if pending := self._pending.get((kind, name, None)):
            pending.hurry.set()
        while pending and not pending.task.done():
            pending.tried.clear()
            await pending.tried.wait()
            if pending.problem and not (through_outages and pending.problem.is_passing):
                raise pending.problem.with_traceback(None)

    async def settle(self, seconds: float) -> None:
        """Returns once each has been tried again."""
        for pending in (waiting := list(self._pending.values())):
            pending.tried.clear()
            pending.hurry.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for pending in waiting:
                    await pending.tried.wait()

    async def close(self) -> None:
        for pending in (waiting := list(self._pending.values())):
            pending.problem = ClusterError("The server is stopping. The next one will remove it.")
            pending.task.cancel()
            pending.tried.set()
        await asyncio.gather(*(pending.task for pending in waiting), return_exceptions=True)

    async def _see_to(self, pending: _Pending) -> None:
        removal, waits, long_waits = pending.removal, pauses(0.2, 5.0), pauses(1.0, 60.0)
        while True:
            pending.hurry.clear()
            try:
                grace, is_last = removal.grace, time.time() >= removal.until
                was_there = await self._delete(removal)
                pending.problem, pause = None, next(waits)
                if grace != removal.grace:
                    continue
                if was_there or is_last:
                    break
            except ClusterError as error:
                if not error.is_passing and str(error) != str(pending.problem):
                    _log.warning("%s %s can't be removed yet. %s", removal.kind, removal.name, error)
                pending.problem, pause = error, next(waits if error.is_passing else long_waits)
            pending.tried.set()
            await wait_at_most(pause, pending.hurry)
        del self._pending[removal.kind, removal.name, removal.mark]
        self._changed()
        pending.tried.set()

    async def _delete(self, removal: Removal) -> bool:
        found = await self._api.get(removal.kind, removal.name)
        if not found or not self._is_ours(found) or removal.mark not in (None, mark_of(found)):
            return False
        try:
            await self._api.delete(removal.kind, removal.name, found["metadata"]["uid"], removal.grace)
        except ClusterError as error:
            if error.cause not in ("missing", "conflict"):  # it has gone, and another may have taken its name
                raise
        return True

    def _changed(self) -> None:
        self._on_change([pending.removal for pending in self._pending.values()])
