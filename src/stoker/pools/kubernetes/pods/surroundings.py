"""A site's mirrors, read into the model of a cluster that `stoker check` has. All its waiting pods share this."""

import asyncio
from dataclasses import replace
from time import monotonic
from weakref import WeakKeyDictionary, proxy

from stoker.core.cluster.labels import Labels
from stoker.core.cluster.nodes import Cluster, Tenant
from stoker.core.cluster.pods import Pod
from stoker.core.cluster.survey import Survey
from stoker.core.pods.shortfalls import Own
from stoker.core.pods.status import holds_room, name_of
from stoker.manifests.own_pods import cluster_from_nodes, pod_of, tenant_of
from stoker.pools.kubernetes.api import ClusterError, Object
from stoker.pools.kubernetes.sites import OWNER, Site

_MOST_NODES_ASKED = 8
_FRESH_SECONDS, _FORBIDDEN_SECONDS = 30, 600
_known: "WeakKeyDictionary[Site, Surroundings]" = WeakKeyDictionary()


def surroundings_of(site: Site) -> "Surroundings":
    if site not in _known:
        _known[site] = Surroundings(proxy(site))
    return _known[site]


class Surroundings:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._nodes: tuple[list[Object], Cluster] | None = None
        self._own: dict[str, Own] = {}  # by uid
        self._others: dict[str, tuple[float, tuple[Tenant, ...]]] = {}  # by node, with the time of asking
        self._asking = asyncio.Lock()
        self._may_ask_at = 0.0
        self._whole = Cluster()

    def labels(self) -> list[Labels]:
        return [node["metadata"].get("labels") or {} for node in self._site.nodes.objects.values()]

    def empty_cluster(self) -> Cluster | None:
        """None if its nodes can't be read."""
        nodes = list(self._site.nodes.objects.values())
        if self._site.nodes.problem and not nodes:
            return None
        if self._nodes is None or self._nodes[0] != nodes:
            self._nodes = nodes, cluster_from_nodes(nodes)
        return self._nodes[1]

    def cluster(self) -> Cluster | None:
        """With the pods that are known to be there."""
        if (empty := self.empty_cluster()) is None:
            return None
        tenants = (*(each.tenant for each in self.own()), *(one for _, all_ in self._others.values() for one in all_))
        if self._whole.nodes is not empty.nodes or self._whole.tenants != tenants:
            self._whole = replace(empty, tenants=tenants)
        return self._whole

    def own(self) -> list[Own]:
        pods = {pod["metadata"]["uid"]: pod for pod in self._site.pods.objects.values() if holds_room(pod)}
        self._own = {uid: self._own.get(uid) or Own(tenant_of(pod), pod_of(pod), False) for uid, pod in pods.items()}
        going = {uid for uid, pod in pods.items() if pod["metadata"].get("deletionTimestamp")}
        return [replace(each, is_going=True) if uid in going else each for uid, each in self._own.items()]

    async def learn_of_others(self, pod: Pod) -> None:
        """Asks who else is on the nodes that it could use, if those are few and the server may know."""
        async with self._asking:
            now, cluster = monotonic(), self.empty_cluster()
            self._others = {name: each for name, each in self._others.items() if now < each[0] + _FRESH_SECONDS}
            if cluster is None or now < self._may_ask_at:
                return
            ours = {each.tenant.node for each in self.own()}
            names = (node.name for fit in Survey(pod, cluster).usable for node in fit.nodes)
            asked = sorted(names, key=lambda name: name not in ours)[:_MOST_NODES_ASKED]
            try:
                for name in (name for name in asked if name not in self._others):
                    self._others[name] = now, await self._others_on(name)
            except ClusterError as error:
                self._may_ask_at = now + (_FRESH_SECONDS if error.is_passing else _FORBIDDEN_SECONDS)

    async def _others_on(self, node: str) -> tuple[Tenant, ...]:
        found = await self._site.api.pods_on(node)
        return tuple(tenant_of(pod) for pod in sorted(found, key=name_of) if not self._is_mirrored(pod))

    def _is_mirrored(self, pod: Object) -> bool:
        metadata, site = pod["metadata"], self._site
        return bool(
            (metadata["namespace"], (metadata.get("labels") or {}).get(OWNER)) == (site.api.namespace, site.owner)
        )
