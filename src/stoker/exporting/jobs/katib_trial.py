"""The template of Katib's trials: a Job, or for several ranks a PyTorchJob or a TFJob."""

import json
import posixpath
import re
import shlex

from stoker.core.pods.draft import Object
from stoker.core.pods.writing import literal
from stoker.exporting.jobs import operator
from stoker.exporting.jobs.accounting import framework_of
from stoker.exporting.jobs.batch import JOB_NAME, job_of
from stoker.exporting.jobs.katib_space import DOLLAR, PLACEHOLDER, disguised, placeholder_of
from stoker.exporting.jobs.roles import WITHOUT_ISTIO, Role, roles_of
from stoker.exporting.pods import SHELL, labels_of
from stoker.exporting.remarks import Remarks
from stoker.exporting.subject import Subject
from stoker.spec.errors import SpecError
from stoker.spec.runs.distributed import Framework
from stoker.spec.runs.job import JobSpec
from stoker.spec.runs.parameters import variable_for
from stoker.spec.runs.sweep import SweepSpec


def trial_template(subject: Subject[JobSpec], sweep: SweepSpec, file: str | None, remarks: Remarks) -> Object:
    """`file` is where the metric is read."""
    roles, trial = _trial(subject, remarks)
    first = roles[0]  # Katib collects from the first rank, as Stoker does
    _survive_wrapping(first)
    if file:
        _make_room_for(posixpath.dirname(file), first, remarks)
    for role in roles:
        _disguise(role.container)
    if PLACEHOLDER in json.dumps(trial):
        raise SpecError(f"Katib would replace {PLACEHOLDER}...}} in a path or in the pool's keys. Take it out of them.")
    for role in roles:
        role.tell({variable_for("PARAM", name): placeholder_of(name) for name in sweep.space})
        role.container["env"][:0] = [{"name": DOLLAR, "value": "$"}] * _needs_dollar(role, sweep)
        _write_as_go_would(role)
    return {
        "primaryContainerName": first.container["name"],
        "trialParameters": [{"name": name, "reference": name} for name in sweep.space],
        "trialSpec": trial,
    }


def _trial(subject: Subject[JobSpec], remarks: Remarks) -> tuple[list[Role], Object]:
    """The object holds the roles' own containers, so it changes with them."""
    metadata, framework = {"labels": labels_of(subject)}, framework_of(subject.spec)
    if framework is None:
        [role] = roles_of(subject, "main", remarks, JOB_NAME)
        role.template["metadata"]["annotations"] |= WITHOUT_ISTIO
        return [role], job_of(subject, role, metadata)
    remarks.need("Install Kubeflow's Training Operator, version 1, which runs the trials.")
    if framework is Framework.TORCH:
        roles = operator.pytorch_roles(subject, remarks, is_trial=True)
        return list(roles.values()), operator.pytorch_job(subject, roles, metadata, remarks)
    roles = operator.tensorflow_roles(subject, remarks, is_trial=True)
    return list(roles.values()), operator.tensorflow_job(subject, roles, metadata, remarks)


def _survive_wrapping(role: Role) -> None:
    """Katib joins the words of the command with spaces, adds a redirection and more, and gives that to `sh -c`.

    It leaves the other ranks alone, and in its own first two words it knows only `sh -c`.
    """
    spec = role.rank.spec
    if spec.run:
        role.container.update(command=["sh", "-c"], args=[literal(shlex.join([*SHELL, spec.run]))])
    elif (quoted := tuple(map(shlex.quote, spec.args or ()))) != (spec.args or ()):
        if role.count > 1:
            raise SpecError(
                "Katib would have a shell read the `args` of worker 0, and not the others'. Give a line to `run`."
            )
        role.container["args"] = list(map(literal, quoted))


def _make_room_for(folder: str, role: Role, remarks: Remarks) -> None:
    """Katib mounts a volume of its own at the file's folder, and a pod can't have two there."""
    mounts, pod = role.container["volumeMounts"], role.template["spec"]
    fix = "Put `file` in a folder of its own, as in metrics/"
    for mount in [each for each in mounts if each["mountPath"] == folder]:
        if role.count > 1:
            raise SpecError(f"Katib would mount {folder} for worker 0, and the others would have none. {fix}NAME.")
        mounts.remove(mount)
        if all(each["name"] != mount["name"] for each in mounts):
            pod["volumes"][:] = [each for each in pod["volumes"] if each["name"] != mount["name"]]
        if any(each.target == folder for each in role.rank.spec.volumes):
            remarks.lose("volumes", f"Katib mounts its own at {folder}, which goes with the pod. {fix}NAME.")


def _disguise(container: Object) -> None:
    if "args" in container:
        container["args"] = list(map(disguised, container["args"]))
    container["env"] = [
        each | {"value": disguised(each["value"])} if "value" in each else each for each in container["env"]
    ]


def _needs_dollar(role: Role, sweep: SweepSpec) -> bool:
    choices = (value for each in sweep.space.values() for value in getattr(each, "values", ()))
    return f"$({DOLLAR})" in json.dumps(role.container) or any(PLACEHOLDER in value for value in choices)


def _write_as_go_would(role: Role) -> None:
    """Katib's webhook refuses a Job that does not come back from Go's types as it went in."""
    for variable in role.container["env"]:
        if variable.get("value") == "":
            del variable["value"]
    for folder in (each.get("emptyDir", {}) for each in role.template["spec"]["volumes"]):
        if size := re.fullmatch(r"(\d+?)((?:000){1,5})", folder.get("sizeLimit", "")):
            folder["sizeLimit"] = size[1] + " kMGTP"[len(size[2]) // 3]
