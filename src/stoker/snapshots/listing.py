"""Walks a folder as a program that reads it would, following links."""

import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from stoker.snapshots.tree import unreadable

_CLUTTER = {
    *(".git", ".hg", ".svn", "__pycache__", ".DS_Store"),
    *(".cache", ".hypothesis", ".import_linter_cache", ".ipynb_checkpoints", ".mypy_cache", ".nox", ".pixi"),
    *(".pytest_cache", ".ruff_cache", ".tox"),
    *(".env", ".envrc", "stoker.yaml", "stoker.yml", ".stoker.schema.json"),
}


class Entry(NamedTuple):
    name: str  # relative to the root
    path: Path
    is_folder: bool
    size: int


def files_under(root: Path, left_out: Collection[Path], wanted: Callable[[Entry], bool]) -> Iterator[Entry]:
    """Asks `wanted` about each folder before anything in it. Skips sockets, broken links and links that lead back."""
    unwanted = {os.path.realpath(path) for path in left_out}
    folders: list[tuple[str, tuple[str, ...]]] = [("", (os.path.realpath(root),))]
    while folders:
        prefix, real_folders = folders.pop()
        for found in _entries(root / prefix):
            path = Path(found.path)
            is_folder = os.path.isdir(path)
            if not is_folder and not os.path.isfile(path):
                continue
            real = os.path.realpath(path) if found.is_symlink() else os.path.join(real_folders[-1], found.name)
            if real in unwanted or (is_folder and any(Path(above).is_relative_to(real) for above in real_folders)):
                continue
            entry = Entry(prefix + found.name, path, is_folder, _size(found))
            if not wanted(entry):
                continue
            if is_folder:
                folders.append((f"{entry.name}/", (*real_folders, real)))
            else:
                yield entry


def is_clutter(entry: Entry) -> bool:
    """History, caches, virtual environments, secrets, and Stoker's own files."""
    name = entry.path.name
    if name in _CLUTTER or name.startswith(".env."):
        return True
    return entry.is_folder and any(os.path.exists(entry.path / mark) for mark in ("pyvenv.cfg", "conda-meta"))


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError as error:
        raise unreadable(folder, error) from None


def _size(found: os.DirEntry[str]) -> int:
    try:
        return found.stat().st_size
    except OSError as error:
        raise unreadable(Path(found.path), error) from None
