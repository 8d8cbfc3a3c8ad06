"""Holds a downloaded file against what its source said of it."""

import hashlib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from stoker.host.remote.messages import File
from stoker.spec.errors import SpecError

_CHUNK_BYTES = 4 << 20
_BEST_FIRST = ("sha256", "md5", "md5-of-parts", "crc32c", "crc32")


def verify(path: Path, file: File, shown_as: str, on_read: Callable[[int], None]) -> None:
    size = path.stat().st_size
    if file.size is not None and size != file.size:
        raise SpecError(f"{file.name} from {shown_as} came as {size:,} bytes, not {file.size:,}. Try again.")
    if algorithm := next((name for name in _BEST_FIRST if name in file.checksums), None):
        found, stated = digest(path, algorithm, on_read, file.part_size), file.checksums[algorithm]
        if found != stated:
            raise SpecError(
                f"{file.name} from {shown_as} is not the file that was pinned: its {algorithm} is {found}, not "
                f"{stated}. It was damaged or has been replaced. Check it, then run `stoker apply` again."
            )


def digest(path: Path, algorithm: str, on_read: Callable[[int], None], part_size: int = 0) -> str:
    state = _start(algorithm, part_size)
    with open(path, "rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            state.update(chunk)
            on_read(len(chunk))
    return bytes(state.digest()).hex()


def _start(algorithm: str, part_size: int) -> Any:
    if algorithm == "crc32c":
        import google_crc32c

        return google_crc32c.Checksum()
    if algorithm == "crc32":
        return _Crc32()
    return _Md5OfParts(part_size) if algorithm == "md5-of-parts" else hashlib.new(algorithm, usedforsecurity=False)


class _Crc32:
    value = 0

    def update(self, data: bytes) -> None:
        self.value = zlib.crc32(data, self.value)

    def digest(self) -> bytes:
        return self.value.to_bytes(4)


class _Md5OfParts:
    """S3's ETag for an object that was uploaded in parts: the MD5 of their MD5s."""

    def __init__(self, part_size: int) -> None:
        self._part_size = part_size
        self._parts: list[Any] = []
        self._room = 0

    def update(self, data: bytes) -> None:
        while data:
            if not self._room:
                self._parts.append(hashlib.md5(usedforsecurity=False))
                self._room = self._part_size
            taken, data = data[: self._room], data[self._room :]
            self._parts[-1].update(taken)
            self._room -= len(taken)

    def digest(self) -> bytes:
        return hashlib.md5(b"".join(part.digest() for part in self._parts), usedforsecurity=False).digest()
