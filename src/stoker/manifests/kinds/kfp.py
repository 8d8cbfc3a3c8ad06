"""Compiled Kubeflow Pipelines v2, which have no `kind`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from stoker.core.cluster.workloads import Dialect, Workload
from stoker.core.findings import Finding
from stoker.manifests.documents import read_embedded
from stoker.manifests.kinds.kfp_pods import pod_of
from stoker.manifests.kinds.loads import UNKNOWN, Load, in_order, in_turn, load_of, pipeline_of, repeated
from stoker.manifests.kinds.parameters import MOST_NESTING, Budget, too_deep
from stoker.manifests.objects import Neighbours
from stoker.manifests.part import Part

_PARAMETER = re.compile(r"\{\{\$\.inputs\.parameters\['([\w-]+)'\]\}\}")
_BRANCHES = "comp-condition-branches-"  # the compiler's name for an If with its Elif and Else, of which one runs
_NOTHING = Part(None)

Values = Mapping[str, Part]


def is_pipeline(document: Part) -> bool:
    spec = _pipeline_spec(document)
    return spec["root"].is_keys and "pipelineInfo" in spec and "deploymentSpec" in spec


def read_pipeline(document: Part, neighbours: Neighbours) -> list[Workload]:
    spec = _pipeline_spec(document)
    platform = document["platform_spec"] or document["platformSpec"] or document["spec"]["platformSpec"]
    if not platform:
        platform = next((each for each in neighbours.in_file(document.file) if each.line > document.line), _NOTHING)
    reader = _Reader(spec, platform["platforms"]["kubernetes"])
    load = reader.component("", spec["root"], document["runtimeConfig"]["parameterValues"].entries(), ())
    workload = pipeline_of(document, load, reader.mistakes, dialect=Dialect.KFP)
    return [replace(workload, name=spec["pipelineInfo"]["name"].text, kind=workload.kind or "KubeflowPipeline")]


def _pipeline_spec(document: Part) -> Part:
    return document["pipeline_spec"] or document["pipelineSpec"] or document["spec"]["pipelineSpec"] or document


class _Reader:
    def __init__(self, spec: Part, kubernetes: Part) -> None:
        self._spec, self._kubernetes, self._budget = spec, kubernetes, Budget()
        self.mistakes: list[Finding] = []

    def component(self, name: str, component: Part, given: Values, callers: tuple[str, ...]) -> Load:
        component = self._budget.view(component)
        inputs = component["inputDefinitions"]["parameters"].entries()
        values = {key: each["defaultValue"] for key, each in inputs.items()} | dict(given)
        if label := component["executorLabel"].text:
            return self._executor(name, label, values)
        tasks = component["dag"]["tasks"].entries()
        loads = {key: self._task(key, each, values, callers) for key, each in tasks.items()}
        if callers and callers[-1].startswith(_BRANCHES):
            return in_turn(list(loads.values()))
        return in_order(loads, {key: list(_awaited(each)) for key, each in tasks.items()})

    def _task(self, name: str, task: Part, values: Values, callers: tuple[str, ...]) -> Load:
        called = task["componentRef"]["name"].text
        if called in callers or called not in self._spec["components"]:
            return UNKNOWN
        if len(callers) >= MOST_NESTING:
            self.mistakes.append(too_deep(task))
            return UNKNOWN
        given = {key: _value(each, values) for key, each in task["inputs"]["parameters"].entries().items()}
        load = self.component(name, self._spec["components"][called], given, (*callers, called))
        if not task["parameterIterator"] and not task["artifactIterator"]:
            return load
        source = task["parameterIterator"]["items"]
        items = read_embedded(source["raw"]) if source["raw"] else given.get(source["inputParameter"].text, _NOTHING)
        most = task["iteratorPolicy"]["parallelismLimit"].count(0)
        if items.is_list:
            return repeated(load, min(len(items.value), most or len(items.value)))
        return repeated(repeated(load, most or 1), None)

    def _executor(self, name: str, label: str, values: Values) -> Load:
        fill = self._budget.filler(_PARAMETER, values)
        container = self._budget.view(self._spec["deploymentSpec"]["executors"][label]["container"], fill)
        settings = self._budget.view(self._kubernetes["deploymentSpec"]["executors"][label], fill)
        if not container:  # an importer, which runs nothing of the user's
            return Load()
        return load_of(name, pod_of(name, container, settings, bool(self._kubernetes), self.mistakes))


def _value(source: Part, values: Values) -> Part:
    if source["parameterExpressionSelector"]:
        return _NOTHING
    return values.get(source["componentInputParameter"].text, source["runtimeValue"]["constant"])


def _awaited(task: Part) -> Iterator[str]:
    yield from task["dependentTasks"].texts()
    for group, key in (("parameters", "taskOutputParameter"), ("artifacts", "taskOutputArtifact")):
        yield from (each[key]["producerTask"].text for each in task["inputs"][group].entries().values())
