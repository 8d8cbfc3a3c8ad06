"""Unpacks a zip or tar archive: plain files only, and none outside the folder."""

import gzip
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, cast

from stoker.host.remote.contents import MOST_FILES, check_count, check_name
from stoker.host.remote.disk import require_room
from stoker.snapshots.archive import Rationed
from stoker.spec.errors import SpecError

_Member = tuple[str, int, IO[bytes] | None]  # its name, size and content; a link or a device has none
# RuntimeError: it has a password.
_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError)


def unpack(archive: Path, folder: Path, shown_as: str, on_read: Callable[[int], None]) -> Path:
    """Returns the folder that holds the files, which is further in if the archive wraps them in folders."""
    folder.mkdir()
    members = _zip_members if archive.suffix.lower() == ".zip" else _tar_members
    try:
        with open(archive, "rb") as packed:
            for count, member in enumerate(members(packed), 1):
                check_count(count, shown_as)
                _write(member, folder, shown_as, lambda: on_read(packed.tell()))
    except (*_DAMAGED, FileExistsError, NotADirectoryError, IsADirectoryError) as error:
        raise SpecError(f"{shown_as} can't be unpacked. Make the archive again.") from error
    while len(inside := list(folder.iterdir())) == 1 and inside[0].is_dir():
        folder = inside[0]
    return folder


def _write(member: _Member, folder: Path, shown_as: str, on_chunk: Callable[[], None]) -> None:
    name, size, content = member
    name = "/".join(part for part in name.split("/") if part != ".")
    check_name(name, shown_as)
    target = folder / name
    if target.name.startswith("._") or target.name == ".DS_Store":  # macOS adds these
        return
    if content is None:
        raise SpecError(
            f"{shown_as} holds {name!r}, which is a link or a device. Pack the files themselves, as "
            "`tar --dereference --hard-dereference` does."
        )
    require_room(folder, size, f"{name} in {shown_as}")
    target.parent.mkdir(parents=True, exist_ok=True)
    with open(target, "wb") as file:
        while chunk := content.read(1 << 20):
            file.write(chunk)
            on_chunk()


def _zip_members(archive: IO[bytes]) -> Iterator[_Member]:
    with zipfile.ZipFile(archive) as file:
        for info in file.infolist():
            if not info.is_dir():
                is_link = stat.S_ISLNK(info.external_attr >> 16)
                yield info.filename, info.file_size, None if is_link else file.open(info)


def _tar_members(archive: IO[bytes]) -> Iterator[_Member]:
    is_packed, folders = archive.read(2) == b"\x1f\x8b", 0
    archive.seek(0)
    source = Rationed(gzip.GzipFile(fileobj=archive) if is_packed else archive)
    with tarfile.open(fileobj=cast(IO[bytes], source), mode="r|", bufsize=1 << 16) as file:
        for info in file:
            source.allow(info.size if info.isfile() else 0)
            info.pax_headers = {}  # tarfile keeps every member
            if not info.isdir():
                yield info.name, info.size, file.extractfile(info) if info.isfile() else None
            elif (folders := folders + 1) > MOST_FILES:
                raise SpecError(f"The archive holds more than {MOST_FILES:,} folders. Pack only the model's.")
