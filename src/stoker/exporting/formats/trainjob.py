"""A job as Kubeflow Trainer's TrainJob, which patches the `torch-distributed` runtime."""

import math
from dataclasses import replace

from stoker.core.pods.draft import Object
from stoker.exporting.jobs.accounting import account_for_job, require_framework, require_name
from stoker.exporting.jobs.batch import told_by_index
from stoker.exporting.jobs.roles import WITHOUT_ISTIO, Role, queued, roles_of
from stoker.exporting.pods import metadata_of, said
from stoker.exporting.remarks import Remarks
from stoker.exporting.subject import Subject
from stoker.manifests.writing import as_yaml
from stoker.spec.choices import Ipc
from stoker.spec.runs.distributed import Framework
from stoker.spec.runs.job import JobSpec

_RUNTIME, _NODE = "torch-distributed", "node"  # the second names its job, and that job's container
_MANAGER = "stoker.dev/export"
_LONGEST_NAME = 63 - len("-node-0-63-xxxxx")  # of a pod of its JobSet
_PROCESSES = "PET_NPROC_PER_NODE"
_RESERVED = frozenset({_PROCESSES, "PET_NNODES", "PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT"})


def write(subject: Subject[JobSpec], remarks: Remarks) -> str:
    require_framework(subject, Framework.TORCH, "TrainJob")
    require_name(subject, "a TrainJob", _LONGEST_NAME)
    spec = subject.spec
    account_for_job(subject, remarks)
    remarks.lose("retries", "The runtime decides on them. Kubernetes' default is 6.")
    if spec.ipc is Ipc.HOST:
        remarks.lose("ipc", "Only a runtime can set `hostIPC`. Each pod has a /dev/shm of its own.")
    if spec.timeout:
        remarks.note("`timeout` is for all attempts together, and counts the wait for nodes.")
    remarks.need(f"Install Kubeflow Trainer, with `runtimePatches` as in 2.3, and its runtime `{_RUNTIME}`.")
    [role] = roles_of(replace(subject, spec=spec.model_copy(update={"ipc": Ipc.PRIVATE})), _NODE, remarks)
    if spec.distributed:
        _introduce(subject, role)
    metadata, suspended = queued(subject, metadata_of(subject, spec))
    job = {"name": _NODE, "template": {"spec": {"template": _patch(spec, role, remarks)}}}
    body = {
        "runtimeRef": {"name": _RUNTIME},
        **suspended,
        "activeDeadlineSeconds": spec.timeout and math.ceil(spec.timeout),
        "trainer": _trainer(spec, role, remarks),
        "runtimePatches": [
            {"manager": _MANAGER, "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [job]}}}}
        ],
    }
    return as_yaml(
        {"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "TrainJob", "metadata": metadata, "spec": said(body)}
    )


def _introduce(subject: Subject[JobSpec], role: Role) -> None:
    """Trainer sets only what torchrun reads."""
    told = told_by_index(subject, role, {role.rank.role: f"{subject.name}-{_NODE}-0"})
    role.tell({name: each for name, each in told.items() if name not in _RESERVED})


def _trainer(spec: JobSpec, role: Role, remarks: Remarks) -> Object:
    container, processes = role.container, (spec.gpu.count or 1) if spec.distributed else 1
    for each in (each for each in container["env"] if each["name"] in _RESERVED):
        if each["name"] == _PROCESSES and (text := each.get("value", "")).isdecimal() and 0 < int(text) < 2**31:
            processes = int(text)
        else:
            remarks.lose(f"env.{each['name']}", "Trainer sets this itself.")
    return said(
        {
            **{key: container.get(key) for key in ("image", "command", "args")},
            "env": [each for each in container["env"] if each["name"] not in _RESERVED],
            "numNodes": role.count,
            "numProcPerNode": processes,
            "resourcesPerNode": container.get("resources"),
        }
    )


def _patch(spec: JobSpec, role: Role, remarks: Remarks) -> Object:
    pod, metadata = dict(role.template["spec"]), role.template["metadata"]
    pod.pop("activeDeadlineSeconds", None)
    if pod.pop("runtimeClassName", None):
        remarks.lose(f"pools.{spec.pool}.runtime_class", "Only a runtime can set it. Add `runtimeClassName` to yours.")
    pod["containers"] = [said({key: role.container.get(key) for key in ("name", "volumeMounts", "securityContext")})]
    return {"metadata": metadata | {"annotations": metadata["annotations"] | WITHOUT_ISTIO}, "spec": pod}
