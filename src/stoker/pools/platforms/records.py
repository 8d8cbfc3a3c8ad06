"""What a home has asked a platform for, as files that the next server finds."""

from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from stoker.home import write_private

_FORMAT = 1
_Record = TypeVar("_Record")


class Records(Generic[_Record]):
    """A folder with one sort of record. Its methods block."""

    def __init__(self, folder: Path, sort: type[_Record]) -> None:
        self._folder, self._sort = folder, sort

    def read(self, on_problem: Callable[[str], None] = lambda _: None) -> list[_Record]:
        found = []
        for file in sorted(self._folder.glob("*.json")):
            try:
                fields = msgspec.json.decode(file.read_bytes(), type=dict[str, object])
                if fields.get("format") != _FORMAT:
                    raise ValueError("it is from a later version of Stoker")
                found.append(msgspec.convert(fields, self._sort))
            except (OSError, ValueError, msgspec.MsgspecError) as error:
                on_problem(f"can't read {file}: {error}. `stoker machines orphans` lists what has no record")
        return found

    def write(self, name: str, record: _Record) -> None:
        """Raises OSError."""
        write_private(self._folder / f"{name}.json", {"format": _FORMAT, **msgspec.to_builtins(record)})

    def drop(self, name: str) -> None:
        (self._folder / f"{name}.json").unlink(missing_ok=True)
