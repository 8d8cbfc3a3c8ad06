"""Unpacks a zip or tar archive: plain files only, and none outside the folder."""

import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from stoker.host.remote.contents import check_count, check_name
from stoker.host.remote.disk import require_room
from stoker.spec.errors import SpecError

_Member = tuple[str, int, IO[bytes] | None]  # its name, size and content; a link or a device has none
_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)  # the last: it has a password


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
    with tarfile.open(fileobj=archive) as file:
        for info in file:
            if not info.isdir():
                yield info.name, info.size, file.extractfile(info) if info.isfile() else None
