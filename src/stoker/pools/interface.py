"""What control needs from a place that runs replicas."""

import socket
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, runtime_checkable

from stoker.core.cost.bills import PoolBills
from stoker.core.gpus.cards import Card
from stoker.core.gpus.shared_cards import Sighting
from stoker.core.holdup import Holdup
from stoker.core.machines.sighting import MachineSighting
from stoker.core.models.payload import Payload, Program
from stoker.core.pods.objections import Objection
from stoker.host.running import Launch
from stoker.pools.tasks import Tasks
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.pins import Pin, Pins
from stoker.spec.pool import PoolSpec
from stoker.spec.task import TaskSpec

LOST_WITH_ITS_MACHINE = "was lost because its machine"  # how such a replica's `stop` begins to say how it ended


class RecordEvent(Protocol):
    def __call__(self, text: str, *, is_warning: bool = False) -> None:
        """A warning tells of something that has gone wrong."""


class Observer(Protocol):
    """Where news of one workload goes."""

    def event(self, text: str, *, is_warning: bool = False) -> None: ...

    def output(self, line: str) -> None:
        """A line that the workload printed."""

    def progress(self, what: str, done: int, total: int) -> None: ...


class StartFailed(Exception):
    """The message is for the endpoint's owner, as is the traceback. Callers get neither."""

    def __init__(self, message: str, traceback: str = "", is_out_of_gpu_memory: bool = False) -> None:
        super().__init__(message)
        self.traceback = traceback
        self.is_out_of_gpu_memory = is_out_of_gpu_memory


class PodLost(StartFailed):
    """It was deleted, evicted or lost with its node before it started. That is no fault of the workload's."""


class SourceUnreachable(Exception):
    """A model's hub, bucket or registry did not answer."""


@dataclass(frozen=True)
class Blueprint:
    spec: EndpointSpec
    pins: Pins
    secrets: dict[str, str] = field(repr=False)  # by variable
    credentials: dict[str, str] = field(repr=False)  # for fetching its files
    secrets_by_name: dict[str, str] = field(default_factory=dict, repr=False)  # all that the spec names anywhere
    name: str = ""
    revision: str = ""  # what outlives the server is labelled with the name and this
    pool: PoolSpec = field(default_factory=PoolSpec)
    skips_checks: bool = False
    folder: Path | None = None  # the project's own, where a task runs in that and not in the snapshot
    imported: tuple[str, ...] = ()  # for a machine elsewhere, the server's packages that a model with none imports


@dataclass(frozen=True)
class ReplicaFacts:
    device: str
    note: str | None  # why it is on the CPU, if that was not asked for
    kernel: str | None
    batch: int | None
    sample: str | None
    origin: str
    phases: dict[str, float]


class Worker(Protocol):
    """A replica of a Python model."""

    @property
    def facts(self) -> ReplicaFacts: ...

    @property
    def requests(self) -> socket.socket:
        """Speaks the worker's wire format, and closes when the replica dies. The gateway takes it over."""

    async def stop(self) -> str:
        """Returns once its process has gone, with how it ended. It may have ended already."""


@runtime_checkable
class Server(Protocol):
    """A replica that is a command or a group of containers. It has been launched, and may not be ready yet."""

    facts: ReplicaFacts
    port: int  # on loopback
    pid: int | None  # its GPU memory is counted under this
    trouble: str  # why it was not healthy when it was last asked

    async def become_ready(self, observer: Observer, is_trial: bool) -> None:
        """Raises StartFailed if it ends first. A trial, the first start of a revision, may take longer to be sure."""

    async def is_healthy(self) -> bool | None:
        """None if it gives no answer."""

    async def is_exposed(self) -> bool:
        """Whether other machines can reach it without passing the gateway."""

    async def post(self, route: str, patience: float) -> str | None:
        """Returns what went wrong."""

    async def ending(self) -> str:
        """Returns once it has ended, with how."""

    def likely_cause(self) -> str:
        """Of its trouble or its end, in whole sentences. Empty if that is not known."""

    def entering(self, arguments: tuple[str, ...], container: str | None, has_terminal: bool) -> Launch:
        """How to run a further command in it. Raises SpecError."""

    async def stop(self) -> str: ...


Replica = Worker | Server


@dataclass(frozen=True)
class Survivor:
    """Containers that an earlier server of this home started, all of which still run."""

    name: str
    revision: str
    cards: tuple[str, ...]
    share: int | None
    resume: Callable[[EndpointSpec, Observer], Awaitable[Server]]  # raises StartFailed
    discard: Callable[[], Awaitable[None]]  # never raises
    berth: "Berth | None" = None  # in a cluster. Its slot gives it up in the end


