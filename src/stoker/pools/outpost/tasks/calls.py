"""What a server asks of an outpost about tasks. A folder that it lends one is known by a key of its choosing."""

from dataclasses import dataclass, field
from typing import Literal

from stoker.core.gpus.cards import Card
from stoker.core.models.payload import Program
from stoker.pools.interface import Blueprint
from stoker.pools.outpost.tasks.listing import Entry
from stoker.pools.outpost.tasks.transfer import Slice
from stoker.pools.outpost.wire import Call
from stoker.pools.tasks import Ending, Order, Process
from stoker.spec.pins import Pin
from stoker.spec.runs.data import Data


@dataclass(frozen=True)
class Fitting:
    """It is ready, unless it first needs a folder of the server's, which is to be lent under a key."""

    needs: tuple[str, str] | None = None  # the path and the key
    images: Pin | None = None
    programs: tuple[Program, ...] = ()


@dataclass(frozen=True)
class Fit(Call[None, Fitting]):
    """Prepares a workbench, which is there until this is cancelled."""

    bench: str
    blueprint: Blueprint
    data: tuple[Data, ...]
    cards: list[Card]


@dataclass(frozen=True)
class Lend(Call[list[Slice] | None, None]):
    """Returns what it wants first, or None if it has that folder already."""

    key: str
    entries: list[Entry]
    shown_as: str


@dataclass(frozen=True)
class Give(Call[list[Slice], None]):
    """Returns what it wants next. Once that is nothing, the folder is in place."""

    key: str
    slices: list[Slice]
    contents: list[bytes | None] = field(repr=False)


@dataclass(frozen=True)
class Contents:
    entries: list[Entry]
    unfinished: list[bytes] = field(default_factory=list)  # being written or changing, or cut short by a stop
    is_in_use: bool = False  # by a task that runs


@dataclass(frozen=True)
class Survey(Call[Contents, None]):
    key: str
    # settled: only if no task uses it. running: with what is being written.
    when: Literal["as it is", "settled", "running"] = "as it is"
    only: str | None = None


@dataclass(frozen=True)
class Read(Call[list[bytes | None], None]):
    key: str
    slices: list[Slice]
    may_have_grown: bool = False


@dataclass(frozen=True)
class Begin(Call[list[int], None]):
    """Returns those of its ports that are taken, if it was not started for that reason."""

    bench: str
    order: Order  # without its logs and folders
    folders: dict[str, tuple[str, bool]]  # by variable: the key, and whether it is read-only


@dataclass(frozen=True)
class Sight:
    began_at: float | None  # None for a task that it has never started
    lines: list[str] = field(default_factory=list)
    cursor: int = 0
    dropped: int = 0  # bytes before those lines that its log no longer has
    pid: int | None = None
    ports: dict[int, int] = field(default_factory=dict)
    ending: Ending | None = None  # only with the last of its lines


@dataclass(frozen=True)
class Follow(Call[Sight, None]):
    task: str
    cursor: int
    waits: bool  # until there is news


@dataclass(frozen=True)
class Stop(Call[None, None]):
    """Returns once it has ended."""

    task: str
    guarded: str | None = None  # a folder in which files that this cuts short are to be noted


@dataclass(frozen=True)
class ListProcesses(Call[list[Process], None]):
    task: str


@dataclass(frozen=True)
class Remove(Call[None, None]):
    task: str
    keys: list[str]
