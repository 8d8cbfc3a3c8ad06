"""What the control API takes and gives. `--json` prints these, and the Python client returns them.

Times are ISO 8601 with an offset. Later versions may add fields.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

RunKind = Literal["job", "pipeline", "sweep", "deploy"]
RunState = Literal["queued", "running", "succeeded", "failed", "cancelled"]
# A job or a pipeline is in the state of its latest run, or `idle` if it has had none.
State = Literal["starting", "running", "sleeping", "closed", "stopped", "failed", "idle"] | RunState
MachineState = Literal["none", "unknown", "starting", "running", "stopping", "stopped", "deleting"]
Role = Literal["admin", "member", "read-only", "call-only"]


@dataclass(frozen=True)
class WakeTime:
    source: str
    seconds: float
    phases: dict[str, float]


@dataclass(frozen=True)
class Rollout:
    """The newest revision, while it is not the one that serves."""

    revision: int
    state: Literal["starting", "deferred", "canary", "failed"]
    detail: str | None
    canary_percent: int | None
    output: list[str] = field(default_factory=list)  # if it failed, the last lines that it printed


@dataclass(frozen=True)
class Workload:
    name: str
    kind: str
    state: State
    url: str | None  # a job or a pipeline has none
    gpus: list[str]
    project: str
    owner: str
    pool: str
    detail: str | None = None
    revision: int | None = None
    rollout: Rollout | None = None
    replicas: int = 0
    is_settled: bool = True  # false while a change or a command is still being carried out
    is_blocked: bool = False  # it should be running, and a guarantee or another program has its room
    device: str | None = None
    gpu_memory_bytes: int | None = None
    schedule: str | None = None
    opens_at: str | None = None
    manual: Literal["start", "stop"] | None = None  # a command that overrules its hours or its cron
    manual_until: str | None = None
    expires_at: str | None = None
    kernel: str | None = None
    starts: int = 0
    last_wake: WakeTime | None = None
    pids: dict[str, int | None] = field(default_factory=dict)
    output: list[str] = field(default_factory=list)  # while it fails, the last lines that it printed
    unusable_gpus: dict[str, str] = field(default_factory=dict)  # why it is never given these, by id
    run: int | None = None  # the one whose state this is
    cron: str | None = None
    due_at: str | None = None  # the next time of its cron
    pods: list[str] = field(default_factory=list)  # of an endpoint's replicas in a cluster
    preview_of: str | None = None  # the endpoint that it is a preview of
    loses_files: bool = False  # a notebook whose node takes them along at each stop


@dataclass(frozen=True)
class Revision:
    number: int
    status: Literal["pending", "canary", "serving", "replaced", "failed", "dropped"]
    created_at: str
    author: str
    note: str
    spec: dict[str, Any]
    versions: dict[str, str]  # of its code, model and files
    skips_checks: bool = False
    folder: str | None = None  # the project's own, if its runs work there and not in a snapshot


@dataclass(frozen=True)
class Part:
    """A pipeline's step, or a sweep's trial."""

    name: str
    state: RunState | Literal["waiting", "skipped", "reused", "pruned"]
    run: int | None = None  # once it has begun
    detail: str | None = None
    started_at: str | None = None
    ended_at: str | None = None
    gpus: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    parameters: dict[str, str] = field(default_factory=dict)  # a trial's own
    value: float | None = None  # of a trial's metric
    wants_gpu: bool = False  # of a step, whether or not it has begun


@dataclass(frozen=True)
class Run:
    id: int
    name: str
    kind: RunKind
    state: RunState
    label: str  # as commands take it, such as finetune#12
    project: str
    owner: str
    detail: str | None  # what it waits for, or how it ended
    notice: str | None
    exit_code: int | None
    attempts: int
    gpus: list[str]
    parameters: dict[str, str]
    created_at: str
    started_at: str | None
    ended_at: str | None
    parent: int | None
    command: str | None
    parts: list[Part] = field(default_factory=list)  # only when one run is asked for. Trials come best first
    metric: str | None = None  # a sweep's, along with its parts


@dataclass(frozen=True)
class Notebook:
    name: str
    url: str = field(repr=False)  # with its token
    token: str = field(repr=False)


@dataclass(frozen=True)
class Reservation:
    workload: str
    memory_bytes: int


@dataclass(frozen=True)
class Gpu:
    id: str
    name: str
    memory_bytes: int | None
    reserved_bytes: int
    simulated: bool
    foreign_bytes: int  # held by other programs
    pools: list[str]
    reservations: list[Reservation]


@dataclass(frozen=True)
class Event:
    id: int
    time: str
    workload: str | None
    message: str


@dataclass(frozen=True)
class Logs:
    lines: list[str]
    cursor: int  # pass it as `after` for the lines that follow


@dataclass(frozen=True)
class Change:
    name: str
    kind: str
    action: Literal["create", "update", "remove", "unchanged"]
    details: list[str] = field(default_factory=list)
    revision: int | None = None


@dataclass(frozen=True)
class MonthlyRange:
    """With no requests and no runs, and with all that the file allows. Money is null where there is no price."""

    least: float | None
    most: float | None
    least_gpu_hours: float
    most_gpu_hours: float


@dataclass(frozen=True)
class Estimate:
    pool: str
    before: MonthlyRange
    after: MonthlyRange
    lines: list[str]  # as `stoker apply` prints it


@dataclass(frozen=True)
class Plan:
    project: str
    changes: list[Change]
    notes: list[str]
    prices: list[str] = field(default_factory=list)  # of what the changes may start in a cloud
    estimates: list[Estimate] = field(default_factory=list)  # of the next month, for each pool that they bear on


@dataclass(frozen=True)
class Secret:
    name: str
    owner: str
    updated_at: str
    used_by: list[str]


@dataclass(frozen=True)
class Token:
    holder: str
    role: Role
    endpoints: list[str]
    gpu_limit: float | None
    created_at: str


@dataclass(frozen=True)
class SignInCode:
    code: str = field(repr=False)
    seconds: int  # for which it is good
    url: str | None = None  # the dashboard's, where it has TLS and a name


@dataclass(frozen=True)
class DiskEntry:
    kind: str
    key: str
    size_bytes: int
    use: Literal["in use", "rollback", "unused", "kept"]  # kept: outside the budget, until a person removes it
    workloads: list[str]


@dataclass(frozen=True)
class Disk:
    used_bytes: int
    budget_bytes: int
    freed_bytes: int
    entries: list[DiskEntry]


@dataclass(frozen=True)
class Charge:
    what: str
    price: float | None  # USD an hour, at list prices


@dataclass(frozen=True)
class Machine:
    """A pool's. All prices are list prices in USD an hour, and for a spot machine the most that it can cost."""

    pool: str
    kind: str
    state: MachineState
    phase: str | None = None
    problem: str | None = None
    type: str | None = None
    id: str | None = None  # the provider's
    zone: str | None = None
    address: str | None = None
    is_spot: bool = False
    is_removed: bool = False  # its pool is, and something of it is still at the provider
    price: float | None = None
    price_region: str | None = None
    priced_on: str | None = None
    stops_at: str | None = None  # null while it is held
    lease_until: str | None = None  # when it powers itself off, unless the server renews that
    held_by: list[str] = field(default_factory=list)
    only_on_its_disk: list[str] = field(default_factory=list)
    billed_while_stopped: list[Charge] = field(default_factory=list)


@dataclass(frozen=True)
class Orphan:
    provider: str
    sort: str
    id: str
    place: str
    state: str = ""
    pool: str = ""
    workload: str = ""
    detail: str = ""
    price: float | None = None


@dataclass(frozen=True)
class Orphans:
    home: str  # the id in their tags
    orphans: list[Orphan]
    other_homes: dict[str, int]  # how many things each of them has
    problems: list[str]  # places that did not answer, and things that could not be removed
    kept: list[Orphan] = field(default_factory=list)  # no orphans: what platforms hold for this server's workloads
    removed: list[Orphan] = field(default_factory=list)


@dataclass(frozen=True)
class Server:
    version: str
    gateway_url: str
    needs_token: bool  # on the gateway
    holder: str  # of the token that asked
    role: Role
    keeps_state: bool = True  # false for `stoker serve`, which reads no stoker.yaml


@dataclass(frozen=True)
class Error:
    error: str  # the cause and the fix
    code: str
    mistakes: list[dict[str, Any]] = field(default_factory=list)  # each has the `path` in the file, and a `message`
    snapshots: list[str] = field(default_factory=list)  # the keys of those that have to be uploaded
