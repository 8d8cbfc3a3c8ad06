"""A folder as a stream. Unlike a tar archive it has an end that can't be mistaken, and costs little for each file."""

import errno
import os
import stat
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from stoker.pod.wire import Readable, exactly

MOST_ENTRIES = 2_000_000
_HEADER = struct.Struct("!cHHqQ")  # kind, mode, the name's length, time of modification, the content's length
_LISTED = struct.Struct("!HHQQQ")  # the name's length, and then the rest of a Found
_FILE, _FOLDER, _LINK, _END = b"f", b"d", b"l", b"e"
_CHUNK_BYTES = 1 << 20
_LONGEST_NAME = 4000
_BYTES_FOR_AN_ENTRY = 4096  # about what it takes of a disk


class Malformed(OSError):
    """Sending it again would not help."""


class Found(NamedTuple):
    name: bytes
    mode: int
    size: int
    modified: int
    changed: int


class Listing(NamedTuple):
    folder: bytes
    records: bytearray  # as objects, the most that it may have would take over a gigabyte
    size: int  # on a disk

    def entries(self) -> Iterator[Found]:
        """Each folder comes before what is in it."""
        end = 0
        while end < len(self.records):
            length, *rest = _LISTED.unpack_from(self.records, end)
            end += _LISTED.size + length
            yield Found(bytes(self.records[end - length : end]), *rest)


class _Entry(NamedTuple):
    kind: bytes
    mode: int
    name: bytes
    modified: int
    size: int

    def header(self) -> bytes:
        return _HEADER.pack(self.kind, self.mode, len(self.name), self.modified, self.size) + self.name


def list_folder(folder: str | os.PathLike[str]) -> Listing:
    """Links are not followed, and pipes, sockets and devices are left out."""
    root = os.fsencode(folder)
    waiting, records, count, size = [b""], bytearray(), 0, 0
    while waiting:
        parent = waiting.pop()
        try:
            with os.scandir(root + b"/" + parent) as inside:
                names = [each.name for each in islice(inside, MOST_ENTRIES - count + 1)]
        except FileNotFoundError:
            if not parent:
                raise
            continue
        if count + len(names) > MOST_ENTRIES:
            raise Malformed(f"{os.fsdecode(root)} has over {MOST_ENTRIES:,} files, which is the limit. Pack them.")
        names.sort()
        for name in names:
            with suppress(FileNotFoundError):
                found = os.lstat(root + b"/" + parent + name)
                if stat.S_IFMT(found.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                    times = found.st_mtime_ns % 2**64, found.st_ctime_ns % 2**64  # they only tell of a change
                    records += _LISTED.pack(len(parent + name), found.st_mode, found.st_size, *times) + parent + name
                    count += 1
                    size += _BYTES_FOR_AN_ENTRY + (found.st_size if stat.S_ISREG(found.st_mode) else 0)
                    waiting += [parent + name + b"/"] if stat.S_ISDIR(found.st_mode) else []
    return Listing(root, records, size)


def packed(listing: Listing) -> Iterator[bytes]:
    """What has been removed since is left out. A file that shrinks while it is read raises BlockingIOError."""
    pending = bytearray()
    for found in listing.entries():
        with suppress(FileNotFoundError):
            for piece in _pieces(listing.folder, found.name, found.mode):
                if pending and len(pending) + len(piece) > _CHUNK_BYTES:
                    yield bytes(pending)
                    pending.clear()
                if len(piece) == _CHUNK_BYTES:
                    yield piece
                else:
                    pending += piece
    yield bytes(pending) + _Entry(_END, 0, b"", 0, 0).header()


def unpack(source: Readable, folder: str | os.PathLike[str], on_bytes: Callable[[int], None], shared: int = 0) -> None:
    """Into an empty folder, and nowhere else whatever the stream says.

    `on_bytes` is told before anything is written. `shared` has the rights, such as 0o044, that all get besides.
    """
    root = os.fsencode(folder) + b"/"
    for entry, content in _entries(source, on_bytes):
        path, mode = root + entry.name, entry.mode & 0o777 | shared | 0o400
        try:
            if entry.kind == _FOLDER:
                os.mkdir(path)
                os.chmod(path, mode | 0o700 | (shared & 0o444) >> 2)
            elif entry.kind == _LINK:
                os.symlink(b"".join(content), path)
            else:
                with open(path, "xb") as file:
                    file.writelines(content)
                    file.flush()
                    os.chmod(file.fileno(), mode | ((shared & 0o444) >> 2 if mode & stat.S_IXUSR else 0))
                    os.utime(file.fileno(), ns=(entry.modified, entry.modified))  # bytecode is checked by it
        except (FileExistsError, ValueError):
            raise Malformed(f"The parcel's {_shown(entry.name)} is there twice, or is a broken link.") from None


def repacked(source: Readable, on_bytes: Callable[[int], None]) -> Iterator[bytes]:
    """The same stream, checked, up to its end."""
    for entry, content in _entries(source, on_bytes):
        yield entry.header()
        yield from content
    yield _Entry(_END, 0, b"", 0, 0).header()


def _pieces(root: bytes, name: bytes, kind_and_mode: int) -> Iterator[bytes]:
    path, mode = root + b"/" + name, stat.S_IMODE(kind_and_mode)
    if stat.S_ISDIR(kind_and_mode):
        yield _Entry(_FOLDER, mode, name, 0, 0).header()
    elif stat.S_ISLNK(kind_and_mode):
        target = os.readlink(path)
        if target.startswith(root + b"/"):  # `ln -s $STOKER_OUTPUT/epoch-9 best` is to work in the copy too
            target = os.path.relpath(target, os.path.dirname(path))
        yield _Entry(_LINK, mode, name, 0, len(target)).header() + target
    else:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
            found = os.fstat(file.fileno())
            yield _Entry(_FILE, mode, name, found.st_mtime_ns, left := found.st_size).header()
            while left:
                if not (chunk := file.read(min(left, _CHUNK_BYTES))):
                    raise BlockingIOError(errno.EAGAIN, f"{_shown(name)} shrank while it was sent")
                left -= len(chunk)
                yield chunk


def _entries(source: Readable, on_bytes: Callable[[int], None]) -> Iterator[tuple[_Entry, Iterator[bytes]]]:
    """Each lies directly in a folder that came before it, so nothing is ever written through a link."""
    folders = {b""}

    def content(left: int) -> Iterator[bytes]:
        while left:
            on_bytes(size := min(left, _CHUNK_BYTES))
            left -= size
            yield exactly(source, size)

    for _ in range(MOST_ENTRIES + 1):
        kind, mode, length, modified, size = _HEADER.unpack(exactly(source, _HEADER.size))
        if kind == _END:
            return
        name = exactly(source, length)
        parent, slash, last = name.rpartition(b"/")
        is_plain = last not in (b"", b".", b"..") and b"\0" not in name and length <= _LONGEST_NAME
        if not is_plain or parent + slash not in folders:
            raise Malformed(f"The parcel names {_shown(name)}, which is not a plain name in one of its folders.")
        if size > {_FILE: size, _FOLDER: 0, _LINK: _LONGEST_NAME}.get(kind, -1):
            raise Malformed(f"The parcel's {_shown(name)} is not a file, a folder or a link.")
        if kind == _FOLDER:
            folders.add(name + b"/")
        on_bytes(_BYTES_FOR_AN_ENTRY)
        yield _Entry(kind, mode, name, modified, size), content(size)
    raise Malformed(f"The parcel has over {MOST_ENTRIES:,} files, which is the limit.")


def _shown(name: bytes) -> str:
    return repr(name[:200].decode(errors="replace"))
