"""Moves a tree into a store, where it is named by its key and never changed.

Weights are mapped from disk, so without a copy, saving over the user's own file would change a running model's answers.
"""

import hashlib
import os
import re
import stat
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Protocol, cast

from stoker.files import sync
from stoker.snapshots.tree import CHUNK_BYTES, MOST_FILES, File, Meter, Progress, Tree, key_of, read_again
from stoker.spec.errors import SpecError
from stoker.spec.units import format_size

_READ_AHEAD_BYTES = 64 << 10
_LONGEST_NAME = 1024
_LONGEST_PART = 255
_DEEPEST = 100
_SYNCS_AT_ONCE = 16  # the file system commits those that wait together in one go


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


def stream(tree: Tree, progress: Progress) -> Iterator[bytes]:
    """The tree as a tar archive. Raises SpecError, before the archive's end, if a file changed since it was hashed."""
    meter, pending = Meter("Uploading", tree.root, tree.size, progress), bytearray()
    for file in tree.files:
        header = tarfile.TarInfo(file.name)
        header.size, header.mode = file.size, _mode(file.is_executable)
        pending += header.tobuf(tarfile.PAX_FORMAT)
        for chunk in meter.count(read_again(tree, file)):
            if len(pending) >= CHUNK_BYTES:
                yield bytes(pending)
                pending.clear()
            pending += chunk
        pending += bytes(-file.size % tarfile.BLOCKSIZE)
    yield bytes(pending) + bytes(2 * tarfile.BLOCKSIZE)


def unpack(archive: Readable, store: Path, key: str, limit: int) -> Path:
    """Trusts nothing in the archive. `limit` is the most bytes that its files may hold."""
    if not re.fullmatch(r"[0-9a-f]{64}", key):
        raise SpecError(f"{key[:80]!r} is not a snapshot's key, which is 64 lower-case hex digits.")
    with _adding(store, key) as folder:
        try:
            files = list(_extract(Rationed(archive), folder, limit))
        except SpecError:
            raise
        except (tarfile.TarError, ValueError, IndexError, RecursionError) as error:  # tarfile lets all of these out
            raise SpecError(f"The upload is not a whole, uncompressed tar archive ({error}). Send it again.") from None
        if key_of(files) != key:
            raise SpecError("The uploaded files do not match their key: some were lost or changed. Send them again.")
    return store / key


def copy_in(tree: Tree, store: Path, progress: Progress) -> Path:
    if not (store / tree.key).is_dir():
        meter = Meter("Copying", tree.root, tree.size, progress)
        with _adding(store, tree.key) as folder:
            for file in tree.files:
                _write(folder / file.name, meter.count(read_again(tree, file)), file.is_executable)
    return store / tree.key


class Rationed:
    """tarfile reads a header into memory whatever length it claims, so it is given only so much for each."""

    def __init__(self, archive: Readable) -> None:
        self._archive = archive
        self.allow(0)

    def allow(self, content_bytes: int) -> None:
        self._left = content_bytes + 2 * _READ_AHEAD_BYTES

    def read(self, size: int) -> bytes:
        if self._left <= 0:
            raise tarfile.ReadError("a header is too long")
        data = self._archive.read(size)
        self._left -= len(data)
        return data


def _extract(source: Rationed, folder: Path, limit: int) -> Iterator[File]:
    size = 0
    with tarfile.open(fileobj=cast(IO[bytes], source), mode="r|", bufsize=_READ_AHEAD_BYTES) as tar:
        for count, member in enumerate(tar, 1):
            _check(member)
            size += member.size
            if size > limit:
                raise SpecError(f"The upload is over the limit of {format_size(limit)}. Send fewer or smaller files.")
            if count > MOST_FILES:
                raise SpecError(f"The upload has over {MOST_FILES:,} files, which is the limit. Send fewer.")
            source.allow(member.size)
            content, is_executable = tar.extractfile(member), bool(member.mode & stat.S_IXUSR)
            assert content
            try:
                digest = _write(folder / member.name, iter(partial(content.read, CHUNK_BYTES), b""), is_executable)
            except (FileExistsError, NotADirectoryError):
                raise SpecError(f"The upload's {member.name!r} clashes with an earlier name. Send each once.") from None
            member.pax_headers = {}  # tarfile keeps every member
            yield File(member.name, member.size, is_executable, digest)


def _check(member: tarfile.TarInfo) -> None:
    name = os.fsencode(member.name)
    parts, shown = name.split(b"/"), repr(member.name[:200])
    if b"\0" in name or any(part in (b"", b".", b"..") for part in parts):
        raise SpecError(f"The upload names {shown}. Names must be relative and plain, with no `..`.")
    if len(name) > _LONGEST_NAME or len(parts) > _DEEPEST or max(map(len, parts)) > _LONGEST_PART:
        raise SpecError(f"{shown} is too long: a path may have {_LONGEST_NAME:,} bytes and {_DEEPEST} parts.")
    is_sparse = member.issparse() or any(key.startswith("GNU.sparse") for key in member.pax_headers)
    if member.type not in (tarfile.REGTYPE, tarfile.AREGTYPE) or is_sparse or member.size < 0:
        raise SpecError(f"The upload's {shown} is not a regular file. Send no folders, links, devices or sparse files.")


def _write(path: Path, chunks: Iterable[bytes], is_executable: bool) -> bytes:
    path.parent.mkdir(parents=True, exist_ok=True)
    content = hashlib.sha256()
    with open(path, "xb") as target:
        for chunk in chunks:
            content.update(chunk)
            target.write(chunk)
    path.chmod(_mode(is_executable))
    return content.digest()


def _mode(is_executable: bool) -> int:
    return 0o555 if is_executable else 0o444


@contextmanager
def _adding(store: Path, key: str) -> Iterator[Path]:
    """A folder to fill, which becomes store/key all at once or not at all."""
    store.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=store) as unfinished:
        folder = Path(unfinished, "tree")
        folder.mkdir()
        yield folder
        with ThreadPoolExecutor(_SYNCS_AT_ONCE) as threads:
            list(threads.map(sync, [*folder.rglob("*"), folder]))
        try:
            folder.rename(store / key)
        except OSError:
            if not (store / key).is_dir():  # else another upload of the same files won
                raise
    sync(store)
