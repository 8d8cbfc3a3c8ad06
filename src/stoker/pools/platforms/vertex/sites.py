"""The projects and regions that this home uses or has used, and the waiting for what Vertex AI does there."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from functools import cached_property

from stoker.core.holdup import Holdup
from stoker.core.machines.holdings import HOME_TAG, POOL_TAG, WORKLOAD_TAG
from stoker.home import Storage
from stoker.pools.clouds.envoy import Envoy, Envoys
from stoker.pools.clouds.errors import CloudError, Fault
from stoker.pools.clouds.owner import folder_of, owner_of
from stoker.pools.interface import StartFailed
from stoker.pools.platforms.records import Records
from stoker.pools.platforms.vertex.calls import Calls, Site

_LONGEST_PAUSE = 15


def pauses() -> Iterator[float]:
    pause = 0.05
    while True:
        yield (pause := min(pause * 1.4, _LONGEST_PAUSE))


class Sites:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.folder = folder_of(storage, "vertex")
        self.used = Records(self.folder / "sites", Site)
        self._envoys = Envoys[Calls]()

    @cached_property
    def owner(self) -> str:
        return owner_of(self.storage)

    def labels(self, pool: str, workload: str) -> dict[str, str]:
        return {HOME_TAG: self.owner, POOL_TAG: pool, WORKLOAD_TAG: workload}

    def remember(self, site: Site) -> None:
        self.used.write(f"{site.region}-{site.project.replace(':', '-')}", site)

    def envoy(self, site: Site) -> Envoy[Calls]:
        return self._envoys.of("stoker.pools.platforms.vertex.sdk:Sdk", site)

    async def make(
        self, site: Site, begin: Callable[[], Awaitable[str | None]], what: str, on_holdup: Callable[[Holdup], None]
    ) -> None:
        """`what` follows "Vertex AI to". Raises StartFailed."""
        reason, operation = f"Vertex AI to {what}", None
        on_holdup(Holdup(reason))
        for pause in pauses():
            try:
                if not (operation := operation or await begin()):
                    return
                progress = await self.envoy(site).call(Calls.progress, operation)
            except CloudError as error:
                if not operation and error.fault is not Fault.UNSURE:
                    raise StartFailed(f"Vertex AI did not {what}. {error}") from None
                on_holdup(Holdup(reason, str(error), is_blocked=error.fault is not Fault.UNSURE))
            else:
                if progress.failure:
                    raise StartFailed(f"Vertex AI did not {what}. {progress.failure}")
                if progress.is_done:
                    return
                on_holdup(Holdup(f"{reason} ({progress.stage})" if progress.stage else reason))
            await asyncio.sleep(pause)

    async def remove(self, site: Site, sort: str, name: str, home: str, on_error: Callable[[CloudError], None]) -> None:
        """Returns once Vertex AI says that it has gone, unless `on_error` raises."""
        for pause in pauses():
            try:
                if await self.envoy(site).call(Calls.remove, sort, name, home):
                    return
            except CloudError as error:
                on_error(error)
            await asyncio.sleep(pause)

    async def close(self) -> None:
        await self._envoys.close()
