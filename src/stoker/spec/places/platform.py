"""The base of the pools that are a managed platform."""

from stoker.spec.pool import PoolSpec
from stoker.spec.reading.keys import Key

_OF_MACHINES = ("cards", "simulate_gpus", "container_engine")


class PlatformPoolSpec(PoolSpec):
    @classmethod
    def file_keys(cls) -> dict[str, Key]:
        return {name: key for name, key in super().file_keys().items() if name not in _OF_MACHINES}
