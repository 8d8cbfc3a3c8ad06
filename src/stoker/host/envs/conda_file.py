"""Reads an environment.yml."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from stoker.host.envs.files import read_text
from stoker.spec.errors import SpecError


@dataclass(frozen=True)
class CondaFile:
    packages: tuple[str, ...]
    channels: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)


def read_yaml(path: Path) -> Any:
    """Every scalar is text, so that 3.10 stays what it is."""
    try:
        return YAML(typ="base").load(read_text(path))
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise SpecError(f"{path.name} is not valid YAML{f': see line {mark.line + 1}' if mark else ''}.") from None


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
