"""Writes the pod of a draft, as its pool wants it."""

import math
import re
from collections.abc import Sequence

from stoker.core.cluster.labels import Labels
from stoker.core.pods.belongings import claim_name, quantity, secret_key, secret_names
from stoker.core.pods.draft import Draft, Object, Part
from stoker.core.pods.placing import placing, types_wanted
from stoker.spec.choices import Ipc
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.volumes import EMPTY, Volume

ROLE = "stoker.dev/role"  # server, models, task or depot: which part looks after it
WORKLOAD = "stoker.dev/workload"
GPU_TYPE = "stoker.dev/gpu-type"  # an annotation: the last expression of each term of its affinity is for this
NOT_TO_BE_MOVED = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"}

_SHM = "/dev/shm"
_RUNTIME_USER = 10001
_NO_CARDS = {"NVIDIA_VISIBLE_DEVICES": "void"}  # CUDA's images say `all`, which NVIDIA's runtime obeys


def written(draft: Draft, pool: KubernetesPoolSpec, nodes: Sequence[Labels]) -> Object:
    """Its `metadata`, without the name, and its `spec`."""
    mounted = (volume for part in (*draft.first, *draft.parts) for volume in part.volumes if volume.kind != "project")
    sources = {source: f"volume-{at}" for at, source in enumerate(dict.fromkeys(each.source for each in mounted))}
    pull_secrets = [*pool.pull_secrets, *[secret_names(draft.name)[1]] * bool(draft.login)]
    spec = {
        "initContainers": [_container(part, draft, pool, sources, is_first=True) for part in draft.first],
        "containers": [_container(part, draft, pool, sources, is_first=False) for part in draft.parts],
        "volumes": [*(_volume(*each) for each in sources.items()), *_shared_memory(draft)],
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": math.ceil(draft.grace),
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "serviceAccountName": pool.service_account,
        "imagePullSecrets": [{"name": name} for name in pull_secrets],
        "hostIPC": draft.spec.ipc is Ipc.HOST or None,
        "securityContext": _owning_volumes(_RUNTIME_USER) if _writes_to_a_claim(draft) else None,
        **placing(draft, pool, nodes),
    }
    types = {GPU_TYPE: ",".join(wanted)} if (wanted := types_wanted(draft, pool)) else {}
    metadata = {"labels": labels_of(draft), "annotations": {**NOT_TO_BE_MOVED, **types, **draft.notes}}
    return {"metadata": metadata, "spec": _merged(_said(spec), draft.extra, _as_user(pool.run_as_user))}


def as_pod(name: str, template: Object) -> Object:
    return {"apiVersion": "v1", "kind": "Pod", **template, "metadata": {"name": name, **template["metadata"]}}


def labels_of(draft: Draft) -> dict[str, str]:
    return {ROLE: draft.role, **({WORKLOAD: draft.workload} if draft.workload else {}), **draft.labels}


def _container(part: Part, draft: Draft, pool: KubernetesPoolSpec, sources: dict[str, str], is_first: bool) -> Object:
    mounts = [_mount(volume, sources) for volume in part.volumes if volume.kind != "project"]
    if _shared_memory(draft) and not is_first and all(volume.target != _SHM for volume in part.volumes):
        mounts.append({"name": "shm", "mountPath": _SHM})
    amounts = {
        "cpu": part.cpu and _millicores(part.cpu),
        "memory": part.memory and quantity(part.memory),
        pool.gpu_resource: part.gpus and str(part.gpus),
    }
    asked = {name: amount for name, amount in amounts.items() if amount}
    least = _least_requests(draft) if is_first and not asked and "resources" not in part.extra else {}
    container = {
        "name": part.name,
        "image": part.image,
        "command": [literal(word) for word in part.command or ()],
        "args": [literal(word) for word in part.args or ()],
        "env": _variables(part, draft, pool),
        "resources": _said({"requests": asked or least, "limits": asked}),
        "volumeMounts": mounts,
        "securityContext": {"capabilities": {"add": list(part.cap_add)}} if part.cap_add else None,
        "terminationMessagePolicy": "FallbackToLogsOnError" if is_first else None,  # its last lines, in the status
    }
    confined = {"securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}}
    return _merged(_said(container), part.extra, confined if pool.run_as_user else {})


def _least_requests(draft: Draft) -> Object:
    """A quota wants them of every container. They add nothing to the pod's, which are the most at any one time."""
    cpu, memory = max(part.cpu or 0 for part in draft.parts), max(part.memory or 0 for part in draft.parts)
    return _said(
        {
            "cpu": _millicores(min(cpu, 0.1)) if cpu else None,
            "memory": quantity(min(memory, 64 << 20)) if memory else None,
        }
    )


def _millicores(cores: float) -> str:
    return f"{math.ceil(round(cores * 1000, 6))}m"


def _variables(part: Part, draft: Draft, pool: KubernetesPoolSpec) -> list[Object]:
    plain = {**pool.env, **part.env, **({} if part.gpus else _NO_CARDS)}
    secret = secret_names(draft.name)[0]
    return [
        *({"name": name, "value": literal(value)} for name, value in plain.items() if name not in part.secrets),
        *(
            {"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": secret_key(part, name)}}}
            for name in part.secrets
        ),
    ]


def literal(text: str) -> str:
    """A kubelet expands $(NAME), and makes one $ of two. So does Vertex AI."""
    return re.sub(r"\$(?=[$(])", "$$", text)


def _mount(volume: Volume, sources: dict[str, str]) -> Object:
    return _said({"name": sources[volume.source], "mountPath": volume.target, "readOnly": volume.is_read_only or None})


def _volume(source: str, name: str) -> Object:
    if source.startswith("/"):
        return {"name": name, "hostPath": {"path": source}}
    if source.startswith(EMPTY):
        return {"name": name, "emptyDir": {}}
    return {"name": name, "persistentVolumeClaim": {"claimName": claim_name(source)}}


def _shared_memory(draft: Draft) -> list[Object]:
    """With no limit it is as large as the node's memory. It takes memory only as it is filled."""
    if draft.spec.ipc is Ipc.HOST:
        return []
    size = draft.spec.shm or draft.spec.memory
    return [{"name": "shm", "emptyDir": _said({"medium": "Memory", "sizeLimit": size and quantity(size)})}]


def _as_user(user: int | None) -> Object:
    """All that the `restricted` level of Pod Security asks of a pod."""
    context = {
        "runAsUser": user,
        "runAsGroup": user,
        "runAsNonRoot": True,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    return {"securityContext": context | _owning_volumes(user)} if user else {}


def _writes_to_a_claim(draft: Draft) -> bool:
    return any(volume.kind == "named" and not volume.is_read_only for part in draft.parts for volume in part.volumes)


def _owning_volumes(group: int) -> Object:
    """A new one is root's. Without the policy, each start would walk all of its files."""
    return {"fsGroup": group, "fsGroupChangePolicy": "OnRootMismatch"}


def _said(keys: Object) -> Object:
    return {name: value for name, value in keys.items() if value not in (None, [], {})}


def _merged(*layers: Object) -> Object:
    """Keys are merged at every depth, lists are added to, and of other values the last holds."""
    whole: Object = {}
    for name, value in (each for layer in layers for each in layer.items()):
        if isinstance(value, dict):
            whole[name] = _merged(whole.get(name, {}), value)
        elif isinstance(value, list | tuple):
            whole[name] = [*whole.get(name, ()), *(each for each in value if _is_new(each, whole.get(name, ())))]
        else:
            whole[name] = value
    return whole


def _is_new(item: object, items: Sequence[object]) -> bool:
    return isinstance(item, str) or item not in items
