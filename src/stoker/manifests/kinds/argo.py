"""Argo's workflows and their templates. Kubeflow Pipelines v1 compiles to these too."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from stoker.core.cluster.workloads import Workload
from stoker.core.findings import Finding
from stoker.manifests import kinds
from stoker.manifests.kinds.argo_pods import load_of_pod, misplaced_resources, read_string
from stoker.manifests.kinds.assembly import by_name, merged, picked
from stoker.manifests.kinds.loads import (
    UNKNOWN,
    Load,
    in_order,
    in_turn,
    load_of,
    pipeline_of,
    repeated,
    throttled,
    together,
)
from stoker.manifests.kinds.parameters import MOST_NESTING, Budget, too_deep
from stoker.manifests.objects import Neighbours
from stoker.manifests.part import Part

_PARAMETER = re.compile(r"\{\{ *([\w.-]+) *\}\}")
_TASK = re.compile(r"(?<![\w.-])[\w-]+")
_BODIES = ("container", "script", "containerSet", "steps", "dag", "resource")
_MOST_ITEMS = 50  # a longer loop is read once, with its item left open
_NOTHING = Part(None)

Values = Mapping[str, Part]
Templates = Mapping[str, Part]


def read_workflow(document: Part, neighbours: Neighbours) -> list[Workload]:
    spec = document["spec"]["workflowSpec"] if document["kind"].text == "CronWorkflow" else document["spec"]
    reader = _Reader(document, spec, neighbours)
    return [pipeline_of(document, reader.load(), reader.mistakes)]


@dataclass(frozen=True)
class _Call:
    """One step or task, with all turns of its loop."""

    load: Load
    sizes: Counter[int]  # how many turns, by their GPUs
    is_daemon: bool


class _Reader:
    def __init__(self, document: Part, spec: Part, neighbours: Neighbours) -> None:
        self._document, self._neighbours, self._budget = document, neighbours, Budget()
        self._is_whole = not spec["workflowTemplateRef"] or bool(self._library(spec["workflowTemplateRef"]))
        self._spec = merged(self._library(spec["workflowTemplateRef"]), spec)
        self._arguments = _values(self._spec["arguments"])
        self._globals = {f"workflow.parameters.{name}": each for name, each in self._arguments.items()}
        self._reached: set[int] = set()
        self._stack: list[int] = []
        self.mistakes: list[Finding] = list(misplaced_resources(spec))

    def load(self) -> Load:
        own = by_name(self._spec["templates"])
        ends = [own.get(self._spec[key].text, _NOTHING) for key in ("entrypoint", "onExit")]
        loads = [self._template(each, own, self._arguments, _NOTHING) for each in ends if each]
        # What calls others goes first, so that they get its arguments.
        for each in sorted(own.values(), key=lambda each: not (each["steps"] or each["dag"])):
            if id(each.value) not in self._reached:
                loads.append(self._template(each, own, {}, _NOTHING))
        load = in_turn(loads if self._is_whole else [*loads, UNKNOWN])
        return throttled(load, self._spec["parallelism"].count(0), load.sizes)

    def _library(self, reference: Part) -> Part:
        kind = "ClusterWorkflowTemplate" if reference["clusterScope"].is_true else "WorkflowTemplate"
        found = self._neighbours.named(kind, reference["name"].text, self._document) if reference else None
        return found["spec"] if found else _NOTHING

    def _template(self, source: Part, templates: Templates, arguments: Values, caller: Part) -> Load:
        if not source or id(source.value) in self._stack:
            return UNKNOWN
        if len(self._stack) >= MOST_NESTING:
            self.mistakes.append(too_deep(source))
            return UNKNOWN
        self._reached.add(id(source.value))
        inputs = _values(self._filled(source["inputs"], self._globals)) | dict(arguments)
        values = self._globals | {f"inputs.parameters.{name}": each for name, each in inputs.items()}
        defaults = self._budget.view(self._spec["templateDefaults"])
        fitting = [key for key in defaults.names() if key not in _BODIES or source[key]]
        raw = merged(picked(defaults, fitting), source)
        template = self._filled(raw, values)
        if raw["steps"] or raw["dag"]:
            self._stack.append(id(source.value))
            load = self._graph(raw, template, templates, values)
            self._stack.pop()
            return load
        if raw["container"] or raw["script"] or raw["containerSet"]:
            is_library = not self._spec["entrypoint"]  # whoever uses it says where its pods go
            return load_of_pod(template, caller, self._filled(self._spec, values), is_library, self.mistakes)
        return self._created(template)

    def _graph(self, raw: Part, template: Part, templates: Templates, values: Values) -> Load:
        self.mistakes += misplaced_resources(template)
        tasks = by_name(self._budget.view(raw["dag"]["tasks"]))
        after = {name: list(_awaited(each)) for name, each in tasks.items()}
        for number, group in enumerate(self._budget.view(raw["steps"]).items()):
            steps = {f"{number}.{index}": each for index, each in enumerate(group.items() or [group])}
            after |= {name: [f"end {number - 1}"] for name in steps} | {f"end {number}": list(steps)}
            tasks |= steps
        calls = {name: self._call(each, template, templates, values) for name, each in tasks.items()}
        ordered = {name: Load() for name in after} | {name: it.load for name, it in calls.items() if not it.is_daemon}
        load = together([in_order(ordered, after), *(each.load for each in calls.values() if each.is_daemon)])
        sizes = Counter[int]()
        for each in calls.values():
            sizes.update(each.sizes)
        return throttled(load, template["parallelism"].count(0), sizes)

    def _call(self, task: Part, caller: Part, templates: Templates, values: Values) -> _Call:
        filled = self._filled(task, values)
        self.mistakes += misplaced_resources(filled)
        if reference := filled["templateRef"]:
            templates = by_name(self._budget.view(self._library(reference)["templates"]))
        source = task["inline"] or templates.get((reference or filled)["template"].text, _NOTHING)
        items, times = _loop(filled)
        turns = []
        for item in items:
            fields = {"item": item} | {f"item.{key}": each for key, each in item.entries().items()}
            arguments = _values(self._filled(task["arguments"], {**values, **fields}))
            turns.append(self._template(source, templates, arguments, caller))
        sizes = Counter({gpus: count * (times or 1) for gpus, count in Counter(each.gpus for each in turns).items()})
        return _Call(repeated(together(turns), times), sizes, source["daemon"].is_true)

    def _created(self, template: Part) -> Load:
        """The job that a `resource` template starts."""
        resource = template["resource"]
        job = read_string(resource["manifest"]) if resource["action"].text in ("create", "apply") else _NOTHING
        loads = []
        for workload in kinds.read_workloads(job, self._neighbours) if job["kind"].text.endswith("Job") else ():
            self.mistakes += workload.mistakes
            for each in workload.pod_sets:
                name = f"{template['name'].text} {each.name}".strip()
                loads.append(repeated(load_of(name, each.pod, workload.is_count_open, each.is_coordinator), each.count))
        return together(loads)

    def _filled(self, part: Part, values: Values) -> Part:
        return self._budget.view(part, self._budget.filler(_PARAMETER, values))


def _values(holder: Part) -> dict[str, Part]:
    return {
        name: each["value" if "value" in each else "default"] for name, each in by_name(holder["parameters"]).items()
    }


def _awaited(task: Part) -> Iterator[str]:
    yield from task["dependencies"].texts()
    yield from _TASK.findall(task["depends"].text)


def _loop(task: Part) -> tuple[list[Part], int | None]:
    """The items to read it with, and how many times each of them counts."""
    if sequence := task["withSequence"]:
        start, end, count = sequence["start"].count(0), sequence["end"].count(-1), sequence["count"].count(-1)
        return [_NOTHING], count if count >= 0 else abs(end - start) + 1 if end >= 0 else None
    if not task["withItems"] and not task["withParam"]:
        return [_NOTHING], 1
    items = task["withItems"] or read_string(task["withParam"])
    if not items.is_list:
        return [_NOTHING], None
    return (items.items(), 1) if 0 < len(items.value) <= _MOST_ITEMS else ([_NOTHING], len(items.value))
