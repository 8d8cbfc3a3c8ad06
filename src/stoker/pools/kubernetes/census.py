"""Keeps count of the GPUs that other people's pods hold on the pools' nodes."""

import math
from collections.abc import Collection
from time import monotonic

from stoker.core.cluster.nodes import Room
from stoker.manifests.own_pods import tenant_of
from stoker.pools.kubernetes.api import ClusterError, Object
from stoker.pools.kubernetes.sites import OWNER, Site

_FRESH_SECONDS, _FORBIDDEN_SECONDS = 60, 600
_BETWEEN_NODES = 0.5  # of a large cluster, on average


class Census:
    """One cluster's. It lists by node and seldom, since a watch of all pods would carry far more."""

    def __init__(self) -> None:
        self.others: dict[str, list[Room]] = {}  # by node. Empty where the server may not know
        self.has_tried = False
        self._asked_at: dict[str, float] = {}
        self._may_ask_at = -math.inf

    async def take(self, site: Site, nodes: Collection[str]) -> None:
        self._asked_at = {name: at for name, at in self._asked_at.items() if name in nodes}
        self.others = {name: rooms for name, rooms in self.others.items() if name in nodes}
        fresh_from = monotonic() - max(_FRESH_SECONDS, len(nodes) * _BETWEEN_NODES)
        try:
            for name in nodes if monotonic() >= self._may_ask_at else ():
                if self._asked_at.get(name, -math.inf) < fresh_from:
                    self.others[name], self._asked_at[name] = await _others_on(site, name), monotonic()
        except ClusterError as error:
            self._may_ask_at = monotonic() + (_FRESH_SECONDS if error.is_passing else _FORBIDDEN_SECONDS)
            if error.cause == "permission":
                self.others, self._asked_at = {}, {}
        self.has_tried = True


async def _others_on(site: Site, node: str) -> list[Room]:
    found = await site.api.pods_on(node, f"{OWNER}!={site.owner}")
    return [tenant_of(pod).needs for pod in found if _has_devices(pod)]


def _has_devices(pod: Object) -> bool:
    containers = (*pod["spec"].get("containers", ()), *pod["spec"].get("initContainers", ()))
    return any("/" in name for each in containers for name in (each.get("resources") or {}).get("limits") or ())
