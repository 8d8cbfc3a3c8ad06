"""What control needs from a place that runs tasks: jobs' ranks, steps and notebooks, which outlive the server."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol, runtime_checkable

from stoker.core.gpus.cards import Card
from stoker.core.holdup import Holdup
from stoker.core.hosted.limits import Limits
from stoker.core.models.payload import Program
from stoker.spec.pins import Pin
from stoker.spec.task import TaskSpec

if TYPE_CHECKING:
    from stoker.pools.interface import Blueprint, Observer


@dataclass(frozen=True)
class Folder:
    """One of the server's. The task is told in a variable where it finds it.

    A pod gets a copy, and what it has changed there is back in the server's by the time its `ending` returns.
    """

    path: Path
    is_read_only: bool = False
    volume: str | None = None  # in a cluster, this named volume takes its place, and nothing is copied


@dataclass(frozen=True)
class Log:
    """In the format of `store.logs`, and as bounded. Several tasks may write to one at once."""

    folder: Path
    prefix: str = ""  # for each line


@dataclass(frozen=True)
class Gang:
    """Pods that start together or not at all. Nothing is made until each has been ordered, in the order of ranks."""

    id: str  # that of its first task
    size: int
    role: str  # tasks of one role have one workbench, and differ only in their ids and logs
    variables: Mapping[str, str]  # in which `core.runs.ranks.INDEX` and `PEERS` stand for what the cluster knows


@dataclass(frozen=True)
class Order:
    id: str  # a DNS label that no other task of this home has had
    logs: tuple[Log, ...]  # each gets all that it prints, with its secrets masked
    cards: tuple[str, ...] = ()  # those that it sees, in this order
    share: int | None = None
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)  # they overrule the spec's `env`
    folders: Mapping[str, Folder] = field(default_factory=dict)  # by variable. Each exists
    timeout: float | None = None  # kept to even while there is no server
    grace: float = 30
    ports: tuple[int, ...] = ()  # on which it will listen
    has_peers: bool = False  # it shares 127.0.0.1, with all ports, with the other tasks that have
    run: str | None = None  # a shell line, in place of the spec's `run`
    masked: tuple[str, ...] = field(default=(), repr=False)  # kept out of its logs, as its secrets are
    gang: Gang | None = None
    watched: tuple[str, str] | None = None  # a folder's variable and a file there, which the server reads meanwhile
    is_interactive: bool = False  # someone waits for it, so it does not go through its pool's `queue`
    idle_limit: float | None = None  # for a notebook that a platform runs, which has to stop it when idle for so long


@dataclass(frozen=True)
class Ending:
    code: int  # as a shell gives it: 128 and the number for a signal
    # lost: it is gone with no word, as after a reboot, or its pod was deleted or evicted. Only elsewhere: unstarted, as
    # when its image can't be pulled, and displaced, when it has to queue again through no fault of its own. The
    # explanation of that follows "it".
    cause: Literal["exited", "timed_out", "stopped", "lost", "unstarted", "displaced"]
    at: float
    explanation: str = ""  # in whole sentences, where more is known: out of memory, no such command


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    command: tuple[str, ...]
    cpu_seconds: float  # with those of its children that have ended


class Task(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def pid(self) -> int | None:
        """The GPU memory of all of its processes is counted under this."""

    @property
    def pod(self) -> str | None:
        """Its name, in a cluster, once there is one."""

    @property
    def ports(self) -> Mapping[int, int]:
        """Where each of its order's ports is on this machine's loopback. 0 for a container that is not up."""

    async def begun(self, on_holdup: Callable[[Holdup], None]) -> float | None:
        """Returns when its command started, once it has and its `ports` are there. None if it has ended without.

        Only a task elsewhere has anything to wait for, with no limit. Cancelling this ends nothing.
        """

    async def ending(self) -> Ending:
        """Returns once none of its processes is left and its logs are whole. Cancelling this ends nothing."""

    def stop(self) -> None:
        """SIGTERM for all of its processes, and SIGKILL after its grace, whatever becomes of the server."""

    async def processes(self) -> list[Process]:
        """Its own, without Stoker's."""

    async def remove(self) -> None:
        """Call this once its ending is stored. Until then, each server finds it again. It never raises."""


@runtime_checkable
class Nearby(Protocol):
    """A task of which the server can tell at once whether it is still there."""

    @property
    def is_gone(self) -> bool: ...


@runtime_checkable
class Hosted(Protocol):
    """A task that is a platform's own notebook. It has no ports, and ends as `stopped` once it has been idle."""

    async def link(self) -> str:
        """Where a visitor's browser is sent, once it has begun. That may sign them in. Raises StartFailed."""

    def keep_to(self, limits: Limits) -> None:
        """In place of its Order's, as far as the platform can change them now. It is called often."""


class Workbench(Protocol):
    """A task's environment or image, its code and its data, in place."""

    @property
    def environment(self) -> str | None:
        """The key of its own Python environment, if it has one."""

    @property
    def images(self) -> Pin | None: ...

    @property
    def programs(self) -> tuple[Program, ...]:
        """What will use its cards, now that it is installed."""

    async def start(self, order: Order) -> Task:
        """Raises StartFailed, and then nothing of it is left. If this is cancelled, the task may be there."""

    def release(self) -> None:
        """Its tasks go on."""


class Tasks(Protocol):
    async def prepare(
        self, spec: TaskSpec, blueprint: "Blueprint", cards: list[Card], observer: "Observer"
    ) -> Workbench:
        """The blueprint is that of `spec.as_command()`. `cards` are those that it may be given. Raises StartFailed."""

    async def found(self, on_problem: Callable[[str], None]) -> dict[str, Task]:
        """By id, all that earlier servers started and did not remove, running or not. Call this once, first."""

    def take_ports(self, count: int) -> AbstractContextManager[tuple[int, ...]]:
        """Free ones, which are given to nothing else meanwhile, nor while a task whose order has them is there."""
