"""A pipeline as a file under .lighthouse/jenkins-x/, which runs on the commit that triggers it.

It is in v1beta1, which every Lighthouse loads. One before 1.23.5 reads v1 as that too, and drops the GPUs in silence.
"""

from dataclasses import replace

from stoker.core.pods.draft import Object, Part
from stoker.exporting.pipelines.tasks import Task, tasks_of, unused
from stoker.exporting.pipelines.tekton_run import REASONS, defaults_of, run_of
from stoker.exporting.pipelines.tekton_task import WORKSPACE, Folder, entry_of
from stoker.exporting.pods import template_of
from stoker.exporting.remarks import Remarks
from stoker.exporting.subject import Subject
from stoker.manifests.kinds.tekton_keys import V1BETA1
from stoker.manifests.writing import as_yaml
from stoker.spec.runs.pipeline import PipelineSpec

_REASONS = REASONS | {"cron": "This file has no times. List it under `periodics` in triggers.yaml, with a `cron`."}
_GIT_CLONE = "uses:jenkins-x/jx3-pipeline-catalog/tasks/git-clone/git-clone.yaml@versionStream"
_ACCOUNT = "tekton-bot"  # which has the login to Git
_CODE = Folder("source", "source", "/workspace/source")
_INJECTED = frozenset(
    {"BUILD_ID", "JOB_NAME", "JOB_SPEC", "JOB_TYPE", "REPO_NAME", "REPO_OWNER", "REPO_URL"}
    | {f"PULL_{name}" for name in ("BASE_REF", "BASE_SHA", "NUMBER", "PULL_REF", "PULL_SHA", "REFS")}
)


def write(subject: Subject[PipelineSpec], remarks: Remarks) -> str:
    tasks, defaults = tasks_of(subject, remarks, _REASONS), defaults_of(subject.spec)
    entries: list[Object] = []
    pods: dict[str, Object] = {}
    if any(task.spec.run for task in tasks):
        clone = unused("git-clone", [task.name for task in tasks])
        entries, pods = [_clone(clone)], {clone: _pod_for_cloning(subject, tasks[0])}
        tasks = [replace(task, after=task.after or (clone,)) for task in tasks]
    entries += [entry_of(task, defaults, V1BETA1, _CODE if task.spec.run else None) for task in tasks]
    run = run_of(subject, tasks, entries, pods | {task.name: task.pod for task in tasks}, V1BETA1, remarks)
    _remark(subject, tasks[0], remarks)
    return as_yaml(
        {"apiVersion": "tekton.dev/v1beta1", "kind": "PipelineRun", "metadata": {"name": subject.name}, "spec": run}
    )


def _clone(name: str) -> Object:
    """A task of its own, or a card would be held while it clones. Lighthouse fills in a step that has no name."""
    return {
        "name": name,
        "workspaces": [{"name": WORKSPACE, "workspace": WORKSPACE}],
        "taskSpec": {
            "workspaces": [{"name": WORKSPACE, "mountPath": "/workspace"}],
            "stepTemplate": {"env": [{"name": "HOME", "value": "/tekton/home"}]},
            "steps": [{"name": "", "image": _GIT_CLONE}],
        },
    }


def _pod_for_cloning(subject: Subject[PipelineSpec], first: Task) -> Object:
    """It mounts the volume first, and so decides its zone."""
    pod = template_of(subject, first.spec, [Part("clone", _GIT_CLONE)], Remarks())["spec"]
    return {**pod, "serviceAccountName": _ACCOUNT}


def _remark(subject: Subject[PipelineSpec], first: Task, remarks: Remarks) -> None:
    name = f"stoker-{subject.name}"  # most repositories have a release.yaml and its trigger already
    if subject.cluster_of(first.spec).namespace:
        remarks.lose(f"pools.{first.spec.pool}.namespace", "Lighthouse runs it in its own, which is usually jx.")
    remarks.need(
        f"Save it as .lighthouse/jenkins-x/{name}.yaml, and add this to `spec.postsubmits` in triggers.yaml there: "
        f"{{name: {name}, context: {name}, source: {name}.yaml, branches: [^main$]}}"
    )
    for parameter, default in subject.spec.parameters.items():
        if parameter in _INJECTED:
            remarks.lose(f"parameters.{parameter}", "Lighthouse gives its own value to a parameter of this name.")
        elif default is None:
            given = f'pipeline_run_params: [{{name: "{parameter}", value_template: VALUE}}]'
            remarks.need(f"Give {parameter} a value in that entry: {given}")
