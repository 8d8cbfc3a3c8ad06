"""The kinds of workload that are stored as definitions: all but endpoints."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from stoker.spec.notebook import NotebookSpec, read_notebook
from stoker.spec.runs.job import JobSpec, read_job
from stoker.spec.runs.pipeline import PipelineSpec, read_pipeline
from stoker.spec.schedules.cron import Cron

DefinedSpec: TypeAlias = JobSpec | PipelineSpec | NotebookSpec


class Kind(NamedTuple):
    section: str  # of the file, and of Project
    read: Callable[[object], DefinedSpec]


DEFINED_KINDS = {
    "job": Kind("jobs", read_job),
    "pipeline": Kind("pipelines", read_pipeline),
    "notebook": Kind("notebooks", read_notebook),
}
KIND_IN = {"endpoints": "endpoint", **{kind.section: name for name, kind in DEFINED_KINDS.items()}}


def cron_of(spec: DefinedSpec) -> Cron | None:
    return None if isinstance(spec, NotebookSpec) else spec.cron


def with_article(kind: str) -> str:
    return f"{'an' if kind == 'endpoint' else 'a'} {kind}"


def instead_for(kind: str, name: str) -> str:
    """For someone who has taken it for an endpoint."""
    if kind == "notebook":
        return f"`stoker notebook {name}` opens it, and `stoker stop {name}` ends it."
    return f"`stoker run {name}` runs it as it is now in stoker.yaml, and `stoker cancel {name}` ends a run."
