"""What speaks against running a workload in a cluster, before anything is made there."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from stoker.core.cluster.labels import is_mig, is_time_sliced
from stoker.core.pods.outline import Spec
from stoker.core.runs.ranks import specs_of
from stoker.core.wording import listed
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.gpu import GpuRequest, is_of_type
from stoker.spec.places.kubernetes import KubernetesPoolSpec

_NO_REGISTRY = (
    "The cluster can't pull an image that is only on the server's machine. Give the pool a `registry`, as in "
    "example.com/acme, or push the image yourself and name it in `image`."
)


class Weight(Enum):
    REFUSAL = "refusal"  # a cluster can't do that
    ERROR = "error"  # it would fail as things stand. --skip-checks overrides it
    NOTE = "note"


@dataclass(frozen=True)
class Objection:
    weight: Weight
    setting: tuple[str, ...]  # the workload's key that it is about
    text: str  # the cause and the fix


def refusals_of(spec: Spec, pool: KubernetesPoolSpec) -> list[Objection]:
    """Those that the file alone shows."""
    ranks = [spec] if isinstance(spec, EndpointSpec) else specs_of(spec)
    found: list[tuple[tuple[str, ...], str]] = [(("gpu",), text) for rank in ranks for text in _of_gpus(rank.gpu, pool)]
    found += _of_an_endpoint(spec) if isinstance(spec, EndpointSpec) else []
    found += [] if pool.registry else [(setting, _NO_REGISTRY) for setting in _builds(spec)]
    return [Objection(Weight.REFUSAL, *each) for each in dict.fromkeys(found)]


def note_on_a_share(spec: Spec, pool: KubernetesPoolSpec) -> tuple[str, str] | None:
    """The cause and the fix, where it will hold more than it asks for."""
    is_a_model = isinstance(spec, EndpointSpec) and not spec.is_server
    if not spec.gpu.memory or is_a_model or _why_only_one(pool.node_selector, pool.gpu_resource):
        return None
    cause = f"In a cluster only Python models share a card, so it takes one whole {pool.gpu_resource}."
    return cause, "For less, set the pool's `gpu_resource` to a MIG instance or a time slice."


def _of_gpus(gpu: GpuRequest, pool: KubernetesPoolSpec) -> Iterator[str]:
    if (gpu.count or 0) > 1 and (why := _why_only_one(pool.node_selector, pool.gpu_resource)):
        yield f"It asks for {gpu.count} of {pool.gpu_resource}, {why}"
    simulated = list(dict.fromkeys(name for name, _ in pool.simulate_gpus))
    if gpu.count and gpu.types and simulated and not any(is_of_type(n, kind) for n in simulated for kind in gpu.types):
        yield f"Its pool simulates {listed(simulated)}, which is not of that type. Change one of the two."


def _why_only_one(labels: dict[str, str], resource: str) -> str:
    """Follows the name of the resource. Empty for whole cards."""
    fix = "Ask for 1, or use a pool of whole cards."
    if is_time_sliced(labels, resource):
        return f"which are time slices: they may all be of one card, and buy no more of it. {fix}"
    return f"which are MIG instances: a process can use only one. {fix}" if is_mig(labels, resource) else ""


def _of_an_endpoint(spec: EndpointSpec) -> Iterator[tuple[tuple[str, ...], str]]:
    if spec.sleep_route:
        cause = "A pod holds its GPUs for as long as it runs, so sleeping in place would free none"
        yield ("sleep_route",), f"{cause}. Leave out `sleep_route` and `wake_route`."
    users = [name for name, container in spec.containers.items() if container.gpu]
    if spec.gpu.count != 0 and len(users) > 1:
        cause = f"Kubernetes gives a card to only one container of a pod, and {listed(users)} would each get their own"
        yield ("containers",), f"{cause}. Write `gpu: false` in all but one."


def _builds(spec: Spec) -> list[tuple[str, ...]]:
    members = spec.containers if isinstance(spec, EndpointSpec) else {}
    named = [("containers", name, "build") for name, each in members.items() if each.build]
    return [("build",)] if spec.build else list(named)
