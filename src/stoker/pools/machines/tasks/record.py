"""What the next server must know of each task, also while its machine is off. It holds no secret."""

import asyncio
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from stoker.background import in_thread
from stoker.files import remove_folder, sync
from stoker.home import write_private
from stoker.pools.tasks import Ending

CHECKPOINT = "STOKER_CHECKPOINT"
_RECORD = "task.json"


class Lent(msgspec.Struct, frozen=True):
    path: str
    key: str  # of its copy on the machine, which the ranks of an attempt share
    is_read_only: bool


class Record(msgspec.Struct):
    id: str
    pool: str
    label: str
    logs: list[tuple[str, str]]  # folder and prefix
    folders: dict[str, Lent]  # by variable
    ports: tuple[int, ...] = ()
    watched: tuple[str, str] | None = None
    is_interactive: bool = False
    is_spot: bool = False
    disk: str | None = None  # set before anything is put on the machine
    boot_id: str | None = None  # set before it is started there
    leased_until: float | None = None
    began_at: float | None = None
    pid: int | None = None
    is_preempted: bool = False
    is_fetched: bool = False
    ending: Ending | None = None
    is_removed: bool = False  # control is done with it, and the machine may not be
    format: int = 1

    @property
    def is_sent(self) -> bool:
        return self.boot_id is not None

    @property
    def has_files_to_fetch(self) -> bool:
        """What a pre-empted job has left may be half written, and its next attempt has gone on without."""
        is_superseded = self.ending is not None and self.ending.cause == "displaced" and not self.is_interactive
        return self.is_sent and not self.is_fetched and not is_superseded


class Papers:
    def __init__(self, root: Path, record: Record) -> None:
        self.folder, self.record = root / record.id, record
        self._writing = asyncio.Lock()

    async def save(self) -> None:
        """Raises OSError."""
        async with self._writing:
            await in_thread(self._write, msgspec.to_builtins(self.record))

    async def erase(self) -> None:
        async with self._writing:
            await in_thread(remove_folder, self.folder)

    def _write(self, fields: dict[str, object]) -> None:
        write_private(self.folder / _RECORD, fields)
        sync(self.folder.parent)


def earlier_papers(root: Path, on_problem: Callable[[str], None]) -> Iterator[Papers]:
    for folder in sorted(root.glob("[!.]*")):
        try:
            yield Papers(root, msgspec.json.decode((folder / _RECORD).read_bytes(), type=Record))
        except FileNotFoundError:  # it was being made or erased
            remove_folder(folder)
        except (OSError, msgspec.DecodeError) as error:
            on_problem(f"{folder / _RECORD} can't be read, so that task is not looked for on its machine: {error}")
