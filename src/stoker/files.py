"""File operations that the standard library lacks."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any


def names_in(folder: Path) -> list[str]:
    """Empty if it can't be listed, for whatever reason."""
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def is_a_folder(path: Path) -> bool:
    """And not a link to one."""
    return not path.is_symlink() and path.is_dir()


def sync(path: Path) -> None:
    """A file's content, or a folder's names, reach the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_all(path: Path) -> None:
    """With all that is in it."""
    for each in (*(path.rglob("*") if path.is_dir() else ()), path):
        if not each.is_symlink():
            sync(each)


def let_all_read(path: Path) -> None:
    """And run or enter it, if its owner may."""
    mode = stat.S_IMODE(path.stat().st_mode)
    if (wanted := mode | (0o555 if mode & stat.S_IXUSR else 0o444)) != mode:
        path.chmod(wanted)


def copy_folder(source: Path, target: Path, **options: Any) -> None:
    """As shutil.copytree, whose error lists every file that failed. This one's has the first reason."""
    try:
        shutil.copytree(source, target, **options)
    except shutil.Error as error:
        raise OSError(error.args[0][0][2].partition(": ")[0]) from None


def remove_folder(folder: Path) -> None:
    """Also what builds and jobs leave read-only or closed. It follows no link, and never raises."""
    waiting = [str(folder)] if os.path.isdir(folder) and not os.path.islink(folder) else []
    while waiting:
        with suppress(OSError):
            os.chmod(waiting[-1], 0o700)
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            waiting += [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    shutil.rmtree(folder, ignore_errors=True)
