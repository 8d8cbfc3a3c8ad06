"""What a cluster's nodes say of the cards that a pool's pods would get."""

from dataclasses import replace

from stoker.core.cluster.hardware import hardware_for
from stoker.core.cluster.nodes import Cluster
from stoker.core.cluster.obstacles import Mismatch
from stoker.core.cluster.pods import Pod
from stoker.core.cluster.resources import GPU
from stoker.core.cluster.survey import Survey
from stoker.core.compat.model import Target
from stoker.core.gpus.cards import UNKNOWN_KIND, Card
from stoker.core.gpus.shared_cards import Sighting, footing_of
from stoker.spec.places.kubernetes import KubernetesPoolSpec


def sighting(pool: KubernetesPoolSpec, pod: Pod, cluster: Cluster | None, has_had_cards: bool) -> Sighting:
    """`pod` is one of the pool's that asks for a GPU. With no `cluster`, its nodes can't be read."""
    targets = [each.target for each in hardware_for(pod, cluster)]
    by_name: dict[str, Card] = {}
    for kind in sorted(map(_kind, targets), key=lambda kind: (kind.capacity, kind.name, kind.driver or "")):
        by_name.setdefault(kind.name, kind)  # a pod may get the least of its kind
    if UNKNOWN_KIND in by_name and len(by_name) > 1:
        del by_name[UNKNOWN_KIND]  # a pod is kept to a known kind only where there are several, so it may get this one
        by_name = {name: replace(kind, memory_bytes=None) for name, kind in by_name.items()}
    has_cards = bool(targets) or has_had_cards or _speaks_of_cards(pool) or not cluster or _is_at_zero(pod, cluster)
    return Sighting(footing_of(pool), tuple(by_name.values()), has_cards)


def _kind(target: Target) -> Card:
    name = f"NVIDIA {target.card.name}" if target.card else UNKNOWN_KIND
    return Card("", name, target.memory_bytes, capability=target.capability, driver=target.driver, is_arm=target.is_arm)


def _speaks_of_cards(pool: KubernetesPoolSpec) -> bool:
    is_tolerant = any("gpu" in f"{each.key}={each.value}".lower() for each in pool.tolerations)
    is_said = "shared_gpus" in pool.model_fields_set or pool.gpu_resource != GPU
    return is_said or is_tolerant or bool(pool.simulate_gpus or pool.runtime_class)


def _is_at_zero(pod: Pod, cluster: Cluster) -> bool:
    """Its selector means nodes that are yet to be made, which is how GPUs are usually kept."""
    return all(any(isinstance(each, Mismatch) for each in fit.obstacles) for fit in Survey(pod, cluster).when_empty)
