"""A pipeline as a Tekton PipelineRun. Each step is a task, so only its own pod holds its cards."""

from stoker.exporting.pipelines.tasks import remark_on_project_files, tasks_of
from stoker.exporting.pipelines.tekton_run import REASONS, defaults_of, run_of
from stoker.exporting.pipelines.tekton_task import entry_of
from stoker.exporting.pods import metadata_of
from stoker.exporting.remarks import Remarks
from stoker.exporting.subject import Subject
from stoker.manifests.kinds.tekton_keys import V1
from stoker.manifests.writing import as_yaml
from stoker.spec.runs.pipeline import PipelineSpec

_REASONS = REASONS | {"cron": "A PipelineRun runs once. Have a CronJob create it."}


def write(subject: Subject[PipelineSpec], remarks: Remarks) -> str:
    tasks, defaults = tasks_of(subject, remarks, _REASONS), defaults_of(subject.spec)
    remark_on_project_files(tasks, remarks)
    for name in (name for name, default in defaults.items() if default is None):
        remarks.need(f"Give {name} a value, in the PipelineRun's `spec.params`.")
    entries = [entry_of(task, defaults, V1) for task in tasks]
    return as_yaml(
        {
            "apiVersion": "tekton.dev/v1",
            "kind": "PipelineRun",
            "metadata": metadata_of(subject, tasks[0].spec),
            "spec": run_of(subject, tasks, entries, {task.name: task.pod for task in tasks}, V1, remarks),
        }
    )
