"""What `stoker cost` prints. Money is a list-price estimate, and null where there is no price."""

from dataclasses import dataclass, field
from typing import Literal

Grouping = Literal["workload", "step", "owner", "project", "pool", "machine", "card", "hour", "day", "month"]


@dataclass(frozen=True)
class GpuHours:
    total: float
    busy: float
    idle: float
    starting: float
    unallocated: float
    unpriced: float  # the part of the total that the money leaves out


@dataclass(frozen=True)
class CostLine:
    name: str  # empty for time that is no workload's. Times are as in 2026-11-03T14:00Z, 2026-11-03, 2026-11 and 2026
    total: float | None
    busy: float | None
    idle: float | None
    starting: float | None
    unallocated: float | None
    gpu_hours: GpuHours
    is_simulated: bool = False  # some of its cards were. Not told for a time


@dataclass(frozen=True)
class Savings:
    freed_gpu_hours: float  # that sleeping workloads left to others. On its own, that saves no money
    stopped_gpu_hours: float  # for which no machine was billed
    bill_stopped: float | None
    always_on: float | None  # what the period would have cost, had no machine stopped


@dataclass(frozen=True)
class Waste:
    what: str  # a sentence
    cost: float | None
    gpu_hours: float
    workload: str | None
    pool: str
    fix: str  # a sentence that says where `line` goes
    line: str | None  # of stoker.yaml
    stops_the_bill: bool  # or only frees the GPU


@dataclass(frozen=True)
class Proposal:
    workload: str
    schedule: str
    requests_covered: float  # from 0 to 1, of those seen
    days_seen: int
    gpu_hours_freed: float  # in a month
    pool: str = ""
    lines: list[str] = field(default_factory=list)  # of stoker.yaml
    note: str = ""  # what it rests on, where the lines go, and what becomes of other requests


@dataclass(frozen=True)
class Traffic:
    workload: str
    zone: str
    days_seen: int
    requests: int
    week: list[list[int]]  # from Monday, the requests in each quarter-hour on the zone's clocks, over four weeks
    proposal: Proposal | None
    note: str  # what the proposal rests on, or why there is none


@dataclass(frozen=True)
class Budget:
    pool: str | None  # null for the whole server's
    limit: float
    unit: Literal["money", "gpu_hours"]
    period: Literal["day", "week", "month"]
    spent: float
    state: Literal["ok", "warning", "spent"]
    stops_work: bool
    resets_at: str


@dataclass(frozen=True)
class Cost:
    since: str
    until: str
    total: float | None
    busy: float | None
    idle: float | None
    starting: float | None
    unallocated: float | None
    gpu_hours: GpuHours
    workloads: list[CostLine]
    by: Grouping
    groups: list[CostLine]
    savings: Savings
    basis: str  # says that these are estimates
    is_simulated: bool = False  # some of the cards were
    is_widened: bool = False  # an end of the period was moved outwards, since the time around it has been rolled up
    unpriced_pools: list[str] = field(default_factory=list)  # those with unpriced time that still have no price
    waste: list[Waste] = field(default_factory=list)  # the largest first
    proposals: list[Proposal] = field(default_factory=list)
    budgets: list[Budget] = field(default_factory=list)
