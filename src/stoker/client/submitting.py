"""The client's side of a run: which job is meant, and a snapshot if the server asks for one.

A command's way to the server imports little, since its start waits for that.
"""

import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stoker.client.errors import StokerError
from stoker.client.refusals import snapshots_wanted
from stoker.client.transport import Transport
from stoker.home import Home
from stoker.snapshots.place import Place
from stoker.spec.errors import Mistake, Mistakes, SpecError
from stoker.spec.names import as_name

if TYPE_CHECKING:
    from stoker.snapshots.tree import Tree
    from stoker.spec.file import ProjectFile

_FILE = Path("stoker.yaml")
_SHELL = ("PATH", "VIRTUAL_ENV", "CONDA_PREFIX")
_LAUNCHERS = re.compile(r"python[0-9.]*|sh|bash|env|uv|run|torchrun|accelerate|launch|-.*|.*=.*|[0-9]+")
_ROUNDS = 4  # to ask for a snapshot, to ask for its upload, and again if a prune takes that


@dataclass(frozen=True)
class Order:
    """What is to run, before the server has seen it."""

    body: dict[str, Any]
    folder: Path | None = None
    file: "ProjectFile | None" = field(default=None, repr=False)

    @property
    def path(self) -> tuple[str, str]:
        return f"{self.body['kind']}s", self.body["name"]


def of_a_command(words: Sequence[str], name: str | None) -> Order:
    """One word with spaces is a shell line."""
    is_a_line = len(words) == 1 and len(words[0].split()) > 1 and not os.path.exists(words[0])
    document = {"run": words[0] if is_a_line else shlex.join(words)} if words else {}
    subject = next((word for word in (words[0].split() if is_a_line else words) if not _is_a_launcher(word)), "")
    is_plain = re.fullmatch(r"[\w./-]+", subject)
    name = name or (as_name(Path(subject).stem) if is_plain else "") or "command"
    shell = {variable: os.environ[variable] for variable in _SHELL if variable in os.environ}
    return Order({"name": name, "kind": "job", "document": document, "shell": shell}, Path())


def of_a_name(name: str, path: Path | None) -> Order:
    """As the file has it now, or else as it was applied. Only a file that is named has to have it."""
    from stoker.spec.file import read_project

    if path is None and not _FILE.exists():
        return Order({"name": name, "kind": "job"})
    given, path = path, path / _FILE if path and path.is_dir() else path or _FILE
    try:
        file = read_project(path)
    except Mistakes as error:
        raise _report([f"{path}:{m.line}: {Mistake(m.path, m.message)}" for m in error.mistakes]) from None
    except SpecError as error:
        raise StokerError(str(error), "mistakes") from None
    for kind in ("job", "pipeline"):
        if name in (section := file.data.get(f"{kind}s") or {}):
            body = {"name": name, "kind": kind, "document": section[name], "project": file.project.project}
            return Order(body | {"pools": file.data.get("pools") or {}}, path.parent, file)
    if given:
        known = ", ".join([*file.project.jobs, *file.project.pipelines]) or "none"
        raise StokerError(f"{path} has no job or pipeline {name}. It has {known}.", "not_found")
    return Order({"name": name, "kind": "job"})


def submit(
    server: Transport, order: Order, wishes: Mapping[str, Any], progress: Callable[[str, int, int], None]
) -> object:
    """The run, as JSON."""
    body, tree = {**order.body, **wishes}, None
    try:
        body |= {"place": asdict(Place.of(order.folder))} if order.folder else {}
        for _ in range(_ROUNDS):
            try:
                return server.ask("POST", "/runs", body)
            except StokerError as error:
                snapshots_wanted(error)  # there is only one that it can want
            if tree is None:
                body["code"], tree = _snapshot(order, body, progress)
            else:
                server.upload(tree, progress)
    except Mistakes as error:
        raise _located(order, wishes.get("overrides", {}), error.mistakes) from None
    except (SpecError, OSError) as error:
        raise StokerError(str(error), "mistakes") from None
    raise StokerError("The server keeps losing what is uploaded. Check its disk.", "missing_snapshots")


def _is_a_launcher(word: str) -> bool:
    return bool(_LAUNCHERS.fullmatch(word) or _LAUNCHERS.fullmatch(os.path.basename(word)))


def _snapshot(order: Order, body: Mapping[str, Any], progress: Callable[[str, int, int], None]) -> tuple[Any, "Tree"]:
    from stoker.snapshots.inputs import gather_code_at
    from stoker.spec.project import parse_definition

    spec = parse_definition(body["kind"], body["document"] | body.get("overrides", {}))
    pins, tree = gather_code_at(spec.tasks().items(), order.folder or Path(), [Home().path], progress)
    return asdict(pins)["code"], tree


def _located(order: Order, overrides: Mapping[str, Any], mistakes: list[Mistake]) -> StokerError:
    lines = []
    for mistake in mistakes:
        if order.file and not (mistake.path and mistake.path[0] in overrides):
            path = (*order.path, *mistake.path)
            lines.append(f"{order.file.path}:{order.file.line_of(path)}: {Mistake(path, mistake.message)}")
        else:
            lines.append(str(mistake))
    return _report(lines)


def _report(lines: list[str]) -> StokerError:
    return StokerError(lines[0] if len(lines) == 1 else "\n".join(["Nothing was run.", *lines]), "mistakes")
