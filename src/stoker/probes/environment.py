"""The builds that are installed in a Python environment, from its files: nothing in it is imported."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from stoker.core.compat.code import read_architectures
from stoker.core.compat.frameworks import cuda_of_label, torch_builds
from stoker.core.compat.installing import Package
from stoker.core.compat.model import Build
from stoker.core.compat.packages import combined
from stoker.core.torch_builds import said_by_torch
from stoker.facts.data import numbers, pair
from stoker.spec.errors import SpecError

_PATIENCE = 10
_ASK_PATHS = "import json, sys; print(json.dumps(sys.path[1:]))"
_SITES = ("lib/python*/site-packages", "lib64/python*/site-packages", "Lib/site-packages")


def builds_in(place: Path | str) -> tuple[Build, ...]:
    """`place` is a virtual or conda environment's folder, its site-packages, or its python."""
    prefix, sites = _find(Path(place))
    packages: dict[str, Package] = {}
    for entry in (entry for site in reversed(sites) for entry in site.glob("*-*.dist-info")):
        name, _, version = entry.stem.partition("-")
        with suppress(InvalidSpecifier):
            packages[canonicalize_name(name)] = Package(SpecifierSet(f"=={version}"))
    frameworks = [*_torch(sites), *_tensorflow(sites)]
    return tuple(combined(frameworks, packages) or _conda_toolkit(prefix))


def _find(place: Path) -> tuple[Path, list[Path]]:
    if not os.path.exists(place) and (found := shutil.which(str(place))):
        place = Path(found)
    if os.path.isfile(place):
        prefix = place.absolute().parent.parent  # not resolved: a virtual environment's python is a link out of it
        sites = _ask(place) or _sites_under(prefix)
    elif place.name in ("site-packages", "dist-packages") and os.path.isdir(place):
        prefix, sites = place, [place]
    else:
        prefix, sites = place, _sites_under(place) if os.path.isdir(place) else []
    if not sites:
        problem = "is not a Python environment" if os.path.exists(place) else "does not exist"
        raise SpecError(f"{place} {problem}. Name a virtual or conda environment's folder, or its python.")
    return prefix, sites


def _ask(python: Path) -> list[Path]:
    """Only the interpreter knows where a system's Python looks."""
    if re.match(r"python|pypy", python.name):
        with suppress(OSError, subprocess.SubprocessError, ValueError, TypeError, IndexError):
            command = [str(python.absolute()), "-c", _ASK_PATHS]
            # Elsewhere than in the user's folder, whose own json.py it would import.
            done = subprocess.run(command, capture_output=True, timeout=_PATIENCE, check=True, input=b"", cwd="/")
            return [Path(each) for each in json.loads(done.stdout.splitlines()[-1]) if Path(each).is_dir()]
    return []


def _sites_under(prefix: Path) -> list[Path]:
    settings = _text([prefix], "pyvenv.cfg")
    home = re.search(r"(?m)^home *= *(.+)$", settings)
    prefixes = [prefix]
    if home and re.search(r"(?mi)^include-system-site-packages *= *true", settings):
        prefixes.append(Path(home[1].strip()).parent)
    return [site for each in prefixes for pattern in _SITES for site in sorted(each.glob(pattern))]


def _torch(sites: list[Path]) -> Iterator[Build]:
    said = said_by_torch(_text(sites, "torch/version.py"))
    try:
        version = Version(said.get("__version__", ""))
    except InvalidVersion:
        return
    cuda = numbers(said.get("cuda", ""))[:2]
    if cuda and cuda == cuda_of_label(version.local or ""):  # only PyTorch's own builds have known cubins
        yield from torch_builds(version)
    else:
        yield Build(f"torch {version}", "torch", cuda, pair(str(version)), is_cpu=said.get("cuda") == "None")


def _tensorflow(sites: list[Path]) -> Iterator[Build]:
    if not (info := _text(sites, "tensorflow/python/platform/build_info.py")):
        return
    names = (entry.stem for site in sites for entry in site.glob("tensorflow*.dist-info"))
    version = next((found[1] for name in names if (found := re.fullmatch(r"tensorflow(?:_[cg]pu)?-(.+)", name))), "")
    cuda = re.search(r"'cuda_version'[,:] *'([0-9.]+)", info)
    listed = re.search(r"'cuda_compute_capabilities'[,:] *\[(.*?)\]", info)
    code = read_architectures(listed[1]) if listed else None
    if code:  # to TensorFlow, compute_90 is a cubin as well as PTX
        code = tuple(sorted({*code, *(replace(each, is_ptx=False) for each in code)}))
    yield Build(
        *(f"TensorFlow {version}".strip(), "tensorflow", numbers(cuda[1])[:2] if cuda else (), pair(version)),
        is_cpu=bool(re.search(r"'is_cuda_build'[,:] *False", info)),
        code=code,
    )


def _conda_toolkit(prefix: Path) -> list[Build]:
    for name in ("cuda-version", "cudatoolkit", "cuda-cudart"):
        for record in prefix.glob(f"conda-meta/{name}-[0-9]*.json"):
            return [Build(f"The environment's {name}", "cuda", numbers(record.name.removeprefix(f"{name}-"))[:2])]
    return []


def _text(folders: list[Path], name: str) -> str:
    for folder in folders:
        with suppress(OSError):
            return (folder / name).read_text(errors="replace")
    return ""
