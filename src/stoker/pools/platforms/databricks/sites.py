"""What all parts of the place share: a line to each workspace, the records, and the work in the background."""

import asyncio
import hashlib
from functools import cached_property
from time import monotonic

from stoker.background import Background, wait_at_most
from stoker.pools.billing import Tally
from stoker.pools.clouds.envoy import Envoy, Envoys
from stoker.pools.clouds.errors import CloudError, Fault
from stoker.pools.clouds.owner import folder_of, owner_of
from stoker.pools.place import Grounds
from stoker.pools.platforms.databricks.api import Access, Offering, Workspace
from stoker.pools.platforms.databricks.records import ClusterRecord, ServingRecord, Shelf, SiteRecord, TaskRecord

_FRESH_SECONDS = 600


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def is_passing(error: CloudError) -> bool:
    """CAPACITY is a workspace that throttles."""
    return error.fault in (Fault.UNSURE, Fault.CAPACITY)


class Sites:
    def __init__(self, grounds: Grounds) -> None:
        self.storage, self.event = grounds.storage, grounds.event
        self.scratch = self.storage.root / "cache" / "databricks"
        root = folder_of(self.storage, "databricks")
        self.used, self.tasks = Shelf(root, SiteRecord, self.event), Shelf(root, TaskRecord, self.event)
        self.clusters, self.serving = Shelf(root, ClusterRecord, self.event), Shelf(root, ServingRecord, self.event)
        self.tally = Tally()
        self._envoys = Envoys[Workspace]()
        self._offerings: dict[Access, tuple[float, Offering]] = {}
        self.background = Background()

    @cached_property
    def owner(self) -> str:
        return owner_of(self.storage)

    def envoy(self, access: Access) -> Envoy[Workspace]:
        return self._envoys.of("stoker.pools.platforms.databricks.sdk:SdkWorkspace", access)

    async def offering(self, access: Access, is_fresh: bool = False) -> Offering:
        """Raises CloudError."""
        if is_fresh or access not in self._offerings or monotonic() - self._offerings[access][0] > _FRESH_SECONDS:
            self._offerings[access] = monotonic(), await self.envoy(access).call(Workspace.offering)
        return self._offerings[access][1]

    def note_use(self, access: Access, volume: str | None) -> None:
        """Raises OSError."""
        known = self.used.by_key.get(key := digest(access))
        if not known or (volume and volume not in known.volumes):
            volumes = [*(known.volumes if known else ()), *([volume] if volume else ())]
            self.used.put(SiteRecord(key=key, access=access, volumes=volumes))

    async def close(self) -> None:
        await self.background.close()
        await self._envoys.close()


class Pace:
    """A workspace sends no news, so it is asked: often while something has just changed, and then less."""

    def __init__(self) -> None:
        self._since, self._hurried = monotonic(), asyncio.Event()

    def hurry(self) -> None:
        self._since = monotonic()
        self._hurried.set()

    async def pause(self, longest: float) -> None:
        await wait_at_most(min(longest, 0.2 + (monotonic() - self._since) / 10), self._hurried)
        self._hurried.clear()
