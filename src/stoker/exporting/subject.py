"""What is exported, with all that its format may need to know."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from stoker.core.cluster.labels import Labels
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.places.machine import MachinePoolSpec
from stoker.spec.pool import PoolSpec
from stoker.spec.project import Project
from stoker.spec.workload import WorkloadSpec

_Spec = TypeVar("_Spec")


@dataclass(frozen=True)
class Subject(Generic[_Spec]):
    name: str
    spec: _Spec
    project: Project
    images: Mapping[str, str] = field(default_factory=dict)  # --image, by container or step. "" is for all without one
    nodes: Sequence[Labels] = ()  # of its cluster, if they were given
    machine: str | None = None  # --machine, for a pool
    most_nodes: int | None = None  # --max-nodes, likewise
    folder: Path = Path()  # the project's

    def pool_of(self, spec: WorkloadSpec) -> PoolSpec:
        return self.project.pools.get(spec.pool) or PoolSpec()

    def cluster_of(self, spec: WorkloadSpec) -> KubernetesPoolSpec:
        """A pool of another kind has no say in a pod but its `env`. Simulated cards are asked for as real ones."""
        pool = self.pool_of(spec)
        if isinstance(pool, MachinePoolSpec):
            return KubernetesPoolSpec(env=pool.env)
        return pool.model_copy(update={"simulate_gpus": ()}) if isinstance(pool, KubernetesPoolSpec) else _PLAIN


_PLAIN = KubernetesPoolSpec()
