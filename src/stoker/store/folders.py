"""Stored folders. One whose name starts with a dot is unfinished, or on its way out."""

import os
import uuid
from contextlib import suppress
from pathlib import Path

from stoker.files import remove_folder
from stoker.home import Storage


def entries(root: Path) -> list[Path]:
    return sorted(folder for folder in root.glob("[!.]*") if folder.is_dir())


def size(folder: Path) -> int:
    """A file with several names, as installers make them, is divided among them."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                found = os.lstat(os.path.join(parent, name))
                total += found.st_size // found.st_nlink
    return total


def hide(folder: Path) -> Path:
    """At once, so that half of a folder is never taken for the whole."""
    return folder.rename(folder.with_name(f".{uuid.uuid4().hex}"))


def clear_unfinished(storage: Storage) -> None:
    """What a server that was killed left behind."""
    for root in (storage.trees, storage.downloads, storage.envs, storage.packages.parent):
        for path in root.glob(".*"):
            remove_folder(path) if path.is_dir() else path.unlink()
    remove_folder(storage.work)
