"""Those who wait for a machine to be up."""

import asyncio
from collections.abc import Callable

from stoker.core.holdup import Holdup
from stoker.pools.interface import StartFailed
from stoker.pools.machines.stay import Stay


class Waiters:
    def __init__(self, on_answered: Callable[[], None]) -> None:
        self._on_answered = on_answered
        self._all: dict[asyncio.Future[Stay], Callable[[Holdup], None]] = {}
        self._holdup: Holdup | None = None

    def __bool__(self) -> bool:
        return bool(self._all)

    async def wait(self, on_holdup: Callable[[Holdup], None]) -> Stay:
        """Raises StartFailed."""
        self._all[waiter := asyncio.Future[Stay]()] = on_holdup
        try:
            if self._holdup and len(self._all) > 1:
                on_holdup(self._holdup)
            return await waiter
        finally:
            self._all.pop(waiter, None)

    def tell(self, holdup: Holdup | None) -> None:
        if holdup and holdup != self._holdup:
            for on_holdup in list(self._all.values()):
                on_holdup(holdup)
        self._holdup = holdup

    def admit(self, stay: Stay) -> None:
        for waiter in self._take():
            waiter.set_result(stay)

    def refuse(self, message: str) -> None:
        for waiter in self._take():
            waiter.set_exception(StartFailed(message))

    def _take(self) -> list[asyncio.Future[Stay]]:
        waiters, self._all, self._holdup = self._all, {}, None
        if waiters:
            self._on_answered()
        return [waiter for waiter in waiters if not waiter.done()]
