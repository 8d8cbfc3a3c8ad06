"""The rows of the store."""

from dataclasses import dataclass, field
from typing import Any, Literal

from stoker.core.cost.entries import Payer
from stoker.core.models.payload import NOTHING_KNOWN, Payload
from stoker.core.schedules.duty import Override
from stoker.spec.pins import Pins
from stoker.views import Role

Status = Literal["pending", "canary", "serving", "replaced", "failed", "dropped"]
LIVE = ("pending", "canary", "serving")


@dataclass(frozen=True)
class WorkloadRecord:
    name: str
    kind: str
    project: str
    owner: str
    override: Override | None = None
    last_due: float | None = None  # its `cron` has been seen to up to this time
    preview_of: str | None = None  # the endpoint that `stoker preview` made it for

    @property
    def payer(self) -> Payer:
        return Payer(self.name, self.kind, self.project, self.owner)


@dataclass(frozen=True)
class Learnt:
    """What running a revision has shown."""

    environment: str | None = None  # the key of its own Python environment
    peak_bytes: int | None = None
    cold_start_seconds: float | None = None


@dataclass(frozen=True)
class RevisionRecord:
    workload: str
    number: int
    document: dict[str, Any]  # as in stoker.yaml, whose keys every later version reads
    pins: Pins
    created_at: float
    author: str
    expires_at: float | None = None
    note: str = ""
    status: Status = "pending"
    canary_percent: int | None = None
    learnt: Learnt = field(default_factory=Learnt)
    skips_checks: bool = False
    payload: Payload = NOTHING_KNOWN
    folder: str | None = None  # the project's own, if its tasks run there and not in the snapshot


@dataclass(frozen=True)
class PoolRecord:
    name: str
    project: str
    document: dict[str, Any]


@dataclass(frozen=True)
class ServerKeyRecord:
    """A top-level key of stoker.yaml that holds for the whole server."""

    project: str
    document: Any = field(repr=False)


@dataclass(frozen=True)
class SecretRecord:
    name: str
    value: str = field(repr=False)
    owner: str
    updated_at: float


@dataclass(frozen=True)
class TokenRecord:
    holder: str
    digest: str
    role: Role
    endpoints: tuple[str, ...] = ()
    gpu_limit: float | None = None
    created_at: float = 0


@dataclass(frozen=True)
class EventRecord:
    time: float
    workload: str | None
    message: str
    id: int | None = None


@dataclass
class Changes:
    """What one command does. It is stored whole or not at all."""

    workloads: list[WorkloadRecord] = field(default_factory=list)
    revisions: list[RevisionRecord] = field(default_factory=list)
    pools: list[PoolRecord] = field(default_factory=list)
    removed_workloads: list[str] = field(default_factory=list)
    removed_pools: list[str] = field(default_factory=list)
    superseded: list[RevisionRecord] = field(default_factory=list)
    server_keys: dict[str, ServerKeyRecord] | None = None  # all of them, if any has changed
