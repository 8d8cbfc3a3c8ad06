"""Reads what an MLflow model's folder says about itself."""

import re
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from stoker.extras import how_to_install
from stoker.spec.errors import SpecError

_REQUIREMENTS = "requirements.txt"
_MLFLOW = ("mlflow-skinny", "mlflow")
_WHERE_FROM = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links", "--trusted-host")


def read_flavour(folder: Path, shown_as: str) -> dict[str, Any]:
    """The settings of the flavour python_function, through which Stoker serves every MLflow model."""
    try:
        flavours = dict(YAML(typ="base").load((folder / "MLmodel").read_text("utf-8-sig"))["flavors"])
    except (OSError, YAMLError, ValueError, TypeError, KeyError, RecursionError):
        raise SpecError(f"{shown_as} has no MLmodel file that can be read. Give a folder that MLflow saved.") from None
    flavour = flavours.get("python_function")
    if not isinstance(flavour, dict):
        raise SpecError(
            f"{shown_as} has no python_function flavour, only: {', '.join(map(str, flavours)) or 'none'}. Save it with "
            "one, or give it as `files` and load it with code of your own."
        )
    return flavour


def saved_with_python(folder: Path) -> str | None:
    """As 3.12."""
    version = re.match(r"\d+\.\d+", str(read_flavour(folder, "The model").get("python_version")))
    return version[0] if version else None


def own_needs(folder: Path) -> tuple[str | None, str] | None:
    """None if Stoker's own Python can load the model. Else the Python version and the requirements file to use."""
    python = saved_with_python(folder)
    has_mlflow = all(map(_is_met, ["mlflow", "pandas"]))
    if not (folder / _REQUIREMENTS).is_file():
        if has_mlflow:
            return None
        raise SpecError(f"This model needs mlflow. {how_to_install('mlflow')}")
    # Pickled functions hold bytecode, which can crash another version of Python.
    is_same_python = python in (None, f"{sys.version_info.major}.{sys.version_info.minor}")
    lines = (folder / _REQUIREMENTS).read_text("utf-8-sig", errors="replace").splitlines()
    return None if has_mlflow and is_same_python and all(map(_is_met, lines)) else (python, _REQUIREMENTS)


def _is_met(line: str) -> bool:
    line = re.sub(r"(^|\s)#.*", "", line).strip()
    if not line or line.startswith(_WHERE_FROM):
        return True
    try:
        requirement = Requirement(line)
    except InvalidRequirement:  # a wheel in the folder, or another file of requirements
        return False
    if requirement.marker and not requirement.marker.evaluate():
        return True
    name = canonicalize_name(requirement.name)
    installed = _installed(_MLFLOW if name in _MLFLOW else (name,))
    if installed is None or requirement.url:
        return False
    return all(
        wanted.contains(installed, prereleases=True)
        or (wanted.operator == "==" and _is_near(name, installed, wanted.version))
        for wanted in requirement.specifier
    )


def _is_near(name: str, installed: Version, saved_with: str) -> bool:
    """Pickles survive a patch release. MLflow itself reads all that earlier releases of its major version wrote."""
    try:
        saved = Version(saved_with)
    except InvalidVersion:
        return False
    return installed.major == saved.major and (
        installed.minor >= saved.minor if name in _MLFLOW else installed.minor == saved.minor
    )


def _installed(names: tuple[str, ...]) -> Version | None:
    for name in names:
        try:
            return Version(metadata.version(name))
        except (metadata.PackageNotFoundError, InvalidVersion):
            continue
    return None
