"""What the next server must know of each crew, also while its cluster does not answer. It holds no secret."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from stoker.core.cost.bills import Seat
from stoker.files import remove_folder
from stoker.home import write_private
from stoker.pools.tasks import Ending

_INTENT = "intent.json"


class Member(msgspec.Struct, frozen=True):
    id: str
    job: str
    index: int  # among that Job's pods
    logs: list[tuple[str, str]]  # folder and prefix
    ports: tuple[int, ...] = ()
    watched: tuple[str, str] | None = None  # a kept folder's name, and a file there

    @property
    def parcel(self) -> str:
        return f"{self.job}-{self.index}"


class Intent(msgspec.Struct):
    """It is on disk before anything is in the cluster."""

    name: str  # of its Service, and the stem of all its other names
    site: str
    pool: str
    runtime_image: str
    members: list[Member]
    kept: dict[str, str]  # the server's folders that get the changes, by their names in the pod
    is_gang: bool = False
    is_interactive: bool = False
    has_secrets: bool = False
    parcels: list[str] = []  # that were put in the depot for it
    is_made: bool = False
    called_off: Ending | None = None  # for those that have not begun

    @property
    def jobs(self) -> list[str]:
        return list(dict.fromkeys(member.job for member in self.members))


class Notes(msgspec.Struct):
    pod: str | None = None
    began_at: float | None = None
    ending: Ending | None = None
    is_removed: bool = False
    seat: Seat | None = None  # if its pod has GPUs
    list_price: float | None = None  # of each card there


class Papers:
    """One crew's. All of this blocks, and writing raises OSError."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def save_intent(self, intent: Intent) -> None:
        write_private(self.folder / _INTENT, msgspec.to_builtins(intent))

    def notes(self, task: str) -> Notes:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode((self.folder / f"{task}.json").read_bytes(), type=Notes)
        return Notes()

    def save_notes(self, task: str, notes: Notes) -> None:
        write_private(self.folder / f"{task}.json", msgspec.to_builtins(notes))

    def cursor(self, pod: str) -> Path:
        return self.folder / f"{pod}.cursor"

    def erase(self) -> None:
        remove_folder(self.folder)


def earlier_crews(root: Path, on_problem: Callable[[str], None]) -> Iterator[tuple[Papers, Intent]]:
    for folder in sorted(root.glob("*")):
        try:
            yield Papers(folder), msgspec.json.decode((folder / _INTENT).read_bytes(), type=Intent)
        except FileNotFoundError:  # it was being made or removed
            remove_folder(folder)
        except (OSError, msgspec.DecodeError) as error:
            on_problem(f"{folder / _INTENT} can't be read, so its Jobs are removed and their runs start again: {error}")
            remove_folder(folder)
