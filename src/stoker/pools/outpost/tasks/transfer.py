"""Carries files either way between the server and the outpost, a few megabytes to a call. All of this blocks.

The receiver asks for each slice, so after a broken connection it goes on where it was, even within a file.
"""

import itertools
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from stoker.files import is_a_folder, remove_folder, sync
from stoker.host.remote.disk import require_room
from stoker.pools.outpost.tasks.listing import Entry, file_entry

_BATCH_BYTES, _BATCH_FILES = 4 << 20, 500


class Slice(msgspec.Struct, frozen=True, array_like=True):
    entry: Entry
    start: int
    length: int


def read_slices(root: Path, slices: Iterable[Slice], may_have_grown: bool = False) -> list[bytes | None]:
    """None for a file that is no longer what its entry says. Raises OSError."""
    return [_read(root, each, may_have_grown) for each in slices]


def _read(root: Path, wanted: Slice, may_have_grown: bool) -> bytes | None:
    entry = wanted.entry
    try:
        descriptor = os.open(entry.path_in(root), os.O_RDONLY | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError):
        return None
    try:
        if os.fstat(descriptor).st_ino != entry.inode:  # so a link that has taken its place leads nowhere
            return None
        data = os.pread(descriptor, wanted.length, wanted.start)
        is_same = may_have_grown or file_entry(entry.name, os.fstat(descriptor)) == entry
        return data if is_same and len(data) == wanted.length else None
    finally:
        os.close(descriptor)


@dataclass
class _Staged:
    entry: Entry
    path: Path
    have: int | None = None


class Receiver:
    """Files wait under numbers in `staging`, on the folder's own disk, until `put_in_place`. It raises OSError."""

    def __init__(self, folder: Path, staging: Path, is_durable: bool = True) -> None:
        self.spoilt: set[bytes] = set()  # they changed while they were read
        self.total = self.done = 0
        self._folder, self._staging, self._is_durable = folder, staging, is_durable
        self._entries: Sequence[Entry] = ()
        self._staged: dict[bytes, _Staged] = {}
        self._lacking: dict[bytes, _Staged] = {}
        self._numbers = itertools.count()

    def expect(self, entries: Sequence[Entry], shown_as: str) -> None:
        """What has come already is kept if it is still wanted. Raises SpecError if the disk has no room."""
        for entry in entries:
            _parts_of(entry.name)
        if not self._staged:
            remove_folder(self._staging)  # an earlier process's
        files = {entry.name: entry for entry in entries if entry.kind == "file"}
        for name in [name for name, staged in self._staged.items() if staged.entry != files.get(name)]:
            self._staged.pop(name).path.unlink(missing_ok=True)
        for name in (name for name in files if name not in self._staged):
            self._staged[name] = _Staged(files[name], self._staging / str(next(self._numbers)))
        self._entries, self.spoilt = entries, set()
        self._lacking = {name: each for name, each in self._staged.items() if each.have != each.entry.size}
        self.total = sum(entry.size for entry in files.values())
        self.done = sum(each.have or 0 for each in self._staged.values())
        if self.total > self.done:
            require_room(self._staging, self.total - self.done, shown_as)

    def wanted(self) -> list[Slice]:
        """None once all has come."""
        slices, left = [], _BATCH_BYTES
        for staged in itertools.islice(self._lacking.values(), _BATCH_FILES):
            have = staged.have or 0
            slices.append(Slice(staged.entry, have, min(left, staged.entry.size - have)))
            if not (left := left - slices[-1].length):
                break
        return slices

    def take(self, slices: Sequence[Slice], contents: Sequence[bytes | None]) -> None:
        self._staging.mkdir(mode=0o700, exist_ok=True)
        for piece, data in zip(slices, contents, strict=True):
            staged = self._lacking.get(name := piece.entry.name)
            if not staged or (staged.entry, staged.have or 0) != (piece.entry, piece.start):
                continue  # it has come twice
            if data is None or len(data) != piece.length:
                self.spoilt.add(self._lacking.pop(name).entry.name)
                continue
            self._write(staged, data)
            if staged.have == staged.entry.size:
                del self._lacking[name]

    def put_in_place(self, removed: Iterable[bytes] = ()) -> list[Entry]:
        """Returns those that it has placed. Each file is replaced at once, and only by a whole one."""
        placed = [entry for entry in self._entries if entry.name not in self.spoilt]
        self._folder.mkdir(exist_ok=True)
        self._staging.mkdir(mode=0o700, exist_ok=True)
        changed = {self._place(entry) for entry in sorted(placed, key=lambda entry: entry.name)}
        for name in sorted(removed, reverse=True):
            _remove_from(self._folder, _parts_of(name))
        for folder in filter(is_a_folder, changed) if self._is_durable else ():
            sync(folder)
        self.discard()
        return placed

    def discard(self) -> None:
        self._staged, self._lacking, self._entries = {}, {}, ()
        remove_folder(self._staging)

    def _write(self, staged: _Staged, data: bytes) -> None:
        entry, have = staged.entry, staged.have or 0
        with open(os.open(staged.path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.seek(have)
            file.write(data)
            file.flush()
            if have + len(data) == entry.size:
                os.fchmod(file.fileno(), entry.mode & 0o777 | 0o400)
                os.utime(file.fileno(), ns=(entry.modified, entry.modified))
                if self._is_durable:
                    os.fsync(file.fileno())
        staged.have, self.done = have + len(data), self.done + len(data)

    def _place(self, entry: Entry) -> Path:
        *above, last = _parts_of(entry.name)
        parent = self._folder
        for part in above:
            _make_folder(parent := parent / part)
        if entry.kind == "folder":
            _make_folder(parent / last)
            return parent
        if entry.kind == "link":
            os.symlink(entry.target, source := self._staging / str(next(self._numbers)))
        else:
            source = self._staged.pop(entry.name).path
        if is_a_folder(parent / last):
            remove_folder(parent / last)
        source.replace(parent / last)
        return parent


def _parts_of(name: bytes) -> list[str]:
    parts = os.fsdecode(name).split("/")
    if b"\0" in name or {"", ".", ".."} & set(parts):
        raise OSError(f"{os.fsdecode(name)!r} is not the name of a file inside the folder")
    return parts


def _make_folder(path: Path) -> None:
    """In place of a link, too, so that nothing is written through one."""
    if not is_a_folder(path):
        path.unlink(missing_ok=True)
        path.mkdir()


def _remove_from(root: Path, parts: list[str]) -> None:
    if all(is_a_folder(root.joinpath(*parts[:depth])) for depth in range(1, len(parts))):
        path = root.joinpath(*parts)
        with suppress(OSError):  # a folder stays if it has something that the machine never had
            path.rmdir() if is_a_folder(path) else path.unlink()
