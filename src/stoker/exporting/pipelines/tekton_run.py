"""The spec of a PipelineRun, in either of Tekton's versions."""

from collections.abc import Mapping, Sequence

from stoker.core.pods.belongings import quantity
from stoker.core.pods.draft import Object
from stoker.core.pods.writing import literal
from stoker.exporting.pipelines.tasks import Task, filled
from stoker.exporting.pipelines.tekton_task import NO_TIMEOUT, WORKSPACE, as_text
from stoker.exporting.remarks import Remarks
from stoker.exporting.subject import Subject
from stoker.manifests.kinds.tekton_keys import V1, Version
from stoker.spec.runs.pipeline import PipelineSpec

REASONS = {
    "cache": "Tekton keeps no cache, so it runs every time.",
    "retry_after": "Tekton tries again at once.",
}

_IN_A_TEMPLATE = ("nodeSelector", "affinity", "tolerations", "runtimeClassName", "imagePullSecrets", "securityContext")
_GROUP = 10001  # any will do: every container is added to it, and so may write to the workspace


def defaults_of(pipeline: PipelineSpec) -> dict[str, str | None]:
    """Each ends up in a variable's value, which a kubelet expands."""
    return {
        name: default and as_text(literal(default), f"parameters.{name}")
        for name, default in pipeline.parameters.items()
    }


def run_of(
    subject: Subject[PipelineSpec],
    tasks: Sequence[Task],
    entries: Sequence[Object],
    pods: Mapping[str, Object],
    version: Version,
    remarks: Remarks,
) -> Object:
    """`pods` has a pod's spec for each of `entries`, which may be more than `tasks`."""
    settings = {name: _settings(pod) for name, pod in pods.items()}
    shared = _shared(list(settings.values()))
    own = {name: _beyond(shared, each) for name, each in settings.items()}
    _remark_on_the_assistant(tasks, remarks)
    account = "serviceAccountName" if version is V1 else "taskServiceAccountName"
    for_all = _split(shared, "serviceAccountName", "podTemplate")
    parameters = [
        {"name": name, "type": "string", **({} if default is None else {"default": default})}
        for name, default in defaults_of(subject.spec).items()
    ]
    return filled(
        {
            # An older Lighthouse adds `timeout` where there is none, and Tekton refuses it beside `timeouts`.
            **({"timeouts": {"pipeline": NO_TIMEOUT}} if version is V1 else {"timeout": NO_TIMEOUT}),
            **({"taskRunTemplate": for_all} if version is V1 else for_all),
            "taskRunSpecs": [
                {"pipelineTaskName": name, **_split(each, account, version.task_pod)}
                for name, each in own.items()
                if each
            ],
            "workspaces": [{"name": WORKSPACE, "volumeClaimTemplate": {"spec": _claim(subject, tasks[0])}}],
            "pipelineSpec": filled({"params": parameters, "workspaces": [{"name": WORKSPACE}], "tasks": list(entries)}),
        }
    )


def _settings(pod: Object) -> Object:
    """With no fsGroupChangePolicy, what one task's user has written is opened to the next one's."""
    context = {"fsGroup": _GROUP} | pod.get("securityContext", {})
    context.pop("fsGroupChangePolicy", None)
    return filled({key: pod.get(key) for key in ("serviceAccountName", *_IN_A_TEMPLATE)} | {"securityContext": context})


def _shared(settings: list[Object]) -> Object:
    """A task can't take one of these away. The affinity assistant gets their selector and tolerations."""
    shared: Object = {}
    for key, value in settings[0].items():
        others = [each.get(key) for each in settings]
        if key == "nodeSelector":
            shared[key] = {name: it for name, it in value.items() if all((o or {}).get(name) == it for o in others)}
        elif key == "tolerations":
            shared[key] = [it for it in value if all(it in (other or ()) for other in others)]
        elif all(other == value for other in others):
            shared[key] = value
    return filled(shared)


def _beyond(shared: Object, settings: Object) -> Object:
    """A template that differs at all is given whole, so that it reads as its pod will."""
    differs = any(settings.get(key) != shared.get(key) for key in _IN_A_TEMPLATE)
    return {key: it for key, it in settings.items() if it != shared.get(key) or (differs and key in _IN_A_TEMPLATE)}


def _split(settings: Object, account_key: str, template_key: str) -> Object:
    template = {key: settings[key] for key in _IN_A_TEMPLATE if key in settings}
    return filled({account_key: settings.get("serviceAccountName"), template_key: template})


def _claim(subject: Subject[PipelineSpec], first: Task) -> Object:
    pool = subject.cluster_of(first.spec)
    return filled(
        {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": pool.storage_class,
            "resources": {"requests": {"storage": quantity(pool.volume_size)}},
        }
    )


def _remark_on_the_assistant(tasks: Sequence[Task], remarks: Remarks) -> None:
    selector = tasks[0].pod.get("nodeSelector")
    is_steered = any("affinity" in it.pod or it.pod.get("nodeSelector") != selector for it in tasks)
    if any(task.gpus for task in tasks):
        harm = "If that node has no card the run waits for ever, and if it has one it is kept for the whole run."
    elif is_steered:
        harm = "If a step may not go there, the run waits for ever."
    else:
        return
    remarks.need(
        "Set `coschedule: disabled` in Tekton's ConfigMap feature-flags. Otherwise its affinity assistant ties all "
        f"tasks to one node, chosen by the run's selector and tolerations alone. {harm}"
    )