class Build(Protocol):
    """A revision whose files and environment are in place and won't change."""

    @property
    def environment(self) -> str | None:
        """The key of its own Python environment, if it has one."""

    @property
    def images(self) -> Pin | None:
        """Those that it runs. Its revision keeps them, and has them in its blueprint's pins from then on."""

    @property
    def programs(self) -> tuple[Program, ...]:
        """What will use its cards, now that it is installed."""

    async def warm(self) -> None:
        """Do all of a start that needs no card. Raises StartFailed."""

    async def start(self, cards: tuple[str, ...], share: int | None, on_born: Callable[[int], None]) -> Replica:
        """Raises StartFailed. Cancelling it leaves no replica behind."""

    def pids(self) -> dict[str, int | None]: ...

    def release(self) -> None:
        """Call this once it has no replicas."""


class Berth(Protocol):
    """A replica's pod, which has its node and its images."""

    @property
    def pod(self) -> str:
        """Its name. Replicas that share a card have the same."""

    async def start(self, share: int | None, on_born: Callable[[int], None]) -> Replica:
        """Raises StartFailed."""

    async def give_up(self) -> None:
        """Call this in the end, whether or not it was started. It never raises, and waits for no lost node."""


@runtime_checkable
class Warmable(Protocol):
    async def warm(self) -> None:
        """Do all of a start that needs no card. Raises StartFailed."""


@runtime_checkable
class ScheduledBuild(Protocol):
    """A revision whose replicas wait for a cluster's scheduler."""

    @property
    def environment(self) -> str | None: ...

    @property
    def images(self) -> Pin | None: ...

    @property
    def programs(self) -> tuple[Program, ...]: ...

    async def berth(self, cards: tuple[str, ...], on_holdup: Callable[[Holdup], None]) -> Berth:
        """`cards` is the shared one that it was granted, if any. Raises StartFailed. Cancelling it leaves nothing."""

    def pids(self) -> dict[str, int | None]: ...

    def release(self) -> None: ...


@dataclass(frozen=True)
class PoolsInUse:
    """Their names."""

    by_workloads: frozenset[str]
    by_runs: frozenset[str]  # that are unfinished


class Inspector(Protocol):
    """Serves one apply, and looks nothing up twice."""

    async def payload(self, blueprint: Blueprint, cards: list[Card]) -> Payload:
        """As much as can be told with nothing pulled, installed or downloaded. It never raises."""

    async def objections(self, blueprint: Blueprint, task: TaskSpec | None) -> list[Objection]:
        """What its cluster has against it. A task's blueprint has it as a command. It never raises."""


class Pool(Protocol):
    @property
    def tasks(self) -> Tasks: ...

    def set_pools(self, pools: Mapping[str, PoolSpec]) -> None:
        """As they are applied now."""

    async def cards(self) -> list[Card]:
        """As they are now. Raises SpecError for a broken driver."""

    def report_to(
        self,
        event: RecordEvent,
        on_sightings: Callable[[Mapping[str, Sighting]], None],
        on_machine: Callable[[str, MachineSighting], None],
    ) -> None:
        """Call this first. They get the server's own events, and all that is learnt of the cards elsewhere."""

    async def survey(self, name: str, pool: PoolSpec) -> list[str]:
        """Whether a pool that is about to be applied can be used. Returns notes. Raises SpecError."""

    async def pin(self, blueprint: Blueprint, key: str, observer: Observer) -> Pin:
        """Which files the spec's remote `model` or `files` means now. Raises SpecError or SourceUnreachable."""

    def inspector(self) -> Inspector: ...

    async def prepare(self, blueprint: Blueprint, cards: list[Card], observer: Observer) -> Build | ScheduledBuild:
        """`cards` are those that it may be given, if it can use them. Raises StartFailed."""

    async def images_now(self, blueprint: Blueprint) -> Pin | None:
        """What the spec's images mean on the engine now, with nothing pulled or built. None if that can't be told."""

    async def survivors(self, on_problem: Callable[[str], None]) -> list[Survivor]:
        """Call this once, before anything starts. Its other leftovers are removed."""

    async def keep_only(self, needed: Iterable[Pins]) -> None:
        """Let go of the images of all other revisions, as far as that can be done now."""

    async def look_after(self, in_use: Callable[[], PoolsInUse]) -> None:
        """Until it is cancelled, removes what places keep for workloads once they have none."""

    async def remove_volume(self, pool: PoolSpec, volume: str) -> None:
        """A named one in that namespace or on that platform, with its files, if it is there. Raises StartFailed."""

    def bills(self) -> dict[str, PoolBills]:
        """By pool, of all but the local ones, from what is known already. One that can't be told yet is left out."""

    def idle_pods(self) -> Sequence[str]:
        """Those that hold a shared card on which no model is awake."""

    def vacate(self, pod: str) -> None:
        """A shared card's pod goes as soon as no model is awake in it."""

    def leave_containers(self) -> None:
        """From now on, stopping a replica leaves its containers running for the next server."""

    async def close(self) -> None:
        """End everything that it started, other than tasks."""
