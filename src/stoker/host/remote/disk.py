"""The folders that downloads are written to."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from stoker.files import sync
from stoker.spec.errors import SpecError
from stoker.spec.units import format_size

_KEPT_FREE = 64 << 20  # for the server's database and logs


def require_room(folder: Path, size: int, shown_as: str) -> None:
    free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
    if size + _KEPT_FREE > free:
        raise SpecError(
            f"{shown_as} needs {format_size(size + _KEPT_FREE)} of disk, but only {format_size(free)} is free. "
            "Make room, as with `stoker disk --prune`."
        )


def sizes_under(folder: Path) -> dict[str, int]:
    sizes = {}
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # a download in progress renames its files
                path = Path(parent, name)
                sizes[str(path.relative_to(folder))] = path.stat().st_size
    return sizes


def publish(folder: Path, target: Path) -> None:
    """Gives a finished folder its name. After a crash it is there whole or not at all."""
    for path in [*folder.rglob("*"), folder]:
        if path.is_file():
            path.chmod(path.stat().st_mode & 0o555 | 0o400)
        sync(path)
    try:
        folder.rename(target)
    except OSError:
        if not target.is_dir():  # else another process has fetched the same files
            raise
    sync(target.parent)
