"""What every part of a Kubernetes pool is given."""

import asyncio
from dataclasses import dataclass, field

from stoker.home import Storage
from stoker.pools.billing import Tally
from stoker.pools.interface import Blueprint, Observer, StartFailed
from stoker.pools.kubernetes.api import ClusterError
from stoker.pools.kubernetes.depot.depots import Depots
from stoker.pools.kubernetes.sites import Site, Sites
from stoker.spec.places.kubernetes import KubernetesPoolSpec


@dataclass
class Supplies:
    storage: Storage
    sites: Sites
    depots: Depots
    pools: dict[str, KubernetesPoolSpec] = field(default_factory=dict)  # as they are applied now
    tally: Tally = field(default_factory=Tally)
    leaves_pods: bool = False  # the server is stopping, and the next is to adopt what can be

    async def place_of(self, blueprint: Blueprint, observer: Observer | None = None) -> tuple[Site, KubernetesPoolSpec]:
        """It waits out the outage of a cluster that has worked before. Raises StartFailed."""
        pool = blueprint.pool
        assert isinstance(pool, KubernetesPoolSpec)
        while True:
            try:
                return await self.sites.of(pool), pool
            except ClusterError as error:
                if not error.is_passing or error.cause == "credentials" or not self.sites.has_used(pool):
                    raise StartFailed(str(error)) from None
                if observer:
                    observer.progress(f"Waiting for its cluster. {error}", 0, 0)
            await asyncio.sleep(1)
