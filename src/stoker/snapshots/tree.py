"""A list of files, and the key that names their content."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from stoker.spec.errors import SpecError

CHUNK_BYTES = 1 << 20
MOST_FILES = 100_000

Progress = Callable[[str, int, int], None]  # what is going on, bytes done, bytes in all


class File(NamedTuple):
    name: str  # relative to the tree's root
    size: int
    is_executable: bool
    digest: bytes


@dataclass(frozen=True)
class Tree:
    root: Path
    files: tuple[File, ...]
    key: str
    size: int


class Meter:
    """Reports the bytes that pass through it."""

    def __init__(self, verb: str, root: Path, total: int, progress: Progress) -> None:
        self._what = f"{verb} the files in {root.name or root}"
        self._done = 0
        self._total = total
        self._progress = progress

    def count(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self._done += len(chunk)
            self._progress(self._what, self._done, self._total)
            yield chunk


def read_tree(root: Path, files: Iterable[Path], progress: Progress) -> Tree:
    """Hashes `files`, which are given relative to `root`."""
    stats = {name: _stat(root / name) for name in sorted({file.as_posix() for file in files})}
    size = sum(found.st_size for found in stats.values())
    meter, hashed = Meter("Reading", root, size, progress), []
    for name, found in stats.items():
        content = hashlib.sha256()
        for chunk in meter.count(_chunks(root / name, found.st_size)):
            content.update(chunk)
        if _stat(root / name).st_mtime_ns != found.st_mtime_ns:
            raise _changed(root / name)
        hashed.append(File(name, found.st_size, bool(found.st_mode & stat.S_IXUSR), content.digest()))
    return Tree(root, tuple(hashed), key_of(hashed), size)


def read_again(tree: Tree, file: File) -> Iterator[bytes]:
    """The file's content. Raises SpecError, at the latest after the last chunk, if it is not what was hashed."""
    content = hashlib.sha256()
    for chunk in _chunks(tree.root / file.name, file.size):
        content.update(chunk)
        yield chunk
    if content.digest() != file.digest:
        raise _changed(tree.root / file.name)


def key_of(files: Iterable[File]) -> str:
    entries = (os.fsencode(file.name) + b"\0" + bytes([file.is_executable]) + file.digest for file in files)
    return hashlib.sha256(b"".join(sorted(entries))).hexdigest()


def unreadable(path: Path, error: OSError) -> SpecError:
    if isinstance(error, FileNotFoundError):
        return _changed(path)
    return SpecError(f"Can't read {path}: {error.strerror}. Make it readable, or move it away.")


def _chunks(path: Path, size: int) -> Iterator[bytes]:
    try:
        with open(path, "rb") as source:
            while chunk := source.read(CHUNK_BYTES):
                size -= len(chunk)
                if size < 0:
                    break
                yield chunk
    except OSError as error:
        raise unreadable(path, error) from None
    if size:
        raise _changed(path)


def _stat(path: Path) -> os.stat_result:
    try:
        return path.stat()
    except OSError as error:
        raise unreadable(path, error) from None


def _changed(path: Path) -> SpecError:
    return SpecError(f"{path} changed while it was read. Try again once it is written.")
