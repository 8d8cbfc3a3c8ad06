"""A pipeline: steps that form a graph, and pass their outputs on."""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field, InstanceOf

from stoker.spec.container import check_container
from stoker.spec.errors import Collector, SpecError, did_you_mean, shown
from stoker.spec.gpu import parse_gpu
from stoker.spec.reading.keys import Keys
from stoker.spec.reading.named import named
from stoker.spec.reading.section import Section
from stoker.spec.runs.job import JOB_KEYS, JobSpec
from stoker.spec.runs.parameters import PARAMETERS
from stoker.spec.runs.pipeline_graph import Graph, ancestors_in, cycles_in, in_order
from stoker.spec.runs.pipeline_step import STEP_KEYS, DeploySpec, Step, read_step
from stoker.spec.schedules.cron import CRON, Cron, check_cron
from stoker.spec.sorts import Sort, refuse_strangers
from stoker.spec.task import TASK_KEYS

MOST_STEPS = 500
_DEFAULTS = [*(key for key in TASK_KEYS if key not in ("gpu", "run", "args")), "priority", "preemptible"]
_ONLY_FOR_STEPS = {
    "gpu": "A card is held only by the step that asks for it, and only while that runs. Move `gpu` to those steps.",
    "run": "A pipeline's commands are its steps'. Put this under `steps`, or make it one of the `jobs`.",
}
# As they were written, since they are read with the pipeline's defaults.
_STEPS = named(lambda data, _: data, STEP_KEYS, MOST_STEPS, STEP_KEYS.schema(), "What it runs, by name.")


class PipelineSpec(Section):
    steps: Annotated[dict[str, InstanceOf[Step]], _STEPS]  # each follows those that it comes after
    parameters: Annotated[dict[str, str | None], PARAMETERS] = Field(default_factory=dict)
    cron: Annotated[Cron | None, CRON] = None
    pool: str = "local"

    @property
    def graph(self) -> Graph:
        return {name: step.after for name, step in self.steps.items()}

    def tasks(self) -> dict[tuple[str, ...], JobSpec]:
        return {("steps", name): step.work for name, step in self.steps.items() if isinstance(step.work, JobSpec)}

    def deployments(self) -> dict[str, DeploySpec]:
        return {name: step.work for name, step in self.steps.items() if isinstance(step.work, DeploySpec)}


PIPELINE_KEYS = Keys(
    "a pipeline",
    "steps:",
    {
        **PipelineSpec.file_keys(),
        **{key: replace(STEP_KEYS.known[key], description="For each step that has none.") for key in _DEFAULTS},
    },
    {
        **{key: slips for key, slips in JOB_KEYS.slips.items() if key in (*_DEFAULTS, *PipelineSpec.file_keys())},
        "steps": "tasks stages jobs dag",
    },
    JOB_KEYS.unsupported,
)


def read_pipeline(data: object) -> PipelineSpec:
    found, entries = Collector(), PIPELINE_KEYS.entries(data)
    for key in [key for key in entries if key in STEP_KEYS.known and key not in PIPELINE_KEYS.known]:
        found.add(_ONLY_FOR_STEPS.get(key, f"`{key}` is for a step. Give it to each one that needs it."), key)
        del entries[key]
    values = PIPELINE_KEYS.read(entries, found)
    check_cron(values, found)
    if PIPELINE_KEYS.lacks(entries, "steps") or entries.get("steps") == {}:
        found.add("A pipeline needs `steps`, as in `steps: {train: {run: python train.py}}`.")
    defaults, steps = _defaults(entries, found), {}
    written = entries.get("steps") if "steps" in values else _readable(entries.get("steps"))
    with found.at("steps"):
        steps = _read_steps(written or {}, defaults)
    found.raise_any()
    values["steps"] = steps
    return PipelineSpec(**{key: value for key, value in values.items() if key in PipelineSpec.model_fields})


def graph_in(document: dict[str, Any]) -> Graph:
    """Of a pipeline that has been read before, in a small part of the time."""
    graph = {name: _known_after(name, document["steps"], Collector()) for name in document["steps"]}
    return {name: graph[name] for name in in_order(graph)}


def wants_gpu(document: dict[str, Any], step: str) -> bool:
    """Of a pipeline that has been read before. A step's `gpu` is always its own, never a default."""
    written = document["steps"][step].get("gpu")
    return written is not None and parse_gpu(written).count != 0


def _readable(steps: object) -> dict[str, Any]:
    """Where the layout or a name is wrong, the other mistakes are still found."""
    if not isinstance(steps, dict) or len(steps) > MOST_STEPS:
        return {}
    return {name: step for name, step in steps.items() if name not in STEP_KEYS.known or isinstance(step, dict)}


def _defaults(entries: dict[str, Any], found: Collector) -> dict[str, Any]:
    """Those that are right, so that a mistake in one is not reported again for each step."""
    defaults = {key: value for key, value in entries.items() if key in _DEFAULTS}
    check_container(defaults, found)
    if defaults.keys() & {"image", "build"}:
        refuse_strangers(Sort.CONTAINER, defaults, found)
    wrong = {mistake.path[0] for mistake in found.mistakes if mistake.path}
    return {key: value for key, value in defaults.items() if key not in wrong}


def _read_steps(written: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Step]:
    found, steps = Collector(), {}
    for name, data in written.items():
        with found.at(name):
            steps[name] = read_step(data, defaults)
    graph = {name: _known_after(name, written, found) for name in written}
    for cycle in cycles_in(graph):
        chain = ", which comes after ".join([*cycle[1:], cycle[0]])
        found.add(f"These steps form a cycle: {cycle[0]} comes after {chain}. Take one link out.", cycle[0], "after")
    for name, ancestors in ancestors_in(graph).items():
        if (step := steps.get(name)) and isinstance(step.work, DeploySpec) and len(graph[name]) == len(step.after):
            with found.at(name, "output"):
                _check_source(step.work.source, ancestors, steps)
    found.raise_any()
    return {name: steps[name] for name in in_order(graph)}


def _known_after(name: str, written: dict[str, Any], found: Collector) -> list[str]:
    """Goes by the plain data, so that it can tell when the step has other mistakes."""
    entries = written[name] if isinstance(written[name], dict) else {}
    after = STEP_KEYS.read({"after": entries["after"]}, Collector()) if "after" in entries else {}
    for index, earlier in enumerate(after.get("after", ())):
        if earlier not in written:
            hint = did_you_mean(earlier, [other for other in written if other != name])
            hint = " Write several as a list, as in [lint, train]." if " " in earlier else hint
            found.add(f"There is no step {shown(earlier)} in this pipeline.{hint}", name, "after", index)
    return [earlier for earlier in after.get("after", ()) if earlier in written]


def _check_source(source: str, ancestors: frozenset[str], steps: dict[str, Step]) -> None:
    if source not in ancestors:
        fix = " Add it to `after`." if source in steps else did_you_mean(source, sorted(ancestors))
        raise SpecError(f"{source} is not a step that this one comes after.{fix}")
    if source in steps and isinstance(steps[source].work, DeploySpec):
        raise SpecError(f"{source} is a `deploy` step. Name the one that makes the model, with `output`.")
