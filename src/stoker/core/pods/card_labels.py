"""Turns `gpu.type` into the labels by which one cluster's nodes name those cards."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from stoker.core.cluster import labels
from stoker.core.cluster.labels import Labels
from stoker.facts.cards import CardKind, card_kinds, card_named
from stoker.facts.machines import CLOUDS, machines
from stoker.spec.gpu import is_of_type
from stoker.spec.places.kubernetes import KubernetesPoolSpec

PRODUCT, GKE_CARD = labels.CARD[:2]
_MACHINE = labels.INSTANCE_TYPE[0]
_AWS_CARD = tuple(f"{prefix}gpu-name" for prefix in labels.AWS_PREFIXES)
_ON_GKE = (
    *("nvidia-tesla-p4", "nvidia-tesla-p100", "nvidia-tesla-v100", "nvidia-tesla-t4", "nvidia-l4", "nvidia-tesla-a100"),
    *("nvidia-a100-80gb", "nvidia-h100-80gb", "nvidia-h100-mega-80gb", "nvidia-h200-141gb", "nvidia-b200"),
    *("nvidia-gb200", "nvidia-rtx-pro-6000"),
)
_PRODUCTS = (  # those that the driver does not name as the table of cards does
    *("Tesla-P100-PCIE-16GB", "Tesla-V100-SXM2-16GB", "Tesla-V100-SXM2-32GB", "Tesla-V100-PCIE-16GB"),
    *("Tesla-V100-PCIE-32GB", "NVIDIA-A100-SXM4-40GB", "NVIDIA-A100-PCIE-40GB", "NVIDIA-A100-SXM4-80GB"),
    *("NVIDIA-A100-80GB-PCIe", "NVIDIA-H100-80GB-HBM3", "NVIDIA-H100-PCIe", "NVIDIA-H200-NVL"),
)
_CONTEXTS = {"gke_": "gcp", "arn:aws:eks:": "aws"}  # as the clouds' own tools name them
_is_of_type = lru_cache(maxsize=4096)(is_of_type)  # each wake asks it of every node


def labels_for(types: Sequence[str], pool: KubernetesPoolSpec, nodes: Sequence[Labels]) -> dict[str, list[str]]:
    """A node will do if it has any one of these. There is always one, so that no other card is taken instead.

    What an autoscaler knows of a node that it has yet to make comes first. `nodes` is empty if they can't be read.
    """
    keys = {key for each in (*nodes, pool.node_selector) for key in each}
    named = (cloud for start, cloud in _CONTEXTS.items() if (pool.context or "").startswith(start))
    cloud = labels.platform_of(keys) or next(named, None)
    found = _on_cloud(cloud, types, keys) if cloud else {}
    for node in nodes:
        is_covered = any(node.get(key) in values for key, values in found.items())
        if not is_covered and (label := next(_telling(node, types), None)):
            found.setdefault(label[0], []).append(label[1])
    if not nodes and not cloud:
        for key, values in (each for one in CLOUDS for each in _on_cloud(one, types, set(_AWS_CARD)).items()):
            found.setdefault(key, []).extend(values)
    if not found or not cloud or (not nodes and cloud != "gcp"):
        found.setdefault(PRODUCT, []).extend(_products(types, is_sliced_too=not nodes))
    return {key: sorted(set(values)) for key, values in found.items()}


def _on_cloud(cloud: str, types: Sequence[str], keys: set[str]) -> dict[str, list[str]]:
    if cloud == "gcp":
        found = {GKE_CARD: [value for value in _ON_GKE if _names(value, types)]}
    else:
        there = [each for each in machines() if each.cloud == cloud]
        found = {_MACHINE: [each.name for each in there if _is_one(each.card, types)]}
        # Karpenter's name leaves out the size, but it also covers machines that the catalogue lacks.
        families = {each.card.family for each in there if each.card.family.isalnum()} if cloud == "aws" else ()
        whole = [family.lower() for family in families if _is_called(family, types)]
        used = (key for key in _AWS_CARD if any(each.startswith(key.removesuffix("gpu-name")) for each in keys))
        found = dict.fromkeys(used, whole) | found
    return {key: list(values) for key, values in found.items() if values}


def _telling(node: Labels, types: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The node's labels which show that it has such a card, the best first."""
    slices = sorted(key for key in node if key.startswith("nvidia.com/mig-") and key.endswith(".product"))
    yield from ((key, node[key]) for key in (*labels.CARD[1:], PRODUCT, *slices) if _names(node.get(key, ""), types))
    if (machine := labels.machine_of(node)) and "+" not in machine.name and _is_one(machine.card, types):
        yield from ((key, node[key]) for key in labels.INSTANCE_TYPE if key in node)


def _products(types: Sequence[str], is_sliced_too: bool) -> list[str]:
    """As GPU feature discovery would write them."""
    found = []
    for wanted in types:
        odd = [name for name in _PRODUCTS if _names(name, [wanted])]
        plain = [card.full_name.replace(" ", "-") for card in card_kinds() if _is_one(card, [wanted])]
        found += [*odd, *plain] or ["-".join(["NVIDIA", *wanted.removeprefix("NVIDIA").split()])[:56].rstrip("-_")]
    return [*found, *(f"{name}-SHARED" for name in found if is_sliced_too)]


def _names(value: str, types: Sequence[str]) -> bool:
    return bool(value) and (_is_called(value, types) or _is_one(card_named(value), types))


def _is_one(card: CardKind | None, types: Sequence[str]) -> bool:
    return card is not None and _is_called(card.name, types)


def _is_called(name: str, types: Sequence[str]) -> bool:
    return any(_is_of_type(name, wanted) for wanted in types)
