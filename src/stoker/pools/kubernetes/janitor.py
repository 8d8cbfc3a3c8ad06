"""Takes the depot, and whatever a kill has left, out of each namespace that no workload uses any more."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from stoker.pools.interface import PoolsInUse
from stoker.pools.kubernetes.api import ClusterError
from stoker.pools.kubernetes.sites import ROLE, Site
from stoker.pools.kubernetes.supplies import Supplies

_LOOK_SECONDS = 1  # it looks only at what is in memory
_RETRY_SECONDS = 30
_FORGET_SECONDS = 60  # an apply opens a site before its pool is stored
_STRAGGLER_SECONDS = 600  # an old revision may wake where its pool no longer points
_LAST_LOOK_SECONDS = 3
_LEFTOVERS = ("Job", "Service", "Secret")  # volumes hold users' data


class Janitor:
    def __init__(self, supplies: Supplies, in_use: Callable[[], PoolsInUse]) -> None:
        self._supplies = supplies
        self._in_use = in_use
        self._due: dict[str, float] = {}  # by site. Infinite once it has been cleared
        self._unnamed_since: dict[str, float] = {}
        self._seen_off: set[str] = set()  # the pods of depots that have been removed

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            try:
                await self.look()
            except ClusterError:
                await asyncio.sleep(_RETRY_SECONDS)

    async def look(self) -> None:
        for site in list(self._supplies.sites.open):
            if not self._is_needed(site) and monotonic() >= self._due.get(site.key, 0):
                await self._clear(site)
            if self._is_abandoned(site):
                del self._due[site.key], self._unnamed_since[site.key]
                await self._supplies.sites.forget(site)

    async def look_for_the_last_time(self) -> None:
        """Nobody would remove a depot later, so none is kept for a next run."""
        with suppress(ClusterError, TimeoutError):
            async with asyncio.timeout(_LAST_LOOK_SECONDS):
                for site in list(self._supplies.sites.open):
                    if not self._is_needed(site) and self._due.get(site.key) != math.inf:
                        await self._clear(site)

    def _is_abandoned(self, site: Site) -> bool:
        sites = self._supplies.sites
        if self._due.get(site.key) != math.inf or any(
            sites.open_for(it) is site for it in self._supplies.pools.values()
        ):
            self._unnamed_since.pop(site.key, None)
            return False
        return monotonic() > self._unnamed_since.setdefault(site.key, monotonic()) + _FORGET_SECONDS

    def _is_needed(self, site: Site) -> bool:
        sites, pools, used = self._supplies.sites, self._supplies.pools, self._in_use()
        here = {name: pool for name, pool in pools.items() if sites.open_for(pool) is site}
        if here.keys() & used.by_workloads:
            self._due[site.key] = 0
            return True
        if running := here.keys() & used.by_runs:
            if self._due.get(site.key) != 0:  # the next `stoker run` is likely to want the same environment
                self._due[site.key] = monotonic() + max(pools[name].stop_after for name in running)
            return True
        staying = [pod["metadata"] for pod in site.pods.objects.values() if "deletionTimestamp" not in pod["metadata"]]
        if self._due.get(site.key) == math.inf and any(pod["uid"] not in self._seen_off for pod in staying):
            self._due[site.key] = monotonic() + _STRAGGLER_SECONDS
        return any(pod["labels"].get(ROLE) != "depot" for pod in staying)

    async def _clear(self, site: Site) -> None:
        supplies, used = self._supplies, self._in_use()
        for name in supplies.pools.keys() & {*used.by_workloads, *used.by_runs}:
            with suppress(KeyError):
                await supplies.sites.of(supplies.pools[name])  # after a restart, it may yet turn out to be this one
        left = [(kind, name) for kind in _LEFTOVERS for name in await site.names(kind)]
        if self._is_needed(site):
            return
        self._due[site.key] = math.inf
        self._seen_off |= {pod["metadata"]["uid"] for pod in site.pods.objects.values()}
        for kind, name in left:
            site.remove(kind, name)
        await supplies.depots.remove(site)
