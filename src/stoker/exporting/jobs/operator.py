"""The PyTorchJob and the TFJob of Kubeflow's Training Operator, version 1."""

import json
from copy import deepcopy
from dataclasses import replace

from stoker.core.pods.draft import Object
from stoker.core.runs.ranks import INDEX, told_in_a_cluster
from stoker.core.wording import listed
from stoker.exporting.jobs.accounting import count_of
from stoker.exporting.jobs.roles import RUN, WITHOUT_ISTIO, Role, queued, roles_of
from stoker.exporting.remarks import Remarks
from stoker.exporting.subject import Subject
from stoker.spec.runs.job import JobSpec

_LONGEST_NAME = 63  # of a pod's Service, which is JOB-ROLE-INDEX

_JOB_NAME = "training.kubeflow.org/job-name"
_MASTER_PORT = 23456
_PROCESSES = "PET_NPROC_PER_NODE"
_SET_BY_THE_OPERATOR = frozenset(
    {"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT", _PROCESSES}
    | {"PET_NNODES", "PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT"}
)
_TENSORFLOW_ROLES = {"": "Worker", "chief": "Chief", "worker": "Worker", "ps": "PS", "evaluator": "Evaluator"}
_ALONE = "localhost:2222"


def pytorch_roles(subject: Subject[JobSpec], remarks: Remarks, is_trial: bool = False) -> dict[str, Role]:
    [role] = roles_of(subject, "pytorch", remarks, _JOB_NAME if is_trial else None)
    roles = {"Master": replace(role, count=1)}
    if role.count > 1:
        roles["Worker"] = Role(role.rank, role.count - 1, deepcopy(role.template))
    for first, each in enumerate(roles.values()) if subject.spec.distributed else ():
        each.tell(_torch_variables(subject.spec, each, first, RUN if is_trial else subject.name, remarks))
    return roles


def pytorch_job(subject: Subject[JobSpec], roles: dict[str, Role], metadata: Object, remarks: Remarks) -> Object:
    """The operator multiplies WORLD_SIZE by a number of processes. Its default, one for each card, counts as 1."""
    spec = subject.spec
    is_one_each = not spec.distributed or (spec.gpu.count or 1) == 1
    processes = spec.env.get(_PROCESSES, "1" if is_one_each else None)
    if len(roles) > 1:
        remarks.note("It has succeeded once rank 0 has, and the other ranks are then stopped.")
    own = {"nprocPerNode": processes} if processes else {}
    return _job("PyTorchJob", subject, metadata, own, "pytorchReplicaSpecs", roles, remarks)


def tensorflow_roles(subject: Subject[JobSpec], remarks: Remarks, is_trial: bool = False) -> dict[str, Role]:
    roles = roles_of(subject, "tensorflow", remarks, _JOB_NAME if is_trial else None)
    if subject.spec.distributed and count_of(subject.spec) == 1:  # the operator tells a lone process nothing
        name = roles[0].rank.role
        roles[0].tell({"TF_CONFIG": json.dumps({"cluster": {name: [_ALONE]}, "task": {"type": name, "index": 0}})})
    return {_TENSORFLOW_ROLES[role.rank.role]: role for role in roles}


def tensorflow_job(subject: Subject[JobSpec], roles: dict[str, Role], metadata: Object, remarks: Remarks) -> Object:
    if "Evaluator" in roles:
        remarks.note("The operator lists the evaluator in TF_CONFIG's `cluster`, which Stoker does not.")
    if "Chief" in roles and "Worker" in roles and "PS" not in roles:
        remarks.note("It has succeeded once the chief has, and the workers are then stopped.")
    own = {"successPolicy": "AllWorkers"} if "Chief" not in roles and roles["Worker"].count > 1 else {}
    return _job("TFJob", subject, metadata, own, "tfReplicaSpecs", roles, remarks)


def room_for_a_name(roles: dict[str, Role]) -> int:
    return _LONGEST_NAME - max(len(f"-{name}-{role.count - 1}") for name, role in roles.items())


def _torch_variables(spec: JobSpec, role: Role, first: int, job: str, remarks: Remarks) -> dict[str, str]:
    """The operator adds its own last, so none of these can refer to RANK."""
    told = told_in_a_cluster(spec, role.rank, run=1, restarts=0)
    told["PET_RDZV_ENDPOINT"] = f"{job}-master-0:{_MASTER_PORT}"
    del told["PET_LOCAL_ADDR"]  # torchrun's default is the pod's name, which has a Service
    told = {name: text for name, text in told.items() if name not in _SET_BY_THE_OPERATOR}
    if role.count == 1:
        return {name: text.replace(INDEX, str(first)) for name, text in told.items()}
    unknown = [f"${name}" for name, text in told.items() if INDEX in text]
    remarks.lose(listed(unknown), "The workers don't get them, except from torchrun. $RANK has the same value.")
    return {name: text for name, text in told.items() if INDEX not in text}


def _job(
    kind: str,
    subject: Subject[JobSpec],
    metadata: Object,
    own: Object,
    key: str,
    roles: dict[str, Role],
    remarks: Remarks,
) -> Object:
    spec, pods = subject.spec, count_of(subject.spec)
    metadata, policy = queued(subject, metadata)
    if pods > 1:  # by default, those that are left at the end keep running
        policy["cleanPodPolicy"] = "Running"
    if spec.retries:  # it fails as soon as all containers' restarts add up to this
        policy["backoffLimit"] = spec.retries * pods + 1
        if spec.timeout:
            remarks.note("A retry runs in the same pod, so `timeout` is for all attempts together.")
        if pods > 1:
            remarks.note("Only a rank that fails starts again, so the others must fail when they lose it.")
    for role in roles.values():
        role.template["metadata"]["annotations"] |= WITHOUT_ISTIO
    restart = "OnFailure" if spec.retries else "Never"
    replicas = {
        name: {"replicas": role.count, "restartPolicy": restart, "template": role.template}
        for name, role in roles.items()
    }
    return {
        "apiVersion": "kubeflow.org/v1",
        "kind": kind,
        "metadata": metadata,
        "spec": {**own, **({"runPolicy": policy} if policy else {}), key: replicas},
    }
