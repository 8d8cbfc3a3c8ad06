"""The code snapshot: which workloads need the project's folder, and which of its files go in."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from stoker.snapshots.ignore import Ignores
from stoker.snapshots.listing import Entry, files_under, is_clutter
from stoker.snapshots.tree import MOST_FILES
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import SpecError, did_you_mean
from stoker.spec.kinds import DefinedSpec
from stoker.spec.model import CodeModel, PathModel
from stoker.spec.notebook import NotebookSpec
from stoker.spec.task import TaskSpec
from stoker.spec.units import format_size

_MOST_BYTES = 256 << 20
_MOST_FILES = 20_000
_LARGEST_SHOWN = 5
_MOST_COMPARED = 1000
_PATH_OPTION = re.compile(r"(?:-[rcef]|--(?:requirement|constraint|editable|find-links))[\s=]*|[\w.\[\], -]+@\s*")
_LOOKS_LIKE_A_PATH = re.compile(r"\..*|.*/.*|.*\.(?:whl|zip|tgz|tar(?:\.\w+)?)")


class Need(NamedTuple):
    """A file or folder that must be in the snapshot."""

    setting: tuple[str | int, ...]
    path: str


def needs_code(spec: EndpointSpec) -> bool:
    is_pickle = isinstance(spec.model, PathModel) and spec.model.path.lower().endswith(".joblib")
    is_a_command = spec.is_server and not (spec.is_in_containers or spec.serving_endpoint)
    is_own_code = isinstance(spec.model, CodeModel) or is_a_command
    return is_own_code or is_pickle or _is_made_from_code(spec)


def needs_snapshot(spec: DefinedSpec, is_in_place: bool) -> bool:
    """In place, the server has the project's own folder. An image is built from a snapshot even so."""
    if is_in_place:
        return any(task.build for task in spec.tasks().values())
    return not isinstance(spec, NotebookSpec) or _is_made_from_code(spec.as_command()) or any(data_of(spec))


def data_of(task: TaskSpec) -> Iterator[Need]:
    """That which is in the project. In place it need not be there yet, since another job may make it."""
    for data in task.data:
        if isinstance(data.source, PathModel) and not os.path.isabs(data.source.path):
            yield Need(("data", data.path), data.source.path)


def needs(spec: EndpointSpec, folder: Path) -> Iterator[Need]:
    if isinstance(spec.model, CodeModel) and spec.model.is_file:
        yield Need(("model",), spec.model.module)
    elif isinstance(spec.model, CodeModel):
        stem = spec.model.module.replace(".", "/")  # if it isn't here, it may be in an installed package
        files = (f"{stem}/__init__.py", f"{stem}.py")
        yield from (Need(("model",), file) for file in files if os.path.isfile(folder / file))
    yield from _of_containers(spec)
    for setting, value in (("requirements", spec.requirements), ("conda", spec.conda)):
        if isinstance(value, str):
            yield Need((setting,), value)
    for index, line in enumerate(spec.requirements if isinstance(spec.requirements, tuple) else ()):
        path = _local_path(line)
        if path and not os.path.isabs(path) and "$" not in path:  # an absolute path is the server's
            yield Need(("requirements", index), path)


def list_code(folder: Path, left_out: Collection[Path]) -> list[Entry]:
    """`folder` is a real path. Stops at MOST_FILES, far past the limit."""
    ignores = Ignores(folder)
    files = files_under(folder, left_out, lambda entry: not is_clutter(entry) and ignores.keeps(entry))
    return list(islice(files, MOST_FILES))


def check_limits(entries: list[Entry], folder: Path) -> None:
    size = sum(entry.size for entry in entries)
    if size > _MOST_BYTES:
        largest = ", ".join(f"{name} ({format_size(total)})" for name, total in _largest(entries, by_size=True))
        amount, limit = format_size(size), format_size(_MOST_BYTES)
        excess = f"{'just over ' * (amount == limit)}{amount}, and the limit is {limit}"
    elif len(entries) > _MOST_FILES:
        largest = ", ".join(f"{name} ({total:,})" for name, total in _largest(entries, by_size=False))
        excess = f"{'at least ' * (len(entries) == MOST_FILES)}{len(entries):,} files, and the limit is {_MOST_FILES:,}"
    else:
        return
    raise SpecError(
        f"The code in {folder} comes to {excess}. The largest: {largest}. "
        "List what is not needed in .stokerignore, and give a model its weights with `files`, or a job its `data`."
    )


