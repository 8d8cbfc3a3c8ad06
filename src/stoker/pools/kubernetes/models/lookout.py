"""Keeps track of the cards that each pool's nodes have."""

import hashlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import msgspec

from stoker.core.gpus.shared_cards import Sighting, footing_of
from stoker.core.pods.sighting import sighting
from stoker.core.pods.writing import written
from stoker.manifests.nodes import cluster_of
from stoker.manifests.part import Part as Document
from stoker.manifests.pods import read_pod
from stoker.pools.kubernetes.api import Object
from stoker.pools.kubernetes.models.drafting import WITH_ONE_GPU
from stoker.pools.kubernetes.sites import Site
from stoker.spec.places.kubernetes import KubernetesPoolSpec


def mark_of(pool: KubernetesPoolSpec) -> str:
    """The same for pools whose shared pods would be alike, also after a restart."""
    return hashlib.sha256(msgspec.json.encode(footing_of(pool), order="deterministic")).hexdigest()[:16]


class Lookout:
    def __init__(self, folder: Path, on_change: Callable[[], None]) -> None:
        self._folder = folder
        self._on_change = on_change
        self._nodes: dict[Site, dict[str, object]] = {}  # all that matters of each
        self._seen: dict[tuple[Site, str], Sighting] = {}
        self._listening = ExitStack()

    def seen(self, site: Site, pool: KubernetesPoolSpec) -> Sighting:
        if site not in self._nodes:
            self._nodes[site] = {name: _outline(node) for name, node in site.nodes.objects.items()}
            self._listening.enter_context(site.nodes.listening(partial(self._on_node, site)))
        if (key := (site, f"{mark_of(pool)} {'shared_gpus' in pool.model_fields_set}")) not in self._seen:
            self._seen[key] = self._look(site, pool)
        return self._seen[key]

    def close(self) -> None:
        self._listening.close()

    def _look(self, site: Site, pool: KubernetesPoolSpec) -> Sighting:
        nodes = [Document({**node, "kind": "Node"}) for node in site.nodes.objects.values()]
        pod = read_pod(Document(written(WITH_ONE_GPU, pool, [])["spec"]), [])
        # Stoker itself lets a node pool shrink to zero, which must not send `auto` to the CPU.
        placing = msgspec.json.encode([pool.node_selector, pool.affinity], order="deterministic")
        reminder = self._folder / f"had-cards-{site.key}-{hashlib.sha256(placing).hexdigest()[:16]}"
        seen = sighting(pool, pod, cluster_of(nodes) if nodes else None, reminder.exists())
        if seen.kinds and not reminder.exists():
            with suppress(OSError):
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                reminder.touch()
        return seen

    def _on_node(self, site: Site, node: Object) -> None:
        name, known = node["metadata"]["name"], self._nodes[site]
        before = known.pop(name, None)
        if name in site.nodes.objects:
            known[name] = _outline(node)
        if known.get(name) != before:  # most news of a node is its heartbeat
            self._seen = {key: seen for key, seen in self._seen.items() if key[0] is not site}
            self._on_change()


def _outline(node: Object) -> object:
    return node["metadata"].get("labels"), node.get("spec", {}).get("taints"), node.get("status", {}).get("allocatable")
