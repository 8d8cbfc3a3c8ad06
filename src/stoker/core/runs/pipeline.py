"""Which of a pipeline's steps to begin, and which need not run again."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stoker.spec.runs.pipeline_graph import Graph
from stoker.views import RunState

States = Mapping[str, RunState]  # of the steps that have begun

# They say when and how long it runs, not what it makes.
_SCHEDULING = {"timeout", "grace", "retries", "retry_after", "priority", "preemptible", "idle_notice"}


@dataclass(frozen=True)
class Making:
    """What a step's output is made from, apart from the project's files."""

    document: Mapping[str, Any]
    parameters: Mapping[str, str]
    inputs: Mapping[str, int]  # by step, the run that first made each


def next_steps(graph: Graph, states: States) -> list[str]:
    return [
        name
        for name, after in graph.items()
        if name not in states and all(states.get(earlier) == "succeeded" for earlier in after)
    ]


def skipped(graph: Graph, states: States) -> dict[str, str]:
    """Each with the step whose failure is the cause. In `graph`, each step follows those that it comes after."""
    causes = {name: name for name, state in states.items() if state in ("failed", "cancelled")}
    for name, after in graph.items():
        if name not in states and (cause := next((causes[each] for each in after if each in causes), None)):
            causes[name] = cause
    return {name: cause for name, cause in causes.items() if name not in states}


def substance(document: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of a step that may change what it makes."""
    return {key: value for key, value in document.items() if key not in _SCHEDULING}


def why_again(earlier: Making, now: Making) -> str | None:
    """None if the earlier output will do."""
    for what, were, are in (
        ("its keys have changed: ", substance(earlier.document), substance(now.document)),
        ("the parameters have changed: ", earlier.parameters, now.parameters),
        ("its inputs are new: ", earlier.inputs, now.inputs),
    ):
        if changed := [name for name in {**were, **are} if were.get(name) != are.get(name)]:
            return what + ", ".join(changed)
    return None