def check_need(path: str, folder: Path, listed: Collection[str]) -> None:
    name = os.path.normpath(os.path.expanduser(path))
    if os.path.isabs(name) or name.split("/")[0] == "..":
        real = Path(os.path.realpath(folder / name))
        if real.is_relative_to(folder):
            raise SpecError(f"Give {path} from the project's folder: write {real.relative_to(folder)}.")
        raise SpecError(f"{path} is outside the project's folder, {folder}. Move it in, or put a link to it there.")
    if name in listed or name == "." or any(file.startswith(f"{name}/") for file in listed):
        return
    if not os.path.exists(folder / name):
        alike = [file for file in listed if os.path.splitext(file)[1] == os.path.splitext(name)[1]]
        moved = sorted(file for file in alike if os.path.basename(file) == os.path.basename(name))
        hint = f" Did you mean `{moved[0]}`?" if moved else did_you_mean(name, alike)
        raise SpecError(f"{path} does not exist in {folder}.{hint or ' Give its path from that folder.'}")
    raise SpecError(
        f"{path} is ignored, so the server would not get it. If .gitignore or .stokerignore leaves it out, add the "
        f"line `!{name}` to .stokerignore. If it is in a virtual environment or a cache, move it out."
    )


def check_need_in_place(path: str, folder: Path) -> None:
    """Lists one folder at most, since the project's may hold any amount of data."""
    name = os.path.normpath(os.path.expanduser(path))
    if os.path.exists(folder / name):
        check_need(path, folder, [name])
        return
    beside: list[str] = []
    with suppress(OSError), os.scandir((folder / name).parent) as entries:
        beside = [os.path.join(os.path.dirname(name), entry.name) for entry in islice(entries, _MOST_COMPARED)]
    check_need(path, folder, [each for each in beside if each != name])


def _is_made_from_code(spec: EndpointSpec) -> bool:
    """Whether its environment, its image or its mounts are."""
    has_file = isinstance(spec.requirements, str) or isinstance(spec.conda, str)
    names_paths = isinstance(spec.requirements, tuple) and any(map(_local_path, spec.requirements))
    return bool(spec.setup) or has_file or names_paths or any(_of_containers(spec))


def _of_containers(spec: EndpointSpec) -> Iterator[Need]:
    members = [(("containers", name), container) for name, container in spec.containers.items()]
    for place, container in [((), spec), *members]:
        if build := container.build:
            yield Need((*place, "build"), os.path.join(build.context, build.dockerfile))
        for index, volume in enumerate(container.volumes):
            if volume.kind == "project":
                yield Need((*place, "volumes", index), volume.source)


def _local_path(line: str) -> str | None:
    """The path in a requirement such as `./pkg[extra]`, `-e .`, `-r more.txt` or `name @ file:wheels/name.whl`."""
    line = re.split(r"\s#|;|\s--hash", line)[0].strip()
    option = _PATH_OPTION.match(line)
    target = re.sub(r"\[[^]]*\]$", "", line[option.end() :] if option else line).strip("\"'")
    if target.startswith("file:"):
        return re.sub(r"^file:(//)?|#.*", "", target)
    if "://" in target or target.startswith(("-", "#")):
        return None
    return target if option or _LOOKS_LIKE_A_PATH.fullmatch(target) else None


def _largest(entries: list[Entry], by_size: bool) -> list[tuple[str, int]]:
    """By the folder's own entries, leaving out those too small to matter."""
    totals: Counter[str] = Counter()
    for entry in entries:
        totals["".join(entry.name.partition("/")[:2])] += entry.size if by_size else 1
    ranked = totals.most_common(_LARGEST_SHOWN)
    return [(name, total) for name, total in ranked if total * 100 >= ranked[0][1]]
