"""Reads stoker.yaml for a check: its mistakes, and all that is sound in spite of them."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from stoker.client.salvage import salvage
from stoker.core.endpoints.addresses import check_names_and_ports
from stoker.core.findings import Finding, Place, Rule, Severity, error, note
from stoker.home import Home
from stoker.manifests.source import STANDARD_INPUT
from stoker.snapshots.inputs import lacking_in_place, measure
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import Collector, Mistake, Mistakes, SpecError, did_you_mean
from stoker.spec.file import FileMistakes, read_project
from stoker.spec.kinds import KIND_IN, DefinedSpec, with_article
from stoker.spec.model import PathModel
from stoker.spec.pins import Pins
from stoker.spec.pool import PoolSpec
from stoker.spec.project import Project
from stoker.spec.task import TaskSpec


@dataclass
class CheckedProject:
    name: str
    folder: Path
    line_of: Callable[[Sequence[str | int]], int] = lambda _: 1
    data: Any = None
    pools: dict[str, PoolSpec] = field(default_factory=dict)
    endpoints: dict[str, EndpointSpec] = field(default_factory=dict)
    defined: dict[str, DefinedSpec] = field(default_factory=dict)
    tasks: dict[str, TaskSpec] = field(default_factory=dict)  # a step is named PIPELINE.STEP
    specs: dict[str, EndpointSpec] = field(default_factory=dict)  # the endpoints, and the tasks as commands
    paths: dict[str, tuple[str, ...]] = field(default_factory=dict)  # of all of those, in the file
    faulty: set[str] = field(default_factory=set)  # those that have lost a key to a mistake
    pins: dict[str, Pins] = field(default_factory=dict)  # only their sizes are right
    findings: list[Finding] = field(default_factory=list)

    def place(self, name: str, *setting: str) -> Place:
        return Place(self.name, self.line_of((*self.paths[name], *setting)))

    def written(self, name: str) -> Any:
        return _at(self.data, self.paths[name]) or {}

    def model_folder(self, name: str) -> Path | None:
        model = self.specs[name].model
        return self.folder / os.path.expanduser(model.path) if isinstance(model, PathModel) else None

    def invalid(self, mistakes: Iterable[Mistake]) -> list[Finding]:
        return [
            error(Rule.INVALID, Place(self.name, each.line or self.line_of(each.path)), *cause_and_fix(each))
            for each in mistakes
        ]


def read_file(path: Path, text: str | None) -> CheckedProject:
    file = CheckedProject("<stdin>" if path == STANDARD_INPUT else str(path), path.parent)
    try:
        read = read_project(path, text)
        file.data, file.line_of, project, sound_data = read.data, read.line_of, read.project, read.data
    except SpecError as problem:
        mistakes = problem.mistakes if isinstance(problem, Mistakes) else [Mistake((), str(problem))]
        if isinstance(problem, FileMistakes):
            file.data, file.line_of = problem.data, problem.line_of
        file.findings += file.invalid(mistakes)
        if (sound := salvage(file.data, mistakes)) is None:
            return file
        sound_data, project = sound
    _take_in(file, project)
    file.faulty = {name for name, at in file.paths.items() if (_at(sound_data, at) or {}) != file.written(name)}
    clashes = Collector()
    check_names_and_ports(file.endpoints, {}, file.pools, clashes)
    file.pins, missing = measure(file.endpoints, file.folder, [path.absolute(), Home().path])
    file.pins |= dict.fromkeys(file.tasks, Pins())
    missing += lacking_in_place(project.tasks(), file.folder)
    # A pipe does not say which folder the file is from.
    severity = Severity.WARNING if path == STANDARD_INPUT else Severity.ERROR
    file.findings += [replace(each, severity=severity) for each in file.invalid(missing)]
    file.findings += [*file.invalid(clashes.mistakes), *_deploys_elsewhere(file, project)]
    return file


def _take_in(file: CheckedProject, project: Project) -> None:
    file.pools, file.endpoints = project.pools, project.endpoints
    file.defined = {name: spec for _, name, spec in project.defined()}
    file.paths = {name: (section, name) for name, section in project.sections.items()}
    for path, task in project.tasks():
        label = ".".join(path[1::2])
        file.tasks[label], file.paths[label] = task, path
    file.specs = file.endpoints | {label: task.as_command() for label, task in file.tasks.items()}


def _deploys_elsewhere(file: CheckedProject, project: Project) -> Iterator[Finding]:
    for name, pipeline in project.pipelines.items():
        for step, deployment in pipeline.deployments().items():
            target, place = deployment.deploy, file.place(name, "steps", step, "deploy")
            if target in file.defined:
                kind = with_article(KIND_IN[file.paths[target][0]])
                yield error(
                    Rule.INVALID, place, f"{name}.{step} deploys to {target}, which is {kind}.", "Name an endpoint."
                )
            elif target not in file.endpoints:
                fix = did_you_mean(target, file.endpoints).strip() or "`stoker apply` checks that the server has it."
                yield note(
                    Rule.NOT_EXAMINED, place, f"{name}.{step} deploys to {target}, which is not in this file.", fix
                )


def _at(data: Any, path: Sequence[str]) -> Any:
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def cause_and_fix(mistake: Mistake, otherwise: str = "Correct it there.") -> tuple[str, str]:
    """Each of Stoker's messages gives its cause in its first sentence."""
    cause, *fix = re.split(r"(?<=[.?])(?<!\.\.) (?=[A-Z`])", mistake.message, maxsplit=1)
    return str(Mistake(mistake.path, cause)), fix[0] if fix else otherwise
