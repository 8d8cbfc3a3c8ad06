"""Which work goes to a pool elsewhere, and what it asks for there."""

from collections.abc import Mapping, Sequence

from stoker.core.queue.requests import Destination
from stoker.spec.kinds import DefinedSpec
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.places.platform import PlatformPoolSpec
from stoker.spec.pool import PoolSpec
from stoker.spec.task import TaskSpec


def gpus_of(spec: TaskSpec) -> int:
    """A cluster hands out no shares, so one takes a whole unit."""
    return 1 if spec.gpu.memory else spec.gpu.count or 0


def pools_elsewhere(pools: Mapping[str, PoolSpec]) -> frozenset[str]:
    return frozenset(name for name, pool in pools.items() if pool.kind != "local")


def has_a_task_in(pools: frozenset[str], spec: DefinedSpec) -> bool:
    return any(task.pool in pools for task in spec.tasks().values())


def destination_of(ranks: Sequence[TaskSpec], pools: Mapping[str, PoolSpec]) -> Destination | None:
    """None on a machine, where the server places it."""
    if not isinstance(pools.get(ranks[0].pool), KubernetesPoolSpec | PlatformPoolSpec):
        return None
    shape = sorted({repr((gpus_of(rank), rank.gpu.types, rank.cpu, rank.memory)) for rank in ranks})
    return Destination(ranks[0].pool, sum(map(gpus_of, ranks)), f"{len(ranks)} of {shape}")
