"""One workload's output, bounded on disk. Each file is named for the number of bytes that came before it."""

import shutil
from contextlib import suppress
from pathlib import Path

FILE_BYTES = 4 << 20  # the newest two files are kept
_READ_BYTES = 1 << 20


def append(folder: Path, text: str) -> None:
    with suppress(OSError):  # a full disk is no reason to stop answering
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        starts = _starts(folder) or [0]
        if (size := _size(folder, starts[-1])) >= FILE_BYTES:
            starts.append(starts[-1] + size)
            for start in starts[:-2]:
                _file(folder, start).unlink()
        with open(_file(folder, starts[-1]), "ab") as file:
            file.write(text.encode(errors="replace"))


def read(folder: Path, after: int | None, count: int) -> tuple[list[str], int]:
    """The lines after a cursor, or else the last `count`; and the cursor for the next ones."""
    starts = _starts(folder)
    if not starts:
        return [], 0
    end = starts[-1] + _size(folder, starts[-1])
    if after is None:
        data = b"".join(_file(folder, start).read_bytes() for start in starts)
        return _lines(data)[-count:] if count else [], end
    position = max(starts[0], after if after <= end else 0)  # past the end: the workload was removed and made again
    start = max(start for start in starts if start <= position)
    with open(_file(folder, start), "rb") as file:
        file.seek(position - start)
        data = file.read(_READ_BYTES) + file.readline()
    return _lines(data), position + len(data)


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def _lines(data: bytes) -> list[str]:
    return data.decode(errors="replace").removesuffix("\n").split("\n") if data else []


def _starts(folder: Path) -> list[int]:
    return sorted(int(file.stem) for file in folder.glob("*.log") if file.stem.isdecimal())


def _file(folder: Path, start: int) -> Path:
    return folder / f"{start}.log"


def _size(folder: Path, start: int) -> int:
    return file.stat().st_size if (file := _file(folder, start)).exists() else 0
