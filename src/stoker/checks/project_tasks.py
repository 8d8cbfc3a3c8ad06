"""How many GPUs a project's jobs, pipelines and notebooks take."""

from collections.abc import Mapping

from stoker.checks.project_file import CheckedProject
from stoker.checks.report import Row
from stoker.core.runs.ranks import specs_of
from stoker.manifests.kinds.antichain import heaviest_at_once
from stoker.spec.kinds import KIND_IN, DefinedSpec
from stoker.spec.runs.job import JobSpec
from stoker.spec.runs.pipeline import PipelineSpec
from stoker.spec.task import TaskSpec


def row_of_definition(file: CheckedProject, name: str, spec: DefinedSpec, trials: Mapping[str, int]) -> Row:
    """A share counts as one, as it does for an endpoint. `trials` are those that sweeps may run at once."""
    tasks = {".".join([name, *path[1:]]): task for path, task in spec.tasks().items()}
    copies = {label: _copies(task, trials.get(label)) for label, task in tasks.items()}
    totals = {label: (copies[label] or 1) * sum(map(_count, specs_of(task))) for label, task in tasks.items()}
    if isinstance(spec, PipelineSpec):
        totals[name] = heaviest_at_once({step: totals.get(f"{name}.{step}", 0) for step in spec.steps}, spec.graph)
    each = max((_count(rank) for task in tasks.values() for rank in specs_of(task)), default=0)
    is_exact = name not in file.faulty and None not in copies.values()
    return Row(name, KIND_IN[file.paths[name][0]], each, totals[name], file.place(name), is_exact)


def _count(spec: TaskSpec) -> int:
    return 1 if spec.gpu.count is None else spec.gpu.count


def _copies(spec: TaskSpec, allowed: int | None) -> int | None:
    """None if it depends on cards that are not known."""
    if not isinstance(spec, JobSpec) or (sweep := spec.sweep) is None:
        return 1
    at_once = allowed if sweep.max_gpus else sweep.parallel or 1
    return at_once and min(at_once, sweep.trials)
