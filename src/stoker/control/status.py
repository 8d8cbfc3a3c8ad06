"""What the control API and `stoker ls --json` say about a workload."""

from dataclasses import dataclass

from stoker.core.lifecycle import State


@dataclass(frozen=True)
class WakeTime:
    source: str
    seconds: float
    phases: dict[str, float]


@dataclass(frozen=True)
class Status:
    name: str
    kind: str
    state: State
    url: str
    gpus: list[str]
    device: str | None
    detail: str | None
    kernel: str | None
    starts: int
    last_wake: WakeTime | None
    pids: dict[str, int | None]
