"""What an apply can learn of a cluster before anything is made there."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from stoker.core.cluster.nodes import Cluster
from stoker.core.cluster.scheduling import check_scheduling
from stoker.core.findings import Finding, Place, Severity
from stoker.core.gpus.cards import Card
from stoker.core.models.payload import Payload
from stoker.core.pods.objections import Objection, Weight, note_on_a_share, refusals_of
from stoker.core.pods.outline import POOL_SETTINGS, Outline, Spec, outline_of
from stoker.core.pods.quotas import is_beyond_the_quota
from stoker.core.pods.suiting import against_hardware
from stoker.core.pods.writing import as_pod
from stoker.manifests.own_pods import pod_of, workload_of
from stoker.pools.interface import Blueprint, StartFailed
from stoker.pools.kubernetes import permissions
from stoker.pools.kubernetes.api import ClusterError, Object
from stoker.pools.kubernetes.depot.depots import runtime_image
from stoker.pools.kubernetes.permissions import Permission, Permissions
from stoker.pools.kubernetes.pods.surroundings import surroundings_of
from stoker.pools.kubernetes.servers.drafting import needs_a_kit
from stoker.pools.kubernetes.sites import OWNER, Site
from stoker.pools.kubernetes.supplies import Supplies
from stoker.pools.payloads import code_of, declared_payload, published_variables
from stoker.probes.payload import images_of
from stoker.spec.notebook import NotebookSpec
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.task import TaskSpec

_T = TypeVar("_T")
_ANY_IMAGE = "stoker"  # stands for one that is yet to be built


class ClusterInspector:
    def __init__(self, supplies: Supplies) -> None:
        self._supplies = supplies
        self._answers: dict[Hashable, asyncio.Future[Any]] = {}
        self._permissions: dict[Site, Permissions] = {}

    async def payload(self, blueprint: Blueprint, cards: list[Card]) -> Payload:
        pool, storage, variables = blueprint.pool, self._supplies.storage, {}
        assert isinstance(pool, KubernetesPoolSpec)
        for name, image in images_of(blueprint.spec).items():
            found = await self._once(asyncio.to_thread, published_variables, image, False, pool.insecure_registries)
            variables[name] = found or {}
        return await asyncio.to_thread(declared_payload, blueprint, storage, code_of(blueprint, storage), variables)

    async def objections(self, blueprint: Blueprint, task: TaskSpec | None) -> list[Objection]:
        spec, pool = task or blueprint.spec, blueprint.pool
        assert isinstance(pool, KubernetesPoolSpec)
        needs_a_depot = task is not None or needs_a_kit(blueprint.spec)
        found, runtime = refusals_of(spec, pool), _ANY_IMAGE
        try:
            runtime = runtime_image(pool) if needs_a_depot else runtime
        except StartFailed as failure:
            found.append(Objection(Weight.REFUSAL, ("pool",), str(failure)))
        if found or blueprint.skips_checks:
            return found
        try:
            site = await self._once(self._supplies.sites.of, pool, key=(pool.context, pool.namespace))
            needed = _needed(blueprint, pool, site, task, needs_a_depot)
            if lack := await self._permissions.setdefault(site, Permissions(site)).lacking(needed):
                return [Objection(Weight.ERROR, ("pool",), lack)]
            return await self._in_the_cluster(site, pool, blueprint, spec, runtime)
        except ClusterError as error:
            return [Objection(Weight.ERROR, ("pool",), str(error))]

    async def _in_the_cluster(
        self, site: Site, pool: KubernetesPoolSpec, blueprint: Blueprint, spec: Spec, runtime: str
    ) -> list[Objection]:
        around = surroundings_of(site)
        outline, cluster = outline_of(spec, pool, around.labels(), runtime), around.empty_cluster()
        for kind in outline.sets:
            if refused := await self._once(_try_out, site, kind.template, key=(site, json.dumps(kind.template))):
                return [refused]
        found = [each for name in pool.pull_secrets if (each := await self._once(_look_for_login, site, name))]
        found += [Objection(Weight.NOTE, ("gpu",), " ".join(words))] if (words := note_on_a_share(spec, pool)) else []
        findings = list(check_scheduling(workload_of(blueprint.name, outline, _place_of), cluster))
        if not pool.simulate_gpus and any(kind.gpus for kind in outline.sets):
            findings += _against_hardware(outline, await self.payload(blueprint, []), cluster)
        return [*found, *map(_as_objection, findings)]

    def _once(self, ask: Callable[..., Awaitable[_T]], *arguments: Any, key: Hashable = None) -> asyncio.Future[_T]:
        """Like workloads share an answer, and a failure too."""
        if (key := (ask, key or arguments)) not in self._answers:
            self._answers[key] = asyncio.ensure_future(ask(*arguments))
        return self._answers[key]


def _needed(
    blueprint: Blueprint, pool: KubernetesPoolSpec, site: Site, task: TaskSpec | None, needs_a_depot: bool
) -> set[Permission]:
    spec = blueprint.spec
    volumes = (volume for each in (spec, *spec.containers.values()) for volume in each.volumes)
    has_files = isinstance(task, NotebookSpec) or (needs_a_depot and pool.storage is not None)
    wanted = {
        permissions.FOR_PODS: True,
        permissions.FROM_OUTSIDE: not site.api.is_inside,
        permissions.FOR_SECRETS: bool(spec.secret_names),
        permissions.FOR_CLAIMS: has_files or any(volume.kind == "named" for volume in volumes),
        permissions.FOR_A_DEPOT: needs_a_depot,
        permissions.FOR_TASKS: task is not None,
    }
    return {each for group, is_needed in wanted.items() if is_needed for each in group}


async def _try_out(site: Site, template: Object) -> Objection | None:
    """The API puts it through validation, Pod Security, quotas and webhooks, and stores nothing."""
    pod = as_pod(site.new_name("check"), template)
    pod["metadata"]["labels"] = pod["metadata"]["labels"] | {OWNER: site.owner}
    try:
        await site.api.create(pod, dry_run=True)
    except ClusterError as error:
        words = str(error).replace(f'Pod "{pod["metadata"]["name"]}"', "Its pod")
        words = words.replace(f'pods "{pod["metadata"]["name"]}"', "its pod")
        if is_beyond_the_quota(words):
            return Objection(Weight.ERROR, ("pool",), f"Its pod is larger than the whole quota. {words}")
        if error.cause == "quota":  # a pod that holds it may be the one that this is to replace
            return None
        fix = " Check the pool's `runtime_class`." if "RuntimeClass" in words else ""
        return Objection(Weight.ERROR, ("pool",), words + fix)
    return None


async def _look_for_login(site: Site, name: str) -> Objection | None:
    with suppress(ClusterError):
        if not await site.api.get("Secret", name):
            cause = f"Namespace {site.api.namespace} has no Secret {name}, so only public images can be pulled"
            return Objection(Weight.NOTE, ("pool",), f"{cause}. Create it, or correct the pool's `pull_secrets`.")
    return None


def _against_hardware(outline: Outline, payload: Payload, cluster: Cluster | None) -> Iterator[Finding]:
    for kind in (kind for kind in outline.sets if kind.gpus):
        yield from against_hardware(kind, pod_of(kind.template), payload, cluster, _place_of)


def _place_of(*setting: str) -> Place:
    """There is no file here, so a place holds the keys."""
    return Place("pool" if setting[0] in POOL_SETTINGS else "/".join(setting))


def _as_objection(finding: Finding) -> Objection:
    weight = Weight.ERROR if finding.severity is Severity.ERROR else Weight.NOTE
    return Objection(weight, tuple(finding.place.file.split("/")), f"{finding.message} {finding.fix}")
