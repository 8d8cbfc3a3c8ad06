"""Reads an environment.yml."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stoker.host.envs.files import read_text
from stoker.spec.errors import Mistakes, SpecError
from stoker.spec.reading.source import as_text
from stoker.spec.reading.tree import Node, read_tree


@dataclass(frozen=True)
class CondaFile:
    packages: tuple[str, ...]
    channels: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)


def read_yaml(path: Path) -> Any:
    """Every scalar is text, so that 3.10 stays what it is."""
    try:
        root, mistakes = read_tree(as_text(read_text(path).encode()))
    except Mistakes as error:
        mistakes = error.mistakes
    if mistakes:
        raise SpecError(f"{path.name} is not valid YAML: {mistakes[0]}")
    return _as_texts(root)


def _as_texts(node: Node) -> Any:
    parts = {key: _as_texts(part) for key, (_, part) in node.parts.items()}
    return parts if isinstance(node.value, dict) else list(parts.values()) if node.text is None else node.text


def read_conda_file(path: Path) -> CondaFile:
    data = read_yaml(path)
    if not isinstance(data, dict) or not isinstance(data.get("dependencies"), list):
        raise SpecError(
            f"{path.name} has no list of `dependencies`. Give `conda` an environment.yml, or a list of packages."
        )
    packages, pip = [], []
    for entry in data["dependencies"]:
        if isinstance(entry, dict) and set(entry) == {"pip"}:
            pip += _texts(entry["pip"] or [], "pip", path)
        else:
            packages.append(entry)
    variables = data.get("variables") or {}
    if not isinstance(variables, dict) or not all(isinstance(value, str) for value in variables.values()):
        raise SpecError(f"`variables` in {path.name} must map names to values.")
    channels = _texts(data.get("channels") or [], "channels", path)
    return CondaFile(tuple(_texts(packages, "dependencies", path)), tuple(channels), tuple(pip), variables)


def _texts(entries: object, name: str, path: Path) -> list[str]:
    if not isinstance(entries, list) or not all(isinstance(entry, str) for entry in entries):
        raise SpecError(f"`{name}` in {path.name} must be a list with one entry on each line.")
    return [entry for entry in entries if entry]
