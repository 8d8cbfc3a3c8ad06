"""Finds and hashes the local files that workloads need: the project's code, and weights."""

import os
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from stoker.snapshots import code
from stoker.snapshots.tree import Progress, Tree, read_tree
from stoker.snapshots.weights import Selection, select
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import Mistake, Mistakes, SpecError
from stoker.spec.model import PathModel
from stoker.spec.pins import Pin, Pins
from stoker.spec.task import TaskSpec

_T = TypeVar("_T")
_Place = tuple[str, str]  # an endpoint's name, and a field of its Pins
_Path = tuple[str | int, ...]  # in the file


def gather(
    endpoints: Mapping[str, EndpointSpec],
    folder: Path,
    left_out: Collection[Path],
    progress: Progress,
    neighbours: Iterable[EndpointSpec] = (),
) -> tuple[dict[str, Pins], dict[str, Tree]]:
    """Pins by endpoint, and trees by key. All that can be checked is checked before anything is hashed.

    The weights of `neighbours`, the project's other endpoints, are kept out of the code as well.
    """
    folder, work = folder.resolve(), _Work()
    selections = _select_all(endpoints, folder, left_out, neighbours, work)
    work.raise_mistakes()

    pins: dict[str, dict[str, Pin]] = {name: {} for name in endpoints}
    trees: dict[str, Tree] = {}
    for (name, field), selection in selections.items():
        files = (selection.root, selection.files)
        path = ("endpoints", name) if field == "code" else ("endpoints", name, field)
        if tree := work.once(files, path, partial(read_tree, *files, progress)):
            pins[name][field] = _pin(tree, selection)
            trees[tree.key] = tree
    work.raise_mistakes()
    return {name: Pins(**fields) for name, fields in pins.items()}, trees


def gather_code_at(
    tasks: Iterable[tuple[_Path, TaskSpec]], folder: Path, left_out: Collection[Path], progress: Progress
) -> tuple[Pins, Tree]:
    """The snapshot that tasks are to run in. Each comes with its path in the file, which its mistakes are given."""
    work, folder = _Work(), folder.resolve()
    users = [(path, [*code.needs(task.as_command(), folder), *code.data_of(task)]) for path, task in tasks]
    selection = _select_code(users, folder, left_out, (), work)
    if selection and not work.mistakes:
        reading = partial(read_tree, selection.root, selection.files, progress)
        if tree := work.once("read", users[0][0], reading):
            return Pins(_pin(tree, selection)), tree
    raise Mistakes(work.mistakes)


def lacking_in_place(tasks: Iterable[tuple[_Path, TaskSpec]], folder: Path) -> list[Mistake]:
    """The files that tasks name and the folder lacks. Nothing is listed or hashed."""
    work, folder = _Work(), folder.resolve()
    for path, task in tasks:
        for need in code.needs(task.as_command(), folder):
            work.once(need.path, (*path, *need.setting), partial(code.check_need_in_place, need.path, folder))
    return work.mistakes


def measure(
    endpoints: Mapping[str, EndpointSpec], folder: Path, left_out: Collection[Path]
) -> tuple[dict[str, Pins], list[Mistake]]:
    """The checks of `gather`, with nothing hashed. The pins are of the weights alone, and have no key."""
    work, pins = _Work(), dict.fromkeys(endpoints, Pins())
    for (name, field), selection in _select_all(endpoints, folder.resolve(), left_out, (), work).items():
        if field != "code":
            with suppress(OSError):
                size = sum((selection.root / file).stat().st_size for file in selection.files)
                pins[name] = replace(pins[name], **{field: Pin("tree", "", size, selection.entry)})
    return pins, work.mistakes


def weights(
    reference: PathModel,
    spec: EndpointSpec,
    folder: Path,
    is_model: bool,
    progress: Progress,
    left_out: Collection[Path] = (),
) -> tuple[Pin, Tree]:
    """One local `model` or `files`."""
    selection = select(reference.path, folder, is_model, spec.trust_remote_code, left_out)
    tree = read_tree(selection.root, selection.files, progress)
    return _pin(tree, selection), tree


class _Work:
    """Does each job once however many endpoints ask for it, and tells each of them if it failed."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}
        self.mistakes: list[Mistake] = []

    def once(self, key: Hashable, path: _Path, job: Callable[[], _T]) -> _T | None:
        if key not in self._results:
            try:
                self._results[key] = job()
            except SpecError as error:
                self._results[key] = error
        result: _T | SpecError = self._results[key]
        if isinstance(result, SpecError):
            self.mistakes.append(Mistake(path, str(result)))
            return None
        return result

    def raise_mistakes(self) -> None:
        if self.mistakes:
            raise Mistakes(self.mistakes)


def _select_all(
    endpoints: Mapping[str, EndpointSpec],
    folder: Path,
    left_out: Collection[Path],
    neighbours: Iterable[EndpointSpec],
    work: _Work,
) -> dict[_Place, Selection]:
    selections: dict[_Place, Selection] = {}
    for name, spec in endpoints.items():
        for setting, reference in (("model", spec.model), ("files", spec.files)):
            if isinstance(reference, PathModel):
                arguments = (reference.path, folder, setting == "model", spec.trust_remote_code)
                if selection := work.once(
                    arguments, ("endpoints", name, setting), partial(select, *arguments, left_out)
                ):
                    selections[name, setting] = selection
    if users := {name: spec for name, spec in endpoints.items() if code.needs_code(spec)}:
        placed = [(("endpoints", name), code.needs(spec, folder)) for name, spec in users.items()]
        local_weights = {*selections.values(), *_weights_of(neighbours, folder, left_out)}
        selection = _select_code(placed, folder, left_out, local_weights, work)
        selections |= {(name, "code"): selection for name in users if selection}
    return selections


def _weights_of(specs: Iterable[EndpointSpec], folder: Path, left_out: Collection[Path]) -> Iterator[Selection]:
    for spec in specs:
        for is_model, reference in ((True, spec.model), (False, spec.files)):
            if isinstance(reference, PathModel):
                with suppress(SpecError):  # another endpoint's mistake
                    yield select(reference.path, folder, is_model, spec.trust_remote_code, left_out)


def _select_code(
    users: Sequence[tuple[_Path, Iterable[code.Need]]],
    folder: Path,
    left_out: Collection[Path],
    local_weights: Iterable[Selection],
    work: _Work,
) -> Selection | None:
    needs = [(path, need) for path, its in users for need in its]
    needed = {Path(os.path.realpath(folder / path)) for path in {need.path for _, need in needs}}
    holding_code = {holder for path in needed for holder in (path, *path.parents)}
    only_weights = [path for each in local_weights for path in each.paths() if path.resolve() not in holding_code]

    first = users[0][0]  # what is wrong with the folder as a whole is said once
    entries = work.once("list", first, partial(code.list_code, folder, [*left_out, *only_weights]))
    if entries is None:
        return None
    work.once("limits", first, partial(code.check_limits, entries, folder))
    listed = {entry.name for entry in entries}
    for path, need in needs:
        work.once(("need", need.path), (*path, *need.setting), partial(code.check_need, need.path, folder, listed))
    return Selection(folder, frozenset(map(Path, listed)))


def _pin(tree: Tree, selection: Selection) -> Pin:
    return Pin("tree", tree.key, tree.size, selection.entry)
