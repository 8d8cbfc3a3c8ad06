"""`python`, `requirements`, `conda` and `setup`: what a model's own environment is built from."""

import posixpath
import re

from packaging.requirements import InvalidRequirement, Requirement

from stoker.spec.errors import SpecError, shown
from stoker.spec.reading.values import read_list, read_text
from stoker.spec.serving import check_spaces

_ARCHIVES = (".whl", ".zip", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar")


def read_python(value: object) -> str:
    text = read_text(value).strip()
    if text == "3.1":
        raise SpecError('3.1 is too old. If you mean 3.10, put it in quotes: "3.10".')
    match = re.fullmatch(r"(?:python ?)?(3\.(?:[89]|[1-9][0-9])(?:\.[0-9]{1,2})?)", text, re.IGNORECASE)
    if not match:
        raise SpecError(f"{shown(value)} is not a version of Python that Stoker can use. Write it as in 3.12.")
    return match[1]


def read_requirements(value: object) -> str | tuple[str, ...]:
    if isinstance(value, list):
        return read_list(value, _read_requirement)
    return _read_file(value, "requirements.txt")


def read_conda(value: object) -> str | tuple[str, ...]:
    if isinstance(value, list):
        return read_list(value, _read_conda_package)
    return _read_file(value, "environment.yml")


def read_setup(value: object) -> tuple[str, ...]:
    return tuple(line for line in read_list(value, lambda item: check_spaces(read_text(item).strip())) if line)


def _read_file(value: object, example: str) -> str:
    path = read_text(value).strip()
    if not re.search(r"[./]", path) or re.search(r"[=<>,\n]|://", path) or path.lower().endswith(_ARCHIVES):
        raise SpecError(
            f"{shown(value)} is not a file that lists packages. Name one in the project, such as {example}, "
            "or list the packages in brackets, as in [numpy, pandas]."
        )
    return inside_project(path)


def inside_project(path: str) -> str:
    normal = posixpath.normpath(path.replace("\\", "/"))
    if re.match(r"[/~]|\.\.(/|$)|[A-Za-z]:/", normal):
        raise SpecError(
            f"{shown(path)} is outside the project, and only the project's folder reaches the server. "
            "Move it there, and give its path from stoker.yaml."
        )
    return normal


def _read_line(value: object) -> str:
    line = read_text(value).strip()
    if not line or re.search(r"[\r\n]", line):
        raise SpecError("Give one package in each entry of the list.")
    return line


def _read_requirement(value: object) -> str:
    line = _read_line(value)
    if line.startswith("-") or "://" in line:  # the installer judges options and addresses
        return line
    requirement = re.split(r"\s(?:#|--)", line)[0]
    place = requirement.partition(";")[0].rpartition("@")[2].strip()
    if place.startswith((".", "~")) or re.search(r"[/\\]", place) or place.lower().endswith(_ARCHIVES):
        inside_project(place)
        return line
    try:
        Requirement(requirement)
    except (InvalidRequirement, RecursionError):
        raise SpecError(
            f"{shown(line)} is not a requirement. Write it as in numpy, numpy==2.1 or "
            '"numpy>=2,<3", which needs its quotes between brackets.'
        ) from None
    return line


def _read_conda_package(value: object) -> str:
    line = _read_line(value)
    if not re.match(r"\w", line):
        raise SpecError(f"{shown(line)} is not a conda package. Write it as in ffmpeg or ffmpeg=7.")
    return line
