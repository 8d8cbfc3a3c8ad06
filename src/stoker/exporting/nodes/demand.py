"""What a pool's workloads ask of one node, and how many of their pods may run at once."""

from collections.abc import Iterator
from dataclasses import dataclass

from stoker.core.runs.ranks import specs_of
from stoker.exporting.jobs.accounting import trials_at_once
from stoker.facts.machines import Machine
from stoker.spec.gpu import is_of_type
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.project import Project
from stoker.spec.runs.job import JobSpec
from stoker.spec.workload import WorkloadSpec

_KEPT_CORES, _KEPT_MEMORY = 0.5, 0.15  # roughly what the system and its DaemonSets take of a node


@dataclass(frozen=True)
class Demand:
    path: str  # in the file
    cards: int = 1
    types: tuple[str, ...] = ()
    share: int = 0  # bytes of a card, of which an exported pod takes a whole one
    cpu: float = 0
    memory: int = 0
    pods: int = 1

    def pods_on(self, machine: Machine) -> int:
        """How many fit."""
        if self.types and not any(is_of_type(machine.card.name, each) for each in self.types):
            return 0
        if self.share > (machine.card.memory_bytes or self.share):
            return 0
        room = machine.cards, machine.vcpus - _KEPT_CORES, machine.memory_bytes * (1 - _KEPT_MEMORY)
        asked = self.cards, self.cpu, self.memory
        return int(min((has // wants for has, wants in zip(room, asked, strict=True) if wants), default=self.pods))


def demands_on(name: str, project: Project) -> list[Demand]:
    found = [each for spec, each in _demands(project) if spec.pool == name]
    pool = project.pools[name]
    if isinstance(pool, KubernetesPoolSpec) and pool.shared_gpus.type:
        found.append(Demand("shared_gpus", types=(pool.shared_gpus.type,), pods=pool.shared_gpus.count))
    return found


def _demands(project: Project) -> Iterator[tuple[WorkloadSpec, Demand]]:
    for name, endpoint in project.endpoints.items():
        yield endpoint, _of(endpoint, f"endpoints.{name}", endpoint.replicas.max, len(endpoint.containers) or 1)
    for path, task in project.tasks():
        ranks = specs_of(task)
        trials = trials_at_once(task) if isinstance(task, JobSpec) else 1
        for spec in {id(each): each for each in ranks}.values():
            yield spec, _of(spec, ".".join(path), trials * sum(each is spec for each in ranks))


def _of(spec: WorkloadSpec, path: str, pods: int, containers: int = 1) -> Demand:
    cpu, memory = containers * (spec.cpu or 0), containers * (spec.memory or 0)
    return Demand(path, _cards(spec), spec.gpu.types, spec.gpu.memory or 0, cpu, memory, pods)


def _cards(spec: WorkloadSpec) -> int:
    return 1 if spec.gpu.count is None else spec.gpu.count
