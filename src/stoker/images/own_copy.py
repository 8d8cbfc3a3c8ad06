"""Stoker as it is running, for an image. A package of its name on an index would be a stranger's."""

from collections.abc import Collection
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import stoker
from stoker.extras import IMAGE_BUILDER
from stoker.images.staging import Stage

# What `stoker.runtime` imports. These go into an environment of their own, so they never meet the model's pins.
_SERVER = {
    *("httptools", "msgspec", "uvloop"),
    *("nvidia-ml-py", "packaging", "pathspec", "platformdirs", "psutil", "threadpoolctl", "uv"),
    *("cronsim", "pydantic", "ruamel-yaml", "tzdata"),
}


def server_requirements() -> list[str]:
    declared = map(Requirement, metadata.requires("stoker") or ())
    return sorted(str(need) for need in declared if canonicalize_name(need.name) in _SERVER and not need.marker)


def extras() -> list[str]:
    return sorted(set(metadata.metadata("stoker").get_all("Provides-Extra") or ()) - {"dev"})


def requirements(extras: Collection[str]) -> list[str]:
    """All of Stoker's own, and those of these extras."""
    lines = set()
    for need in map(Requirement, metadata.requires("stoker") or ()):
        marker, need.marker = need.marker, None
        if not marker or any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            lines.add(str(need))
    return sorted(lines)


def add_source(stage: Stage, name: Path, with_requirements: bool = False) -> None:
    """A Stoker that builds environments reads its own requirements, to learn what each kind of model needs."""
    package = Path(stoker.__file__).parent
    for file in package.rglob("*"):
        if file.is_file() and "__pycache__" not in file.relative_to(package).parts:
            stage.copy(file, name / "stoker" / file.relative_to(package))
    version = metadata.version("stoker")
    lines = ["Metadata-Version: 2.1", "Name: stoker", f"Version: {version}"]
    if with_requirements:
        lines += [f"Provides-Extra: {extra}" for extra in extras()]
        lines += [f"Requires-Dist: {line}" for line in metadata.requires("stoker") or ()]
    stage.write(name / f"stoker-{version}.dist-info/METADATA", "".join(f"{line}\n" for line in lines))
    stage.write(name / f"stoker-{version}.dist-info/INSTALLER", IMAGE_BUILDER)
