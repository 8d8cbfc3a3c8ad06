"""The way to each kind's provider."""

import asyncio
from functools import cached_property
from importlib.util import find_spec

from stoker.core.machines.rental import Settings
from stoker.extras import how_to_install
from stoker.home import Storage
from stoker.pools.clouds.envoy import Envoy
from stoker.pools.clouds.errors import CloudError, Fault
from stoker.pools.clouds.owner import owner_of
from stoker.pools.clouds.provider import Provider
from stoker.pools.machines.rented.settings import pool_of

_KINDS = {
    "aws": ("stoker.pools.clouds.aws.ec2:Ec2", "boto3"),
    "gcp": ("stoker.pools.clouds.gcp.compute:Compute", "googleapiclient"),
}


class Providers:
    """An SDK is slow to load, so an apply, the machine and a look for orphans share its process while that lasts."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._envoys: dict[tuple[str, str], Envoy[Provider]] = {}

    @cached_property
    def owner(self) -> str:
        return owner_of(self._storage)

    def of(self, pool: str, settings: Settings) -> Envoy[Provider]:
        """Raises CloudError."""
        if (key := (pool, repr(settings))) not in self._envoys:
            maker, package = _KINDS[kind := settings["kind"]]
            if not find_spec(package):
                raise CloudError(Fault.REFUSED, f"Pools of kind {kind} need a further package. {how_to_install(kind)}")
            self._envoys[key] = Envoy(maker, pool, pool_of(settings), self.owner)
        return self._envoys[key]

    async def close(self) -> None:
        await asyncio.gather(*(envoy.close() for envoy in self._envoys.values()))
