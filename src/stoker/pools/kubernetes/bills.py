"""The pools' nodes as the ledger sees them, from the mirrors."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime

from stoker.core.cluster.nodes import Node
from stoker.core.cluster.slices import cards_held
from stoker.core.cost.bills import PoolBills
from stoker.core.gpus.shared_cards import Sighting, shared_cards
from stoker.core.pods.billing import Held, Scene, cluster_bills, nodes_for
from stoker.core.pods.writing import written
from stoker.manifests.own_pods import pod_of
from stoker.pools.kubernetes.api import ClusterError, Object
from stoker.pools.kubernetes.census import Census
from stoker.pools.kubernetes.models.drafting import CARD, WITH_ONE_GPU
from stoker.pools.kubernetes.pods.surroundings import surroundings_of
from stoker.pools.kubernetes.sites import Site
from stoker.pools.kubernetes.supplies import Supplies
from stoker.spec.places.kubernetes import KubernetesPoolSpec

_LOOK_SECONDS = 2  # at what is in memory
_REOPEN_SECONDS = 600

_Sites = dict[str, Site]  # of one cluster, by pool


class Bills:
    def __init__(self, supplies: Supplies, sightings: Callable[[], Mapping[str, Sighting]]) -> None:
        self._supplies, self._sightings = supplies, sightings
        self._censuses = defaultdict[str, Census](Census)  # by cluster
        self._selected: dict[str, tuple[object, list[Node]]] = {}  # by pool, with what that was worked out from
        self._card_prices: dict[str, tuple[KubernetesPoolSpec, float]] = {}  # for when its last node has gone
        self._failed_at: dict[tuple[str | None, str | None], float] = {}

    def now(self) -> dict[str, PoolBills]:
        found: dict[str, PoolBills] = {}
        whole: dict[str, set[str]] = {}  # by pool, the nodes of its cluster that are billed since they were made
        for cluster, sites in self._by_cluster().items():
            if (census := self._censuses[cluster]).has_tried and all(map(_is_current, sites.values())):
                scene = self._scene(sites, census)
                found |= cluster_bills(scene, time.time())
                whole |= dict.fromkeys(sites, scene.whole)
        pools = self._supplies.pools
        return {
            name: self._with_a_card_price(name, _with_ended_tasks(found[name], ended, whole[name]))
            for name, ended in self._supplies.tally.bills(pools, unknown=pools.keys() - found.keys()).items()
        }

    async def keep_up(self) -> None:
        while True:
            await self._open_unused()
            for cluster, sites in self._by_cluster().items():
                nodes = {node.name for name, site in sites.items() for node in self._nodes_for(name, site)}
                await self._censuses[cluster].take(next(iter(sites.values())), nodes)
            await asyncio.sleep(_LOOK_SECONDS)

    async def _open_unused(self) -> None:
        """Nodes bill with no workload too. A pool that names no context is not tied to the current one by this."""
        sites = self._supplies.sites
        for pool in list(self._supplies.pools.values()):
            is_due = time.monotonic() > self._failed_at.get((pool.context, pool.namespace), -math.inf) + _REOPEN_SECONDS
            if is_due and (pool.context or sites.has_used(pool)) and not sites.open_for(pool):
                try:
                    await sites.of(pool)
                except ClusterError:
                    self._failed_at[pool.context, pool.namespace] = time.monotonic()

    def _by_cluster(self) -> dict[str, _Sites]:
        found = defaultdict[str, _Sites](dict)
        for name, pool in self._supplies.pools.items():
            if site := self._supplies.sites.open_for(pool):
                found[site.record.server][name] = site
        return found

    def _scene(self, sites: _Sites, census: Census) -> Scene:
        pools = {name: self._supplies.pools[name] for name in sites}
        seeing = max(sites.values(), key=lambda site: len(site.nodes.objects))
        cluster = surroundings_of(seeing).empty_cluster()
        selected = {name: self._nodes_for(name, site) for name, site in sites.items()}
        born = {node.name: _born(seeing.nodes.objects.get(node.name)) for each in selected.values() for node in each}
        sightings = self._sightings()
        memory = {
            card.id: card.memory_bytes
            for name, pool in pools.items()
            for card in shared_cards(name, pool, sightings[name])
        }
        held = [
            each
            for site in dict.fromkeys(sites.values())
            for each in _held(site, {name: pool for name, pool in pools.items() if sites[name] is site}, memory)
        ]
        nodes = {node.name: node for node in cluster.nodes} if cluster else {}
        return Scene(pools, selected, nodes, born, held, census.others)

    def _nodes_for(self, name: str, site: Site) -> list[Node]:
        pool, cluster = self._supplies.pools[name], surroundings_of(site).empty_cluster()
        if (known := self._selected.get(name)) is None or known[0] != (pool, cluster):
            nodes = nodes_for(pool, pod_of(written(WITH_ONE_GPU, pool, [])), cluster) if cluster else []
            known = self._selected[name] = (pool, cluster), nodes
        return known[1]

    def _with_a_card_price(self, name: str, bills: PoolBills) -> PoolBills:
        pool = self._supplies.pools[name]
        if bills.card_price is not None:
            self._card_prices[name] = pool, bills.card_price
        elif (known := self._card_prices.get(name)) and known[0] == pool:
            return replace(bills, card_price=known[1])
        return bills


def _is_current(site: Site) -> bool:
    is_forbidden = site.nodes.problem is not None and site.nodes.problem.cause == "permission"
    return site.pods.is_current and (site.nodes.is_current or is_forbidden)


def _with_ended_tasks(bills: PoolBills, ended: PoolBills, whole: set[str]) -> PoolBills:
    """One that ran while nobody watched has to be paid for, though its pod or its node has gone."""
    unpaid = (each for each in ended.bills if each.machine.partition("/")[0] not in whole)
    return replace(bills, bills=(*bills.bills, *unpaid))


def _held(site: Site, pools: Mapping[str, KubernetesPoolSpec], memory: Mapping[str, int | None]) -> Iterator[Held]:
    for own in surroundings_of(site).own():
        if cards_held(own.tenant.needs, None):
            pod = site.pods.objects[own.tenant.owners[0][1]]
            selector = pod["spec"].get("nodeSelector") or {}
            pool = min(pools, key=lambda name: (pools[name].node_selector != selector, name))
            card = "" if own.is_going else (pod["metadata"].get("annotations") or {}).get(CARD, "")
            yield Held(own.tenant.node, own.tenant.needs, _born(pod), pool, card, memory.get(card))


def _born(thing: Object | None) -> float:
    return datetime.fromisoformat(thing["metadata"]["creationTimestamp"]).timestamp() if thing else time.time()
