"""Where a pod is billed."""

from stoker.core.cluster.nodes import Node
from stoker.core.cluster.slices import cards_held
from stoker.core.cost.bills import Seat
from stoker.core.pods.status import node_of
from stoker.manifests.own_pods import cluster_from_nodes, tenant_of
from stoker.pools.kubernetes.api import Object
from stoker.pools.kubernetes.sites import Site


def node_under(site: Site, pod: Object) -> Node | None:
    found = site.nodes.objects.get(node_of(pod))
    return next(iter(cluster_from_nodes([found]).nodes), None) if found else None


def seats_of(site: Site, pod: Object) -> tuple[Seat, ...]:
    """None without a GPU, since only those are billed."""
    count = cards_held(tenant_of(pod).needs, node_under(site, pod))
    return (Seat(node_of(pod), count=count),) if count else ()


class Seating:
    """Remembers one pod's seats. Making it reads nothing, so it adds nothing to a start."""

    def __init__(self, site: Site, name: str) -> None:
        self._site, self._name = site, name
        self._seats: tuple[Seat, ...] | None = None

    def seats(self) -> tuple[Seat, ...]:
        if self._seats is None and (pod := self._site.pods.objects.get(self._name)) and node_of(pod):
            self._seats = seats_of(self._site, pod)
        return self._seats or ()
