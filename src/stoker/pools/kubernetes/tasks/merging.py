"""Brings what a pod has changed into the server's folders. No link that a pod has made is ever followed. It blocks."""

import os
import secrets
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

import msgspec

from stoker.files import is_a_folder, remove_folder
from stoker.pod.task.messages import MANIFEST, Manifest, Report


def merge(parcel: Path, kept: Mapping[str, str]) -> Report:
    """It empties the parcel. Raises OSError."""
    manifest = _manifest_in(parcel)
    for parts in (PurePosixPath(name).parts for name in sorted(manifest["removed"], reverse=True)):
        if len(parts) > 1 and parts[0] in kept and (path := _within(Path(kept[parts[0]]), parts[1:])):
            with suppress(OSError):  # a folder stays if another rank has put something in it
                path.rmdir() if is_a_folder(path) else path.unlink()
    for name, target in kept.items():
        if is_a_folder(parcel / name):
            os.makedirs(target, exist_ok=True)
            _move_into(parcel / name, Path(target))
    return manifest["report"]


def replace_file(folder: Path, name: str, data: bytes) -> None:
    """Raises OSError."""
    *folders, last = PurePosixPath(name).parts
    for part in folders:
        (folder := folder / part).mkdir(exist_ok=True)
        if not is_a_folder(folder):
            return
    unfinished = folder / f".{secrets.token_hex(8)}"
    try:
        unfinished.write_bytes(data)
        unfinished.replace(folder / last)
    finally:
        unfinished.unlink(missing_ok=True)


def _manifest_in(parcel: Path) -> Manifest:
    with suppress(OSError, msgspec.DecodeError):
        if not (parcel / MANIFEST).is_symlink():
            return msgspec.json.decode((parcel / MANIFEST).read_bytes(), type=Manifest)
    return Manifest(report={}, removed=[])


def _within(root: Path, parts: tuple[str, ...]) -> Path | None:
    are_folders = (is_a_folder(root.joinpath(*parts[:depth])) for depth in range(1, len(parts)))
    return root.joinpath(*parts) if ".." not in parts and all(are_folders) else None


def _move_into(source: Path, target: Path) -> None:
    pairs = [(source, target)]
    while pairs:
        source, target = pairs.pop()
        for entry in list(source.iterdir()):
            if is_a_folder(entry) and is_a_folder(target / entry.name):
                pairs.append((entry, target / entry.name))
                continue
            if is_a_folder(entry) or is_a_folder(target / entry.name):
                _remove(target / entry.name)
            entry.replace(target / entry.name)


def _remove(path: Path) -> None:
    if is_a_folder(path):
        remove_folder(path)
    else:
        path.unlink(missing_ok=True)
