"""A pipeline's steps as tasks of one pod each, which is all that Tekton and Kubeflow Pipelines run."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import count

from stoker.core.pods.draft import Object
from stoker.exporting.images import BUILT_IN, image_of
from stoker.exporting.pipelines.one_pod import in_one_pod
from stoker.exporting.pods import IN_A_POD, cards_of, part_of, template_of
from stoker.exporting.remarks import Remarks
from stoker.exporting.subject import Subject
from stoker.spec.choices import Ipc
from stoker.spec.runs.job import JobSpec
from stoker.spec.runs.parameters import variable_for
from stoker.spec.runs.pipeline import PipelineSpec
from stoker.spec.runs.pipeline_graph import ancestors_in
from stoker.spec.runs.pipeline_step import DeploySpec

_HELD = IN_A_POD - {"ipc"} | BUILT_IN | {"timeout", "retries", "distributed", "sweep"}
_REASONS = {
    "ipc": "A task can't share its node's memory. It has a /dev/shm of its own.",
    "data": "Nothing is copied to $STOKER_DATA. Fetch it in a step of its own, or put it on one of `volumes`.",
    "grace": "A task that is stopped gets Kubernetes' 30 seconds.",
    "priority": "The cluster's scheduler decides what starts first.",
    "preemptible": "Nothing stops a task for room, and one that loses its node has failed.",
    "idle_notice": "Nothing watches its cards.",
}
_UNSET = re.compile(r"\bSTOKER_(RUN|ATTEMPT)\b")


@dataclass(frozen=True)
class Task:
    name: str
    spec: JobSpec
    after: tuple[str, ...]
    inputs: tuple[str, ...]  # all that it comes after, directly or not
    gpus: int
    pod: Object  # its spec, in which text is written for a kubelet

    @property
    def path(self) -> str:
        return f"steps.{self.name}."

    @property
    def container(self) -> Object:
        container: Object = self.pod["containers"][0]
        return container


def tasks_of(
    subject: Subject[PipelineSpec], remarks: Remarks, reasons: Mapping[str, str], held: Collection[str] = ()
) -> list[Task]:
    """Each follows those that it comes after. `reasons` and `held` are a format's own, for the keys of both levels."""
    pipeline, tasks = subject.spec, []
    remarks.account_for(pipeline, {"steps", "parameters", "pool"}, reasons=reasons)
    ancestors, deployments = ancestors_in(pipeline.graph), pipeline.deployments()
    awaited: dict[str, tuple[str, ...]] = {}  # in place of each step, by those that come after it
    for name, step in pipeline.steps.items():
        after = tuple(dict.fromkeys(each for earlier in step.after for each in awaited[earlier]))
        if isinstance(step.work, DeploySpec):
            awaited[name] = after
            _leave_out(name, step.work, any(name in each for each in ancestors.values()), remarks)
            continue
        awaited[name], path = (name,), f"steps.{name}."
        remarks.account_for(step.work, {*_HELD, *held}, path, {**_REASONS, **reasons})
        if step.cache is not None:
            remarks.lose(f"{path}cache", reasons["cache"])
        if unset := _UNSET.search(step.work.run or ""):
            remarks.lose(f"{path}run", f"Only Stoker sets ${unset[0]}, so it is empty here.")
        spec = in_one_pod(step.work, pipeline.parameters, remarks, path).model_copy(update={"ipc": Ipc.PRIVATE})
        gpus = cards_of(spec, remarks, path)
        part = part_of(subject, spec, spec, name, image_of(subject, spec, spec, remarks, name), gpus, remarks)
        pod = template_of(subject, spec, [part], remarks, path)["spec"]
        inputs = tuple(each for each in pipeline.steps if each in ancestors[name] and each not in deployments)
        tasks.append(Task(name, spec, after, inputs, gpus, pod))
    _remark_on_places(subject, tasks, remarks)
    return tasks


def remark_on_project_files(tasks: list[Task], remarks: Remarks) -> None:
    """Those with no image of their own have the code in the one that Stoker builds."""
    for task in tasks:
        if task.spec.run and (task.spec.image or task.spec.build):
            remarks.note(f"{task.name} starts in its image's working folder: the project's files are not mounted.")


def filled(keys: Object) -> Object:
    return {name: value for name, value in keys.items() if value}


def unused(name: str, taken: Collection[str]) -> str:
    return next(each for at in count(1) if (each := name if at == 1 else f"{name}-{at}") not in taken)


def _leave_out(name: str, work: DeploySpec, is_followed: bool, remarks: Remarks) -> None:
    why = f"Only Stoker deploys, so this step is left out, and {work.deploy} does not get the output of {work.source}."
    if is_followed:
        why += f" The steps after it still run, without ${variable_for('INPUT', name)}."
    remarks.lose(f"steps.{name}.deploy", why)


def _remark_on_places(subject: Subject[PipelineSpec], tasks: list[Task], remarks: Remarks) -> None:
    first = subject.cluster_of(tasks[0].spec)
    for task in tasks:
        pool = subject.cluster_of(task.spec)
        if (pool.context, pool.namespace) != (first.context, first.namespace):
            remarks.lose(f"{task.path}pool", f"A run has one cluster and one namespace: those of {tasks[0].name}.")
        if pool.queue:
            remarks.lose(f"pools.{task.spec.pool}.queue", "Its tasks are plain pods, which wait in no queue.")
