"""What a folder holds, in enough detail to tell later what has changed. All of this blocks."""

import fcntl
import os
import signal
import stat
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import msgspec

from stoker.files import is_a_folder
from stoker.snapshots.listing import files_under

_LONG_UNTOUCHED, _SETTLED = 600, 5  # seconds


class Entry(msgspec.Struct, frozen=True, array_like=True):
    name: bytes  # below the folder. A file's name need not be text
    kind: Literal["folder", "file", "link"]
    size: int = 0
    modified: int = 0  # in nanoseconds
    mode: int = 0
    inode: int = 0
    target: bytes = b""

    def path_in(self, root: Path) -> Path:
        return root / os.fsdecode(self.name)


def file_entry(name: bytes, found: os.stat_result) -> Entry:
    return Entry(name, "file", found.st_size, found.st_mtime_ns, found.st_mode & 0o777, found.st_ino)


def entries_of(root: Path) -> list[Entry]:
    """No link is followed. A folder that can't be read raises OSError, as it would otherwise pass for emptied."""
    entries, folders, top = [], [b""] * is_a_folder(root), os.fsencode(root)
    while folders:
        prefix = folders.pop()
        for name in _names_in(os.path.join(top, prefix)):
            if entry := _entry_at(top, prefix + name):
                entries.append(entry)
                folders += [entry.name + b"/"] * (entry.kind == "folder")
    return entries


def entry_of(root: Path, name: str) -> list[Entry]:
    """That file alone, if it is one."""
    entry = _entry_at(os.fsencode(root), os.fsencode(os.path.normpath(name)))
    return [entry] if entry and entry.kind == "file" else []


def entries_as_read(root: Path, left_out: Path) -> list[Entry]:
    """With what its links lead to in their place. Raises SpecError or OSError."""
    entries: list[Entry] = []

    def note(name: str, path: Path, is_folder: bool) -> bool:
        own = os.fsencode(name)
        entries.append(Entry(own, "folder") if is_folder else file_entry(own, path.stat()))
        return True

    for _ in files_under(root, [left_out], lambda found: note(found.name, found.path, found.is_folder)):
        pass
    return entries


def being_written(root: Path, entries: Iterable[Entry]) -> list[bytes]:
    now = time.time()
    ages = ((entry, now - entry.modified / 1e9) for entry in entries if entry.kind == "file")
    return [entry.name for entry, age in ages if age < _LONG_UNTOUCHED and _has_a_writer(entry.path_in(root), age)]


def _has_a_writer(path: Path, age: float) -> bool:
    """Linux refuses a read lease on a file that is open for writing. Where none can be had, its age has to tell."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # a writer that comes now must not kill this process
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        finally:
            os.close(descriptor)
    except BlockingIOError:
        return True
    except (OSError, AttributeError):
        return age < _SETTLED
    return False


def _names_in(folder: bytes) -> list[bytes]:
    try:
        if not os.access(folder, os.R_OK | os.X_OK):  # a task may have taken its own user's rights away
            os.chmod(folder, stat.S_IMODE(os.lstat(folder).st_mode) | 0o700)
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def _entry_at(top: bytes, name: bytes) -> Entry | None:
    path = os.path.join(top, name)
    try:
        found = os.lstat(path)
        if stat.S_ISLNK(found.st_mode):
            return Entry(name, "link", target=_portable(os.readlink(path), path, top))
        if stat.S_ISREG(found.st_mode) and not found.st_mode & stat.S_IRUSR:
            os.chmod(path, stat.S_IMODE(found.st_mode) | stat.S_IRUSR)
            found = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISDIR(found.st_mode):
        return Entry(name, "folder")
    return file_entry(name, found) if stat.S_ISREG(found.st_mode) else None


def _portable(target: bytes, link: bytes, top: bytes) -> bytes:
    """A link such as `latest` that names a whole path in its own folder has to work wherever that folder is."""
    is_inside = os.path.isabs(target) and (os.path.normpath(target) + b"/").startswith(top + b"/")
    return os.path.relpath(target, os.path.dirname(link)) if is_inside else target
