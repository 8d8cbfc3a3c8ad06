"""What control needs from a place that runs replicas."""

import socket
from dataclasses import dataclass
from typing import Protocol

from stoker.spec.endpoint import EndpointSpec


class Observer(Protocol):
    """Where news of one workload goes."""

    def event(self, text: str) -> None: ...

    def output(self, line: str) -> None:
        """A line that the workload printed."""

    def progress(self, what: str, done: int, total: int) -> None: ...


class StartFailed(Exception):
    """The message is for the endpoint's owner, as is the traceback. Callers get neither."""

    def __init__(self, message: str, traceback: str = "") -> None:
        super().__init__(message)
        self.traceback = traceback


@dataclass(frozen=True)
class ReplicaFacts:
    cards: tuple[str, ...]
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
        """Returns once its cards are free, with how it ended. It may have ended already."""


class Revision(Protocol):
    """A model whose files are in place and won't change."""

    async def start(self) -> Replica:
        """Raises StartFailed. Cancelling it leaves no replica behind."""

    def pids(self) -> dict[str, int | None]: ...


class Pool(Protocol):
    async def prepare(self, spec: EndpointSpec, observer: Observer) -> Revision:
        """Raises StartFailed."""

    async def close(self) -> None:
        """End everything that it started."""
