"""What the GPU nodes of one cluster cost its pools."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from stoker.core.cluster import labels
from stoker.core.cluster.nodes import Cluster, Node, Room
from stoker.core.cluster.obstacles import Mismatch, Untolerated
from stoker.core.cluster.pods import Pod
from stoker.core.cluster.slices import cards_held, cards_in, cards_on
from stoker.core.cluster.survey import Survey
from stoker.core.cost.bills import Bill, BilledCards, PoolBills, Seat
from stoker.spec.places.kubernetes import KubernetesPoolSpec

_DRIVER_SECONDS = 900  # a node that offers no GPU for longer is broken, not starting
_NEGLIGIBLE = 1e-6


class Held(NamedTuple):
    """One of this server's pods that has GPUs."""

    node: str
    needs: Room
    since: float
    pool: str  # pays for it on a node that no pool selects
    card: str = ""  # if it is a shared one, its id
    memory_bytes: int | None = None


@dataclass(frozen=True)
class Scene:
    pools: Mapping[str, KubernetesPoolSpec]
    selected: Mapping[str, Sequence[Node]]  # by pool
    nodes: Mapping[str, Node]  # empty if they can't be read
    born: Mapping[str, float]  # by node
    held: Sequence[Held]
    others: Mapping[str, Sequence[Room]] = field(default_factory=dict)  # other people's pods, by node, where known

    @property
    def resources(self) -> set[str]:
        return {pool.gpu_resource for pool in self.pools.values()}

    @property
    def whole(self) -> set[str]:
        """The nodes that are billed with their free cards. Of the others, only what this server's pods hold is."""
        return {node.name for nodes in self.selected.values() for node in nodes} & self.others.keys()


def nodes_for(pool: KubernetesPoolSpec, pod: Pod, cluster: Cluster) -> list[Node]:
    """`pod` is one of the pool's that asks for a GPU. A node that is cordoned, or has no driver, bills all the same."""
    fits = Survey(pod, cluster).when_empty
    meant = (fit for fit in fits if not any(isinstance(each, Mismatch | Untolerated) for each in fit.obstacles))
    return [node for fit in meant for node in fit.nodes if node.allocatable.get(pool.gpu_resource) or _is_mute(node)]


def cluster_bills(scene: Scene, now: float) -> dict[str, PoolBills]:
    held, bills = defaultdict[str, list[Held]](list), defaultdict[str, list[Bill]](list)
    for each in scene.held:
        held[each.node].append(each)
    payers = {name: pods[0].pool for name, pods in held.items()}
    for name in sorted(scene.pools, key=lambda name: _precedence(name, scene.pools[name]), reverse=True):
        payers |= dict.fromkeys((node.name for node in scene.selected.get(name, ())), name)
    whole = scene.whole
    for node, name in sorted(payers.items()):
        if bill := _bill(node, scene.pools[name], scene, held[node], node in whole, now):
            bills[name].append(bill)

    def unseen(pool: str) -> float:
        nodes = (node for node in scene.selected.get(pool, ()) if node.name not in whole)
        return sum(
            cards_on(node, scene.resources) - sum(cards_held(each.needs, node) for each in held[node.name])
            for node in nodes
        )

    return {
        name: PoolBills(
            tuple(bills[name]),
            _price_of_one_more(pool, scene.selected.get(name, ())),
            unseen(name) if scene.nodes else math.inf,
        )
        for name, pool in scene.pools.items()
    }


def bill_of_an_ended_task(seat: Seat, card_price: float | None, ran: tuple[float, float], is_simulated: bool) -> Bill:
    price = None if card_price is None else card_price * seat.count
    cards = (BilledCards(seat.card, seat.count),)
    return Bill(f"{seat.machine}/{seat.card}", cards, price, "off", (ran,), 0, is_simulated, is_lasting=False)


def list_price(node: Node | None, also: Collection[str]) -> float | None:
    """Of each of its cards, on demand."""
    machine = labels.machine_of(node.labels) if node else None
    return machine.price / cards_on(node, also) if node and machine and machine.price is not None else None


def _is_mute(node: Node) -> bool:
    """It has cards, and offers none."""
    return bool(cards_on(node)) and not labels.gpus_offered(node)


def _precedence(name: str, pool: KubernetesPoolSpec) -> tuple[bool, int, str]:
    """A node is billed once: to a pool with a price, and then to the one that names it most closely."""
    return pool.price is None, -len(pool.node_selector) - bool(pool.affinity), name


def _bill(
    name: str, pool: KubernetesPoolSpec, scene: Scene, held: Sequence[Held], is_whole: bool, now: float
) -> Bill | None:
    node = scene.nodes.get(name)
    shared = [BilledCards(each.card, cards_held(each.needs, node), each.memory_bytes) for each in held if each.card]
    count, since = sum(cards_held(each.needs, node) for each in held), min((each.since for each in held), default=now)
    power: Literal["starting", "running"] = "running"
    if node and is_whole:
        theirs = sum(cards_in(needs, node, scene.resources) for needs in scene.others[name])
        count = max(count, cards_on(node, scene.resources) - theirs)
        since = scene.born[name]
        power = "starting" if _is_mute(node) and not held and now < since + _DRIVER_SECONDS else "running"
    if count < _NEGLIGIBLE:
        return None
    rest = count - sum(card.count for card in shared)
    cards = (*shared, *[BilledCards(count=rest)] * (rest > _NEGLIGIBLE))
    each = list_price(node, scene.resources) if pool.price is None else pool.price
    price = None if each is None else each * count
    return Bill(name, cards, price, power, ((since, math.inf),), 0, bool(pool.simulate_gpus), is_lasting=False)


def _price_of_one_more(pool: KubernetesPoolSpec, nodes: Sequence[Node]) -> float | None:
    if pool.price is not None:
        return pool.price
    prices = (list_price(node, [pool.gpu_resource]) for node in nodes or [Node("", pool.node_selector)])
    return min((price for price in prices if price is not None), default=None)
