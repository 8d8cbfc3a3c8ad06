"""What control needs from a place that runs replicas."""

import socket
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from stoker.core.cards import Card
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.pins import Pin, Pins


class Observer(Protocol):
    """Where news of one workload goes."""

    def event(self, text: str) -> None: ...

    def output(self, line: str) -> None:
        """A line that the workload printed."""

    def progress(self, what: str, done: int, total: int) -> None: ...


class StartFailed(Exception):
    """The message is for the endpoint's owner, as is the traceback. Callers get neither."""

    def __init__(self, message: str, traceback: str = "", is_out_of_gpu_memory: bool = False) -> None:
        super().__init__(message)
        self.traceback = traceback
        self.is_out_of_gpu_memory = is_out_of_gpu_memory


class SourceUnreachable(Exception):
    """A model's hub, bucket or registry did not answer."""


@dataclass(frozen=True)
class Blueprint:
    spec: EndpointSpec
    pins: Pins
    secrets: dict[str, str] = field(repr=False)  # by variable
    credentials: dict[str, str] = field(repr=False)  # for fetching its files


@dataclass(frozen=True)
class ReplicaFacts:
    device: str
    note: str | None  # why it is on the CPU, if that was not asked for
    kernel: str
    batch: int | None
    sample: str | None
    origin: str
    phases: dict[str, float]


class Replica(Protocol):
    @property
    def facts(self) -> ReplicaFacts: ...

    @property
    def requests(self) -> socket.socket:
        """Speaks the worker's wire format, and closes when the replica dies. The gateway takes it over."""

    async def stop(self) -> str:
        """Returns once its process has gone, with how it ended. It may have ended already."""


class Build(Protocol):
    """A revision whose files and environment are in place and won't change."""

    @property
    def environment(self) -> str | None:
        """The key of its own Python environment, if it has one."""

    async def warm(self) -> None:
        """Do all of a start that needs no card. Raises StartFailed."""

    async def start(self, cards: tuple[str, ...], share: int | None, on_born: Callable[[int], None]) -> Replica:
        """Raises StartFailed. Cancelling it leaves no replica behind."""

    def pids(self) -> dict[str, int | None]: ...

    def release(self) -> None:
        """Call this once it has no replicas."""


class Pool(Protocol):
    async def cards(self) -> list[Card]:
        """As they are now. Raises SpecError for a broken driver."""

    async def pin(self, blueprint: Blueprint, key: str, observer: Observer) -> Pin:
        """Which files the spec's remote `model` or `files` means now. Raises SpecError or SourceUnreachable."""

    async def prepare(self, blueprint: Blueprint, cards: list[Card], observer: Observer) -> Build:
        """`cards` are those that it may be given. Raises StartFailed."""

    async def close(self) -> None:
        """End everything that it started."""
