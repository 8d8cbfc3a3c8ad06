"""How much of a card each GPU that a node offers is."""

import math
import re
from collections.abc import Collection

from stoker.core.cluster import labels
from stoker.core.cluster.nodes import Node, Room
from stoker.core.cluster.resources import GPU, is_gpu

_GKE_CLIENTS = "cloud.google.com/gke-max-shared-clients-per-gpu"


def cards_in(needs: Room, node: Node | None, also: Collection[str] = ()) -> float:
    """`also` are further resources that are GPUs. With no `node`, only a resource's name tells that it is a slice."""
    gpus = (name for name in needs if is_gpu(name) or name in also)
    return sum(needs[name] * part_of_a_card(name, node or Node("")) for name in gpus)


def cards_held(needs: Room, node: Node | None) -> float:
    """By a pod of Stoker's, whose only resource with a domain is its pool's `gpu_resource`."""
    return cards_in(needs, node, [name for name in needs if "/" in name])


def cards_on(node: Node, also: Collection[str] = ()) -> int:
    """Also those that it does not offer: broken, yet to get a driver, or left over by MIG."""
    offered = math.ceil(cards_in(node.allocatable, node, also) - 1e-6)
    if machine := labels.machine_of(node.labels):
        return max(offered, machine.cards)
    return offered or _labelled_count(node) or 0


def part_of_a_card(resource: str, node: Node) -> float:
    whole = resource.removesuffix(".shared")
    return _instance_size(whole, node) / (_sharers(resource, whole, node) or 1)


def _instance_size(resource: str, node: Node) -> float:
    """A MIG profile begins with its sevenths of the card, or on an A30 its quarters."""
    product = node.labels.get(f"{GPU}.product", "")
    named = f"{product.partition('-MIG')[2]} {node.labels.get(labels.GKE_PARTITION, '')}" * (resource == GPU)
    if not (profile := re.search(r"([1-7])g\.[0-9]+gb", f"{resource} {named}")):
        return 1
    return min(1, int(profile[1]) / (4 if "A30" in product else 7))


def _sharers(resource: str, whole: str, node: Node) -> float | None:
    is_renamed = resource != whole or f"{whole}.shared" not in node.allocatable
    if not (is_renamed and labels.is_time_sliced(node.labels, resource)):
        return None
    if said := labels.number(node.labels, f"{whole}.replicas") or labels.number(node.labels, _GKE_CLIENTS):
        return said
    machine = labels.machine_of(node.labels)
    cards = machine.cards if machine else _labelled_count(node)
    return max(1, node.allocatable.get(resource, 0) / cards) if cards and whole == GPU else None


def _labelled_count(node: Node) -> int | None:
    return next(filter(None, (labels.number(node.labels, key) for key in labels.CARD_COUNT)), None)
