"""A job's pods, with the variables and folders that its program has under Stoker."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from stoker.core.gpus.shares import share_variables
from stoker.core.pods.draft import Object, Part
from stoker.core.pods.writing import NOT_TO_BE_MOVED, literal
from stoker.core.runs.ranks import Rank, ranks_of
from stoker.exporting.images import image_of
from stoker.exporting.pods import cards_of, part_of, template_of
from stoker.exporting.remarks import Remarks
from stoker.exporting.subject import Subject
from stoker.manifests.conventions import CHECKPOINT, OUTPUT, QUEUE
from stoker.spec.runs.job import JobSpec
from stoker.spec.runs.parameters import variable_for

FOLDERS = {"STOKER_OUTPUT": OUTPUT, "STOKER_CHECKPOINT": CHECKPOINT}
RUN = "$(STOKER_RUN)"
WITHOUT_ISTIO = {"sidecar.istio.io/inject": "false"}  # Kubeflow's namespaces add a sidecar that never ends


@dataclass(frozen=True)
class Role:
    """Pods that are alike."""

    rank: Rank  # the first of them
    count: int
    template: Object

    @property
    def container(self) -> Object:
        container: Object = self.template["spec"]["containers"][0]
        return container

    def tell(self, variables: Mapping[str, str | Object]) -> None:
        """They overrule the job's. A text is for the kubelet, which expands each $(NAME) that comes before it."""
        self.container["env"] = [
            *(each for each in self.container["env"] if each["name"] not in variables),
            *(
                {"name": name, "value" if isinstance(each, str) else "valueFrom": each}
                for name, each in variables.items()
            ),
        ]


def roles_of(subject: Subject[JobSpec], container: str, remarks: Remarks, run_label: str | None = None) -> list[Role]:
    """Where one template makes many runs, `run_label` is the label of a pod that names its run."""
    spec, ranks = subject.spec, ranks_of(subject.spec)
    image, firsts = image_of(subject, spec, spec, remarks), {rank.role: rank for rank in ranks}
    run = from_field(f"metadata.labels['{run_label}']") if run_label else "1"
    told = {**_parameters(spec, remarks), **FOLDERS, "STOKER_RUN": run, "STOKER_ATTEMPT": "1"}
    if run_label:
        remarks.note("$STOKER_RUN is each run's name, not a number.")
    roles = []
    for name, count in Counter(rank.role for rank in ranks).items():
        part = _part(subject, firsts[name], container, image, remarks)
        role = Role(firsts[name], count, template_of(subject, firsts[name].spec, [part], remarks, grace=spec.grace))
        role.template["metadata"]["annotations"] = dict(NOT_TO_BE_MOVED)
        if spec.timeout:  # a pod's counts for one attempt, and not while it waits for a node
            role.template["spec"]["activeDeadlineSeconds"] = math.ceil(spec.timeout)
        role.tell(told)
        _add_folders(role, is_shared_by_runs=bool(run_label))
        roles.append(role)
    _remark_on_folders(spec, remarks)
    return roles


def from_field(path: str) -> Object:
    return {"fieldRef": {"fieldPath": path}}


def queued(subject: Subject[JobSpec], metadata: Object) -> tuple[Object, Object]:
    """`metadata` with the pool's Kueue queue, and the key that leaves the start to Kueue."""
    if queue := subject.cluster_of(subject.spec).queue:
        return metadata | {"labels": {**metadata["labels"], QUEUE: queue}}, {"suspend": True}
    return metadata, {}


def _part(subject: Subject[JobSpec], rank: Rank, name: str, image: str, remarks: Remarks) -> Part:
    spec = rank.spec
    path = "" if spec.gpu == subject.spec.gpu else f"distributed.roles.{rank.role}."
    part = part_of(subject, spec, spec, name, image, cards_of(spec, remarks, path), remarks)
    defaults = {"PYTHONUNBUFFERED": "1", **share_variables(spec.gpu.memory)}
    return replace(part, env={**part.env, **{key: each for key, each in defaults.items() if key not in part.env}})


def _parameters(spec: JobSpec, remarks: Remarks) -> dict[str, str]:
    """A sweep's have their first values, unless the format can search."""
    for name in (name for name, default in spec.parameters.items() if default is None):
        remarks.lose(
            f"parameters.{name}", f"It has no default, so ${variable_for('PARAM', name)} is not set. Give it one."
        )
    firsts = {name: each.at(0) for name, each in spec.sweep.space.items()} if spec.sweep else {}
    values = {**spec.parameters, **firsts}
    return {variable_for("PARAM", name): literal(value) for name, value in values.items() if value is not None}


def _add_folders(role: Role, is_shared_by_runs: bool) -> None:
    """One of the job's own volumes may be there. Then no run is to find another's checkpoint in it."""
    mounts = role.container.setdefault("volumeMounts", [])
    for path in FOLDERS.values():
        own = next((each for each in mounts if each["mountPath"] == path), None)
        if own is None:
            name = path.rpartition("/")[2]
            mounts.append({"name": name, "mountPath": path})
            role.template["spec"].setdefault("volumes", []).append({"name": name, "emptyDir": {}})
        elif is_shared_by_runs:
            own["subPathExpr"] = RUN


def _remark_on_folders(spec: JobSpec, remarks: Remarks) -> None:
    kept = {each.target for each in spec.volumes if each.kind != "project"}
    for variable, path in FOLDERS.items():
        if path not in kept:
            fix = f"add NAME:{path} to `volumes`" if spec.image or spec.build else f"mount a claim at {path} instead"
            remarks.lose(f"${variable}", f"It is an emptyDir, which goes with the pod. To keep its files, {fix}.")
