"""The Kubernetes objects of a depot, and its part in other pods."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from stoker.core.cluster.labels import ARCH, OS, Labels
from stoker.core.pods.belongings import quantity, secrets_of
from stoker.core.pods.draft import Draft, Object, Part
from stoker.core.pods.writing import ROLE, labels_of, written
from stoker.pod.depot.orders import BUDGET_VARIABLE, TOKEN_VARIABLE
from stoker.pod.kit import KIT_VARIABLE, ROOT, Kit
from stoker.pod.passes import PASS_VARIABLE
from stoker.pod.wire import PORT
from stoker.pools.kubernetes.sites import OWNER
from stoker.spec.affinity import PREFERRED
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.workload import WorkloadSpec

DEPOT = "depot"  # its role
MARK = "stoker.dev/depot"  # an annotation that follows all the settings for which a depot is replaced

RUNTIME_PYTHON = "/opt/stoker/runtime/bin/python"  # a pool's `env` may set PATH
_IMAGES_USER = 10001
_LEAST_FOR_FETCHING = 64 << 20
_VOLUME = "stoker"
_MOUNT = {"name": _VOLUME, "mountPath": ROOT}
_MAY_BE_MOVED = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true", "karpenter.sh/do-not-disrupt": "false"}
_CONFINED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


def depot_name(owner: str) -> str:
    return f"stoker-depot-{owner}"


def is_a_depot(pod: Object) -> bool:
    return pod["metadata"]["labels"].get(ROLE) == DEPOT and not pod["metadata"].get("deletionTimestamp")


def mark_of(pool: KubernetesPoolSpec, image: str, token: str) -> str:
    platform = [pool.node_selector.get(key) for key in (ARCH, OS)]
    access = [pool.service_account, pool.pull_secrets, pool.run_as_user, pool.tolerations]
    volume = pool.storage and [pool.storage, pool.storage_class]
    return hashlib.sha256(msgspec.json.encode([image, token, volume, platform, access])).hexdigest()[:16]


def service(owner: str) -> Object:
    """It leads to a pod that is not ready too, so that a new depot is reached sooner."""
    spec = {"selector": _selector(owner), "ports": [{"name": "tcp", "port": PORT}], "publishNotReadyAddresses": True}
    return {"apiVersion": "v1", "kind": "Service", "metadata": _metadata(owner), "spec": spec}


def claim(owner: str, size: int, storage_class: str | None) -> Object:
    spec: Object = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": quantity(size)}}}
    spec |= {"storageClassName": storage_class} if storage_class else {}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": _metadata(owner), "spec": spec}


def secret_and_deployment(
    owner: str, pool: KubernetesPoolSpec, image: str, token: str, nodes: Sequence[Labels]
) -> tuple[Object, Object]:
    name, mark = depot_name(owner), mark_of(pool, image, token)
    container = {
        "ports": [{"containerPort": PORT}],
        "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}},
        "volumeMounts": [_MOUNT],
        "securityContext": _CONFINED,
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    env = {BUDGET_VARIABLE: str(pool.storage)} if pool.storage else {}
    command = (RUNTIME_PYTHON, "-I", "-m", "stoker.pod.depot")
    part = Part(DEPOT, image, command, env=env, secrets={TOKEN_VARIABLE: token}, extra=container)
    owning = {"fsGroup": _IMAGES_USER, "fsGroupChangePolicy": "OnRootMismatch"} if pool.storage else {}
    source = {"persistentVolumeClaim": {"claimName": name}} if pool.storage else {"emptyDir": {}}
    extra = {
        "restartPolicy": "Always",
        "volumes": [{"name": _VOLUME, **source}],
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}, **owning},
        **_away_from(pool),
    }
    notes = {MARK: mark, **_MAY_BE_MOVED}
    draft = Draft(name, DEPOT, "", WorkloadSpec(), (part,), notes=notes, grace=5, extra=extra, roams=True)
    # The pool's `env` comes with each order, so that a change to it needs no new depot.
    template = written(draft, pool.model_copy(update={"env": {}}), nodes)
    spec = {"replicas": 1, "strategy": {"type": "Recreate"}, "selector": {"matchLabels": _selector(owner)}}
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": _metadata(owner) | {"annotations": {MARK: mark}},
        "spec": spec | {"template": template},
    }
    return secrets_of(draft, labels_of(draft))[0], deployment


def with_a_kit(draft: Draft, kit: Kit, image: str, to_read: str, to_leave: str | None) -> Draft:
    """The last two are passes."""

    def supplied(part: Part) -> Part:
        mounts = [_MOUNT, *part.extra.get("volumeMounts", ())]
        secrets = {**part.secrets, PASS_VARIABLE: to_leave} if to_leave else part.secrets
        return replace(part, secrets=secrets, extra=part.extra | {"volumeMounts": mounts})

    fetcher = Part(
        "stoker-fetch",
        image,
        (RUNTIME_PYTHON, "-I", "-m", "stoker.pod.fetching"),
        env={KIT_VARIABLE: msgspec.json.encode(Kit(kit.parcels, kit.folder)).decode()},
        secrets={PASS_VARIABLE: to_read},
        # A quota may want these of every container. They are not added to what the others ask for.
        cpu=draft.parts[0].cpu,
        memory=draft.parts[0].memory and max(draft.parts[0].memory, _LEAST_FOR_FETCHING),
        extra={"volumeMounts": [_MOUNT], "securityContext": _CONFINED},
    )
    volumes = [{"name": _VOLUME, "emptyDir": {}}, *draft.extra.get("volumes", ())]
    return replace(
        draft,
        parts=tuple(map(supplied, draft.parts)),
        first=(*[fetcher] * bool(kit.parcels or kit.folder), *map(supplied, draft.first)),
        extra=draft.extra | {"volumes": volumes},
    )


def _away_from(pool: KubernetesPoolSpec) -> Object:
    """The pool's own nodes are likely to be the dear ones, whether or not their labels tell of GPUs."""
    elsewhere = [
        {"weight": 100, "preference": {"matchExpressions": [{"key": key, "operator": "NotIn", "values": [value]}]}}
        for key, value in pool.node_selector.items()
        if key not in (ARCH, OS)
    ]
    return {"affinity": {"nodeAffinity": {PREFERRED: elsewhere}}} if elsewhere else {}


def _selector(owner: str) -> dict[str, str]:
    return {OWNER: owner, ROLE: DEPOT}


def _metadata(owner: str) -> Object:
    return {"name": depot_name(owner), "labels": {ROLE: DEPOT}}
