"""Puts back what a pod is waiting for, after the depot has lost or evicted it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from stoker.pod.kit import is_cached
from stoker.pools.interface import Observer, StartFailed

Refill = Callable[[Observer], Awaitable[object]]

_MOST_REMEMBERED = 10_000
_SECONDS_TO_LEARN = 30  # a server that has just started may be about to order the same


class Unobserved:
    """The pod that waits says so in its own log."""

    def event(self, text: str, *, is_warning: bool = False) -> None: ...

    def output(self, line: str) -> None: ...

    def progress(self, what: str, done: int, total: int) -> None: ...


class Refills:
    def __init__(
        self, refuse: Callable[[str, str], Awaitable[None]], send_tree: Callable[[str, Observer], Awaitable[None]]
    ) -> None:
        """`refuse` tells the pods that wait for a parcel why it won't come."""
        self._refuse, self._send_tree = refuse, send_tree
        self._ways: dict[str, Refill] = {}
        self._running: dict[str, asyncio.Task[None]] = {}

    def remember(self, parcels: Iterable[str], refill: Refill) -> None:
        for parcel in parcels:
            self._ways.pop(parcel, None)
            self._ways[parcel] = refill
        while len(self._ways) > _MOST_REMEMBERED:
            del self._ways[next(iter(self._ways))]

    def start(self, parcel: str) -> None:
        if is_cached(parcel) and parcel not in self._running:
            self._running[parcel] = task = asyncio.create_task(self._refill(parcel))
            task.add_done_callback(lambda _: self._running.pop(parcel))

    async def stop(self) -> None:
        for task in (running := list(self._running.values())):
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)

    async def _refill(self, parcel: str) -> None:
        try:
            if parcel.startswith("trees/"):
                await self._send_tree(parcel, Unobserved())
                return
            if parcel not in self._ways:
                await asyncio.sleep(_SECONDS_TO_LEARN)
            if parcel not in self._ways:
                raise StartFailed("The server has been restarted since it ordered them. Start it again.")
            await self._ways[parcel](Unobserved())
        except StartFailed as failure:
            await self._refuse(parcel, f"The depot had lost them, and they could not be put back. {failure}")
