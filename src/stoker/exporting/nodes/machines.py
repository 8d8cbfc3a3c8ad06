"""Which of a cloud's machines suit a pool."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from stoker.core.cluster import labels
from stoker.core.cluster.matching import allowed_values, holds
from stoker.core.cluster.offers import machine_labels
from stoker.core.cluster.pods import Requirement
from stoker.core.pods.card_labels import GKE_CARD, labels_for
from stoker.exporting.nodes.demand import Demand
from stoker.facts.cards import card_kinds, card_named
from stoker.facts.machines import Cloud, Machine, machine_named, machines
from stoker.spec.errors import SpecError, shown
from stoker.spec.gpu import is_of_type
from stoker.spec.places.kubernetes import KubernetesPoolSpec

CLOUD_NAMES = {"aws": "AWS", "gcp": "Google Cloud", "azure": "Azure"}

_SHAPES: dict[Cloud, str] = {
    "aws": r"[a-z][a-z0-9-]{1,20}\.[a-z0-9-]{2,20}",
    "gcp": r"[a-z][0-9][a-z]?(-[a-z0-9]{1,20}){2,4}",
    "azure": r"Standard_[A-Za-z0-9_-]{2,50}",
}
_FORMATS = {"aws": "karpenter or eksctl", "gcp": "gke", "azure": "aks or karpenter"}
_CARDS_ON_GKE = (GKE_CARD, labels.CARD_COUNT[1])


def cloud_of(name: str) -> Cloud:
    if known := machine_named(name):
        return known.cloud
    for cloud in (cloud for cloud, shape in _SHAPES.items() if re.fullmatch(shape, name)):
        return cloud
    raise SpecError(
        f"{shown(name)} is no machine type. Write it as in g6.xlarge, g2-standard-4 or Standard_NC4as_T4_v3."
    )


def require_cloud(name: str, cloud: Cloud) -> None:
    if (own := cloud_of(name)) != cloud:
        raise SpecError(f"{name} is a machine of {CLOUD_NAMES[own]}. Name another, or export to {_FORMATS[own]}.")


def labels_on(machine: Machine) -> dict[str, str]:
    """Those that a platform gives its nodes, and that follow from the machine."""
    found = machine_labels(machine) | dict.fromkeys(labels.INSTANCE_TYPE, machine.api_name) | {labels.OS: "linux"}
    if machine.cloud == "azure":
        found |= dict.fromkeys(("kubernetes.azure.com/accelerator", "accelerator"), "nvidia")
    if machine.cloud == "gcp":
        names = names_on_gke([machine.card.name])
        card = next((each for each in names if ("mega" in each) == ("mega" in machine.name)), names[0])
        found |= dict(zip(_CARDS_ON_GKE, (card, str(machine.cards)), strict=True))
        found |= {"cloud.google.com/gke-gpu": "true", "cloud.google.com/machine-family": machine.name[:2]}
    return found


def names_on_gke(types: Sequence[str]) -> list[str]:
    return labels_for(types, KubernetesPoolSpec(context="gke_"), ()).get(GKE_CARD, [])


def is_allowed(machine: Machine, requirements: Sequence[Requirement]) -> bool:
    """A label that names a card counts whichever platform's it is, so that a pool keeps its card when it moves."""
    own = labels_on(machine)
    if not all(holds(each, own[each.key]) for each in requirements if each.key in own):
        return False
    for key in (key for key in labels.CARD if key not in own):
        named = [card.name for value in allowed_values(requirements, key) or () if (card := card_named(value))]
        if named and not any(is_of_type(machine.card.name, name) for name in named):
            return False
    return all(holds(each, str(machine.cards)) for each in requirements if each.key in labels.CARD_COUNT)


def cheapest_first(cloud: Cloud) -> list[Machine]:
    return sorted((each for each in machines() if each.cloud == cloud), key=lambda each: (_price(each), not each.price))


def one_for_all(candidates: Sequence[Machine], demands: Sequence[Demand]) -> Machine:
    """The first that suits the most. Where none has a card that is asked for, one with as much memory comes next."""

    def merit(machine: Machine) -> tuple[int, int]:
        suited = sum(bool(each.pods_on(machine)) for each in demands if each.cards)
        return suited, sum(bool(each.pods_on(machine)) for each in _loosened(candidates, demands))

    return max(candidates, key=merit)


def one_for_each(candidates: Sequence[Machine], demands: Sequence[Demand]) -> list[Machine]:
    firsts = {next((each for each in candidates if demand.pods_on(each)), None) for demand in demands}
    return [each for each in candidates if each in firsts] or [one_for_all(candidates, demands)]


def _loosened(candidates: Sequence[Machine], demands: Sequence[Demand]) -> Iterator[Demand]:
    for demand in demands:
        if any(map(demand.pods_on, candidates)):
            yield demand
        else:
            cards = (card for card in card_kinds() if any(is_of_type(card.name, each) for each in demand.types))
            least = min((card.memory_bytes or 0 for card in cards), default=0)
            yield replace(demand, types=(), share=max(demand.share, least))


def _price(machine: Machine) -> float:
    """Where the catalogue has none, a sibling's, scaled by cards and cores alike."""
    siblings = (each for each in machines() if (each.cloud, each.card.family) == (machine.cloud, machine.card.family))
    scaled = (e.price * math.sqrt(machine.cards / e.cards * machine.vcpus / e.vcpus) for e in siblings if e.price)
    return machine.price or min(scaled, default=math.inf)
