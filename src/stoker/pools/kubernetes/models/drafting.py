"""The pods that agents run in."""

from collections.abc import Collection

from stoker.core.pods.belongings import quantity
from stoker.core.pods.draft import Draft, Part
from stoker.pod.agent.messages import digest_of
from stoker.pools.interface import Blueprint
from stoker.pools.kubernetes.depot.depots import runtime_image
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.gpu import GpuRequest
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.workload import WorkloadSpec

MODELS = "models"  # the role
PORT = 8760
CARD = "stoker.dev/card"
MARK = "stoker.dev/settings"
PATIENCE_SECONDS = 600  # with no word from a server. An outage of the API that lasts this long costs the pods
GRACE_SECONDS = 5
WITH_ONE_GPU = Draft("", "", "", WorkloadSpec(), (Part("main", "image", gpus=1),))  # to tell which nodes a pool has


def for_one_replica(name: str, token: str, blueprint: Blueprint, pool: KubernetesPoolSpec) -> Draft:
    spec, gpus = blueprint.spec, blueprint.spec.gpu.count or 0
    part = Part("main", runtime_image(pool), _command(token, pool, gpus), gpus=gpus, cpu=spec.cpu, memory=spec.memory)
    return Draft(name, MODELS, blueprint.name, spec, (part,), grace=GRACE_SECONDS)


def for_a_card(
    name: str,
    token: str,
    pool: KubernetesPoolSpec,
    types: tuple[str, ...],
    models: Collection[EndpointSpec],
    notes: dict[str, str],
) -> Draft:
    """Models come and go while it runs, so it has no limits. It asks for what the largest of them needs."""
    cpu = max((spec.cpu or 0 for spec in models), default=0)
    memory = max((spec.memory or 0 for spec in models), default=0)
    requests = ({"cpu": f"{cpu * 1000:.0f}m"} if cpu else {}) | ({"memory": quantity(memory)} if memory else {})
    extra = {"resources": {"requests": requests}}
    part = Part("main", runtime_image(pool), _command(token, pool, 1), gpus=1, extra=extra)
    spec = WorkloadSpec(gpu=GpuRequest(count=1, types=types))
    return Draft(name, MODELS, "", spec, (part,), notes=notes, grace=GRACE_SECONDS)


def _command(token: str, pool: KubernetesPoolSpec, gpus: int) -> tuple[str, ...]:
    cards = ["cards"] if gpus and not pool.simulate_gpus else []
    return ("python", "-m", "stoker.pod.agent", str(PORT), digest_of(token), str(PATIENCE_SECONDS), *cards)
