"""Each site's depot."""

import asyncio
from collections.abc import Iterable
from functools import partial

from stoker.home import Storage
from stoker.pod.depot.orders import Stock, parcel_of
from stoker.pools.interface import StartFailed
from stoker.pools.kubernetes.depot.depot import Depot
from stoker.pools.kubernetes.depot.housing import named_image, remove_depot, runtime_image
from stoker.pools.kubernetes.sites import Site
from stoker.pools.kubernetes.tokens import Tokens
from stoker.spec.pins import Pins
from stoker.spec.places.kubernetes import KubernetesPoolSpec

__all__ = ["Depot", "Depots", "Stock", "runtime_image"]


class Depots:
    def __init__(self, storage: Storage) -> None:
        self.pools: dict[str, KubernetesPoolSpec] = {}  # as they are applied now
        self._storage = storage
        self._tokens = Tokens(storage.root / "depot.key")
        self._depots: dict[Site, Depot] = {}
        self._askers: dict[Site, dict[tuple[str | None, str | None], KubernetesPoolSpec]] = {}

    def of(self, site: Site, pool: KubernetesPoolSpec) -> Depot:
        self._askers.setdefault(site, {})[pool.context, pool.namespace] = pool
        if site not in self._depots:
            try:
                token = self._tokens.of(site.key)
            except OSError as error:
                raise StartFailed(f"{self._tokens.key_file} can't be written or read: {error.strerror}.") from None
            self._depots[site] = depot = Depot(site, token, self._storage, partial(self._pools_in, site))
            if depot.has_a_pod:  # an earlier server's, for which pods may be waiting
                depot.link.start()
        return self._depots[site]

    async def keep_only(self, needed: Iterable[Pins]) -> None:
        """Others may go when a depot's disk runs short."""
        parcels = {parcel_of(pin) for pins in needed for pin in pins.all() if pin.kind != "image"}
        await asyncio.gather(*(depot.keep_only(parcels) for depot in self._depots.values()))

    async def remove(self, site: Site) -> None:
        """With all that it holds, also one that an earlier server made. It never raises."""
        if site in self._depots:
            await self._depots[site].stop()
        remove_depot(site)

    async def close(self) -> None:
        await asyncio.gather(*(depot.stop() for depot in self._depots.values()))

    def _pools_in(self, site: Site) -> list[KubernetesPoolSpec]:
        """A revision may outlive its pool. Those with `storage` come first, since a depot follows the first."""
        askers = self._askers[site]
        applied = [pool for _, pool in sorted(self.pools.items()) if (pool.context, pool.namespace) in askers]
        pools = [pool for pool in applied if named_image(pool)] or list(askers.values())
        return [pool for pool in pools if pool.storage] or pools
