"""A project's workloads in Kubernetes pools, by the pods that `apply` would make of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from stoker.checks.project_file import CheckedProject
from stoker.checks.project_lookups import ProjectLookups
from stoker.core.cluster.nodes import Cluster, Tenant
from stoker.core.cluster.scheduling import Placement, check_scheduling, placements
from stoker.core.compat.model import Target
from stoker.core.findings import Finding, Place, Rule, note
from stoker.core.models.payload import payload_of_files
from stoker.core.pods.objections import note_on_a_share, refusals_of
from stoker.core.pods.outline import POOL_SETTINGS, Outline, PlaceOf, outline_of
from stoker.core.pods.suiting import against_hardware
from stoker.manifests.own_pods import pod_of, workload_of
from stoker.probes.payload import declared_programs
from stoker.spec.errors import Mistake
from stoker.spec.places.kubernetes import KubernetesPoolSpec


def _in_clusters(file: CheckedProject) -> dict[str, KubernetesPoolSpec]:
    """The pool of each workload that is in one."""
    pools = ((name, file.pools.get(spec.pool)) for name, spec in file.specs.items() if name not in file.faulty)
    return {name: pool for name, pool in pools if isinstance(pool, KubernetesPoolSpec)}


class Clusters:
    """All of a file's pools are judged against the one cluster that was named."""

    def __init__(
        self, file: CheckedProject, cluster: Cluster | None, targets: Sequence[Target], lookups: ProjectLookups
    ) -> None:
        self._file, self._cluster, self._targets, self._lookups = file, cluster, targets, lookups
        self._pools = _in_clusters(file)
        self._labels = [node.labels for node in cluster.nodes] if cluster else []

    def findings(self) -> Iterator[Finding]:
        file = self._file
        for name, pool in self._pools.items():
            if refused := refusals_of(file.tasks.get(name) or file.specs[name], pool):
                yield from file.invalid(Mistake((*file.paths[name], *each.setting), each.text) for each in refused)
            else:
                yield from (replace(each, message=f"{name}: {each.message}") for each in self._of_pods(name, pool))
        if self._pools and not self._cluster:
            name, pool = next(iter(self._pools.items()))
            message = f"The nodes of pool {file.specs[name].pool} were not read, so it is not known whether pods fit."
            fix = f"Add `--context {pool.context or 'NAME'}`, or --nodes with a file of them."
            yield note(Rule.NOT_EXAMINED, file.place(name, "pool"), message, fix)

    def placements(self, name: str, lists_nodes: bool) -> tuple[Placement, ...]:
        if name not in self._pools or not (cluster := self._without(name)):
            return ()
        return tuple(placements(workload_of(name, self._outline(name), self._place_of(name)), cluster, lists_nodes))

    def _of_pods(self, name: str, pool: KubernetesPoolSpec) -> Iterator[Finding]:
        file, outline, place_of = self._file, self._outline(name), self._place_of(name)
        if words := note_on_a_share(file.tasks.get(name) or file.specs[name], pool):
            yield note(Rule.FRACTIONAL_GPU, place_of("gpu"), *words)
        for each in check_scheduling(workload_of(name, outline, place_of), self._without(name)):
            yield replace(each, about=each.about and each.about._replace(pool=file.specs[name].pool))
        for kind in (kind for kind in outline.sets if kind.gpus and not pool.simulate_gpus):
            known = payload_of_files(kind.spec, file.pins[name])
            programs = declared_programs(kind.spec, file.folder, self._lookups.variables(name))
            payload = replace(known, programs=programs, weights=self._lookups.weights(name) or known.weights)
            yield from against_hardware(kind, pod_of(kind.template), payload, self._cluster, place_of, self._targets)

    def _outline(self, name: str) -> Outline:
        file, pool = self._file, self._pools[name]
        spec = file.tasks.get(name) or file.specs[name]
        return outline_of(spec, pool, self._labels, pool.runtime_image or "stoker")

    def _without(self, name: str) -> Cluster | None:
        """Its own pods are not in its way, nor for a share are those that may host it."""
        cluster, namespace = self._cluster, self._pools[name].namespace
        is_share = name in self._file.endpoints and self._file.specs[name].gpu.count is None

        def is_own(tenant: Tenant) -> bool:
            owners = {("Workload", name), *([("Role", "models")] if is_share else ())}
            return namespace in (None, tenant.namespace) and not owners.isdisjoint(tenant.owners)

        if cluster is None or not any(map(is_own, cluster.tenants)):
            return cluster
        return replace(cluster, tenants=tuple(each for each in cluster.tenants if not is_own(each)))

    def _place_of(self, name: str) -> PlaceOf:
        file = self._file

        def place_of(*setting: str) -> Place:
            if setting[0] in POOL_SETTINGS:
                return Place(file.name, file.line_of(("pools", file.specs[name].pool, *setting)))
            return file.place(name, *setting)

        return place_of
