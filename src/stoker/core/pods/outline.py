"""A workload's pods as far as its spec tells, for checks. What the depot and the images add is left out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from stoker.core.cluster.labels import Labels
from stoker.core.findings import Place
from stoker.core.models import vllm
from stoker.core.pods.draft import Draft, Object, Part
from stoker.core.pods.writing import written
from stoker.core.queue.destinations import gpus_of
from stoker.core.runs.ranks import ranks_of
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.runs.job import JobSpec
from stoker.spec.task import TaskSpec

Spec = EndpointSpec | TaskSpec
PlaceOf = Callable[..., Place]  # of the keys that lead to a setting of the workload, or of one of POOL_SETTINGS
POOL_SETTINGS = ("node_selector", "affinity", "tolerations")


@dataclass(frozen=True)
class Set:
    role: str  # empty if all are alike
    spec: EndpointSpec  # a task's is as a command
    gpus: int
    template: Object
    count: int  # that must run at once


@dataclass(frozen=True)
class Outline:
    sets: tuple[Set, ...]
    is_gang: bool
    is_queued: bool


def outline_of(spec: Spec, pool: KubernetesPoolSpec, nodes: Sequence[Labels], runtime: str) -> Outline:
    """`runtime` is the image of whatever names none."""
    sets = tuple(
        Set(role, each, gpus, written(_draft(each, gpus, runtime), pool, nodes), count)
        for role, each, gpus, count in _kinds(spec, pool)
    )
    is_job = isinstance(spec, JobSpec)
    return Outline(sets, is_job and sum(each.count for each in sets) > 1, is_job and bool(pool.queue))


def _kinds(spec: Spec, pool: KubernetesPoolSpec) -> Iterator[tuple[str, EndpointSpec, int, int]]:
    if isinstance(spec, EndpointSpec):
        if spec.gpu.count is None and not spec.is_server:
            yield "", _as_host(spec, pool), int(not spec.gpu.is_auto), 1  # `auto` is the CPU where there is no card
        else:
            yield "", spec, 1 if spec.gpu.count is None else spec.gpu.count, max(spec.replicas.min, 1)
    elif isinstance(spec, JobSpec):
        kinds = [list(alike) for _, alike in groupby(ranks_of(spec), key=lambda rank: rank.spec)]
        for first, *others in kinds:
            role = first.name.partition(" ")[0] if len(kinds) > 1 else ""
            yield role, first.spec.as_command(), gpus_of(first.spec), 1 + len(others)
    else:
        yield "", spec.as_command(), gpus_of(spec), 1


def _as_host(spec: EndpointSpec, pool: KubernetesPoolSpec) -> EndpointSpec:
    """Its replicas may share one card's pod, whose type the pool can choose."""
    types = (pool.shared_gpus.type,) if pool.shared_gpus.type else spec.gpu.types
    return spec.model_copy(update={"gpu": replace(spec.gpu, types=types)})


def _draft(spec: EndpointSpec, gpus: int, runtime: str) -> Draft:
    alone = spec.image or (vllm.IMAGE if spec.engine else runtime)
    parts = [
        Part(
            name,
            each.image or runtime,
            gpus=gpus * each.gpu,
            cpu=spec.cpu,
            memory=spec.memory,
            volumes=tuple({volume.target: volume for volume in (*spec.volumes, *each.volumes)}.values()),
            cap_add=tuple(dict.fromkeys((*spec.cap_add, *each.cap_add))),
        )
        for name, each in spec.containers.items()
    ] or [Part("main", alone, gpus=gpus, cpu=spec.cpu, memory=spec.memory, volumes=spec.volumes, cap_add=spec.cap_add)]
    return Draft("check", "check", "", spec, tuple(parts))
