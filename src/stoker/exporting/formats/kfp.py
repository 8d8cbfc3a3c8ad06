"""A pipeline as Kubeflow Pipelines v2 has it once compiled, followed by its Kubernetes platform spec."""

from collections.abc import Mapping

from stoker.core.pods.draft import Object
from stoker.exporting.pipelines.kfp_command import (
    OUTPUT,
    command_of,
    input_for,
    is_misread,
    parameter_for,
    variables_of,
)
from stoker.exporting.pipelines.kfp_platform import settings_of
from stoker.exporting.pipelines.tasks import Task, filled, remark_on_project_files, tasks_of, unused
from stoker.exporting.remarks import Remarks
from stoker.exporting.subject import Subject
from stoker.manifests.writing import as_yaml
from stoker.spec.runs.pipeline import PipelineSpec

_REASONS = {
    "cron": "A compiled pipeline has no times. Make a recurring run of it.",
    "cache": "It is cached by its image's name, not by files. After a change to them, give the image a new tag.",
}
_FOLDER = {"artifactType": {"schemaTitle": "system.Artifact", "schemaVersion": "0.0.1"}}
_TEXT = {"parameterType": "STRING"}


def write(subject: Subject[PipelineSpec], remarks: Remarks) -> str:
    pipeline, tasks = subject.spec, tasks_of(subject, remarks, _REASONS, held={"retry_after"})
    remark_on_project_files(tasks, remarks)
    late_defaults, names = _late_defaults(pipeline, tasks, remarks), _task_names(tasks)
    given = [parameter_for(name) for name in pipeline.parameters]
    inputs = {
        parameter_for(name): _parameter("" if late_defaults[name] else default)
        for name, default in pipeline.parameters.items()
    }
    dag = {names[it.name]: _call(it, names, given, pipeline.steps[it.name].cache is not None) for it in tasks}
    executors = {
        f"exec-{names[task.name]}": {"container": _container(subject, task, late_defaults, remarks)} for task in tasks
    }
    settings = {f"exec-{names[task.name]}": settings_of(task, remarks) for task in tasks}
    _remark(subject, tasks, remarks)
    return as_yaml(
        {
            "schemaVersion": "2.1.0",
            "pipelineInfo": {"name": subject.name},
            "root": filled({"inputDefinitions": filled({"parameters": inputs}), "dag": {"tasks": dag}}),
            "components": {f"comp-{names[task.name]}": _component(task, names[task.name], given) for task in tasks},
            "deploymentSpec": {"executors": executors},
        },
        {"platforms": {"kubernetes": {"deploymentSpec": {"executors": settings}}}},
    )


def _late_defaults(pipeline: PipelineSpec, tasks: list[Task], remarks: Remarks) -> dict[str, str | None]:
    variables = {name for task in tasks for name in variables_of(task)}
    late = {name: it if it and is_misread(it, variables) else None for name, it in pipeline.parameters.items()}
    for name, default in late.items():
        if default:
            why = "Its default would be expanded on its way. So each command has that, and uses it for an empty value."
            remarks.lose(f"parameters.{name}", why)
    return late


def _task_names(tasks: list[Task]) -> dict[str, str]:
    """Argo, which runs them, takes no digit at the start, and adds a task NAME-driver for each."""
    names: dict[str, str] = {}
    taken = {task.name for task in tasks}
    for name in (task.name for task in tasks):
        is_refused = name[0].isdigit() or (name.endswith("-driver") and name.removesuffix("-driver") in taken)
        names[name] = unused(f"step-{name}", {*taken, *names.values()}) if is_refused else name
    return names


def _parameter(default: str | None) -> Object:
    return _TEXT if default is None else {**_TEXT, "defaultValue": default, "isOptional": True}


def _component(task: Task, name: str, parameters: list[str]) -> Object:
    inputs = {
        "parameters": {f"param_{each}": _TEXT for each in parameters},
        "artifacts": {input_for(each): _FOLDER for each in task.inputs},
    }
    outputs = {"artifacts": {OUTPUT: _FOLDER}}
    return filled({"executorLabel": f"exec-{name}", "inputDefinitions": filled(inputs), "outputDefinitions": outputs})


def _call(task: Task, names: Mapping[str, str], parameters: list[str], is_cached: bool) -> Object:
    inputs = {
        "parameters": {f"param_{each}": {"componentInputParameter": each} for each in parameters},
        "artifacts": {
            input_for(each): {"taskOutputArtifact": {"producerTask": names[each], "outputArtifactKey": OUTPUT}}
            for each in task.inputs
        },
    }
    # The SDK adds backoffMaxDuration, with which Argo gives up an hour after the first start.
    pause = f"{max(1, round(task.spec.retry_after))}s"
    retrying = {"maxRetryCount": task.spec.retries, "backoffDuration": pause, "backoffFactor": 2}
    call = {
        "taskInfo": {"name": names[task.name]},
        "componentRef": {"name": f"comp-{names[task.name]}"},
        "dependentTasks": [names[each] for each in task.inputs],
        "inputs": filled(inputs),
        "cachingOptions": {"enableCache": is_cached},
        "retryPolicy": task.spec.retries and retrying,
    }
    return filled(call)


def _container(
    subject: Subject[PipelineSpec], task: Task, late_defaults: Mapping[str, str | None], remarks: Remarks
) -> Object:
    limits = task.container.get("resources", {}).get("limits", {})
    resources: Object = {
        f"resource{name.title()}{bound}": limits[name]
        for name in ("cpu", "memory")
        for bound in ("Request", "Limit")
        if name in limits
    }
    if task.gpus:  # the second pair is what older backends read
        card, count = subject.cluster_of(task.spec).gpu_resource, str(task.gpus)
        resources["accelerator"] = {"resourceType": card, "resourceCount": count, "type": card, "count": count}
    command = command_of(task, late_defaults, remarks)
    return filled({"image": task.container["image"], **command, "resources": resources})


def _remark(subject: Subject[PipelineSpec], tasks: list[Task], remarks: Remarks) -> None:
    for task in tasks:
        pool, path = subject.cluster_of(task.spec), f"pools.{task.spec.pool}."
        if pool.namespace:
            remarks.lose(f"{path}namespace", "A compiled pipeline has none. Choose it when you start a run.")
        if pool.service_account:
            remarks.lose(f"{path}service_account", "A run has one for all its tasks. Choose it when you start one.")
        if task.spec.retries:
            remarks.note(f"Each attempt of {task.name} starts with an empty $STOKER_CHECKPOINT.")
    for name in (name for name in subject.spec.parameters if parameter_for(name) != name):
        remarks.note(f"The parameter {name} is named {parameter_for(name)}, as the SDK wants it.")
