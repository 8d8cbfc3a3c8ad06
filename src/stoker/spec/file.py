"""stoker.yaml on disk: its plain data, the project that it means, and the line of each part."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stoker.spec.errors import Collector, Mistake, Mistakes, SpecError
from stoker.spec.names import as_name
from stoker.spec.project import Project, parse_project, without_extensions
from stoker.spec.reading.source import read_source, require_small
from stoker.spec.reading.tree import Node, read_tree


@dataclass(frozen=True)
class ProjectFile:
    path: Path
    data: dict[str, Any] = field(repr=False)  # plain JSON, with anchors resolved and `project` filled in
    project: Project = field(repr=False)
    _root: Node = field(repr=False, compare=False)

    def line_of(self, path: Sequence[str | int]) -> int:
        """The line of the nearest part of the path that is in the file."""
        return _nearest(self._root, path).line


class FileMistakes(Mistakes):
    def __init__(self, mistakes: list[Mistake], data: object, root: Node) -> None:
        super().__init__(mistakes)
        self.data = data
        self._root = root

    def line_of(self, path: Sequence[str | int]) -> int:
        return _nearest(self._root, path).line


def read_project(path: Path, text: str | None = None) -> ProjectFile:
    """`text` is the file's, if that has been read already."""
    if text is not None:
        require_small(path, len(text))
    root, mistakes = read_tree(read_source(path) if text is None else text)
    if root.value is None:  # more likely cut short than meant, and pruning by it would remove everything
        raise SpecError(f"{path} is empty. Give it `endpoints:` or `jobs:`, or delete it and run `stoker init`.")
    data = without_extensions(root.value)
    if isinstance(data, dict) and data.get("project") is None:
        data["project"] = default_project(path.parent)
    found = Collector()
    with found.at():
        project = parse_project(data)
    if mistakes or found.mistakes:
        located = [*mistakes, *_located(found.mistakes, root)]
        raise FileMistakes(sorted(located, key=lambda mistake: mistake.line or 0), data, root)
    return ProjectFile(path, json.loads(json.dumps(data)), project, root)  # a copy in which aliases share nothing


def default_project(folder: Path) -> str:
    name = Path(os.path.abspath(folder)).name
    # Two folders whose names have no Latin letters must not become one project.
    return as_name(name) or f"project-{hashlib.sha256(os.fsencode(name)).hexdigest()[:8]}"


def _nearest(root: Node, path: Sequence[str | int]) -> Node:
    start = node = root
    for part in path:
        if part not in node.parts:
            break
        start, node = node.parts[part]
    return start


def _located(mistakes: list[Mistake], root: Node) -> list[Mistake]:
    """With their lines, and only once for each place in the file, however many aliases lead to it."""
    alike: dict[tuple[Node, str], list[Mistake]] = {}
    for mistake in mistakes:
        alike.setdefault((_nearest(root, mistake.path), mistake.message), []).append(mistake)
    return [
        Mistake(first.path, f"{message} It is used in {len(rest) + 1:,} places." if rest else message, node.line)
        for (node, message), (first, *rest) in alike.items()
    ]
