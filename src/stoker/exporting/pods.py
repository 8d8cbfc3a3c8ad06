"""Pod templates for other controllers: those that Stoker would make, without what only its own server needs."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from stoker.core.pods.belongings import claims_of, quantity
from stoker.core.pods.draft import Draft, Object, Part
from stoker.core.pods.writing import written
from stoker.exporting.pool_keys import IN_A_CLUSTER, account_for_pool, remark_on_placing
from stoker.exporting.remarks import Remarks
from stoker.exporting.subject import Subject
from stoker.manifests.conventions import NAME, PROJECT, USUAL_GRACE
from stoker.spec.container import ContainerKeys
from stoker.spec.names import as_name
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.workload import WorkloadSpec

SHELL = ("/bin/sh", "-c")
IN_A_POD = frozenset(  # the keys that `part_of` and `template_of` carry, or remark on themselves
    {"pool", "gpu", "cpu", "memory", "shm", "ipc", "env", "secrets", "pull_secret", "volumes", "cap_add", "run", "args"}
)

_ONLY_FOR_STOKER = ("restartPolicy", "automountServiceAccountToken", "enableServiceLinks")


def metadata_of(subject: Subject[Any], spec: WorkloadSpec) -> Object:
    namespace = subject.cluster_of(spec).namespace
    return {"name": subject.name, **({"namespace": namespace} if namespace else {}), "labels": labels_of(subject)}


def labels_of(subject: Subject[Any]) -> dict[str, str]:
    return {NAME: subject.name, PROJECT: subject.project.project}


def cards_of(spec: WorkloadSpec, remarks: Remarks, path: str = "") -> int:
    if spec.gpu.count is not None:
        return spec.gpu.count
    if spec.gpu.is_auto:
        remarks.lose(f"{path}gpu", "`auto` became one whole card. For the CPU, set `gpu: 0`.")
    else:
        remarks.lose(f"{path}gpu.memory", "Only Stoker packs shares, so this takes one whole card or slice.")
    return 1


def part_of(
    subject: Subject[Any], spec: WorkloadSpec, own: ContainerKeys, name: str, image: str, gpus: int, remarks: Remarks
) -> Part:
    """`own` is `spec`, or one of its `containers` with the shared keys added."""
    return Part(
        *(name, image, SHELL if own.run else None, (own.run,) if own.run else own.args),
        env=own.env,
        gpus=gpus,
        cpu=spec.cpu,
        memory=spec.memory,
        volumes=own.volumes,
        cap_add=own.cap_add,
        extra={"env": references_to(subject, own.secrets, remarks)} if own.secrets else {},
    )


def references_to(subject: Subject[Any], secrets: Mapping[str, str], remarks: Remarks) -> list[Object]:
    """All are keys of one Secret, which is named after the project."""
    holder = subject.project.project
    for secret in secrets.values():
        remarks.need(f"Give the Secret `{holder}` the key {secret}.")
    return [
        {"name": variable, "valueFrom": {"secretKeyRef": {"name": holder, "key": secret}}}
        for variable, secret in secrets.items()
    ]


def template_of(
    subject: Subject[Any],
    spec: WorkloadSpec,
    parts: Sequence[Part],
    remarks: Remarks,
    path: str = "",
    grace: float = USUAL_GRACE,
    claims: Collection[str] = (),
) -> Object:
    """Its `metadata` and `spec`. It has no `restartPolicy`, which is each controller's own matter.

    `claims` are those that the export itself makes.
    """
    pool = subject.cluster_of(spec)
    logins = (*pool.pull_secrets, *_logins(spec, remarks))
    pool = pool.model_copy(update={"pull_secrets": tuple(dict.fromkeys(logins))})
    draft = Draft(subject.name, "", "", spec, tuple(parts), grace=grace)
    pod = {
        key: value for key, value in written(draft, pool, subject.nodes)["spec"].items() if key not in _ONLY_FOR_STOKER
    }
    tolerated = {each.key for each in pool.tolerations}
    pod["tolerations"] = [
        each for each in pod["tolerations"] if "tolerationSeconds" not in each or each.get("key", "") in tolerated
    ]
    if grace == USUAL_GRACE:
        del pod["terminationGracePeriodSeconds"]
    pod["containers"] = list(map(_tidied, pod["containers"]))
    _remark_on_volumes(subject, draft, remarks, path, claims)
    account_for_pool(subject, spec, IN_A_CLUSTER, remarks)
    remark_on_placing(subject, draft, remarks)
    return {"metadata": {"labels": labels_of(subject)}, "spec": said(pod)}


def said(keys: Object) -> Object:
    return {key: value for key, value in keys.items() if value not in (None, [], {}, ())}


def _tidied(container: Object) -> Object:
    """A reference takes the place of the pool's variable of that name, and whole cores are written as such."""
    env = container.get("env", ())
    referred = {each["name"] for each in env if "valueFrom" in each}
    resources = {
        bound: {name: amount.removesuffix("000m") for name, amount in amounts.items()}
        for bound, amounts in container.get("resources", {}).items()
    }
    kept = [each for each in env if "valueFrom" in each or each["name"] not in referred]
    return said(container | {"env": kept, "resources": resources})


def _logins(spec: WorkloadSpec, remarks: Remarks) -> list[str]:
    if not spec.pull_secret:
        return []
    name = as_name(spec.pull_secret) or "pull-secret"
    remarks.need(f"Make the Secret `{name}` with `kubectl create secret docker-registry`, for {spec.pull_secret}.")
    return [name]


def _remark_on_volumes(subject: Subject[Any], draft: Draft, remarks: Remarks, path: str, made: Collection[str]) -> None:
    pool = subject.cluster_of(draft.spec)
    of_class = f", class {pool.storage_class}" if pool.storage_class else ""
    for name in (claim["metadata"]["name"] for claim in claims_of(draft, pool)):
        if name not in made:
            size = quantity(pool.volume_size)
            remarks.need(f"Make the PersistentVolumeClaim `{name}` ({size}{of_class}), unless it is there.")
    volumes = [each for part in draft.parts for each in part.volumes]
    if not isinstance(subject.pool_of(draft.spec), KubernetesPoolSpec):
        for each in (each for each in volumes if each.kind == "host"):
            remarks.need(f"Put {each.source} on the nodes: a pod mounts its node's path, not this machine's.")
    if own := dict.fromkeys(each.target for each in volumes if each.kind == "project"):
        remarks.lose(
            f"{path}volumes", f"A pod has no project files to mount at {', '.join(own)}. Put them in the image."
        )
