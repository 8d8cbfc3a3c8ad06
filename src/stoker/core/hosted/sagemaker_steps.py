"""What to do next about a notebook instance, from what SageMaker says of it."""

import math
import re
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal

_ACTIONS = ("StopNotebookInstance", "DescribeNotebookInstance", "AddTags", "ListTags")
ROLE_NEEDS = tuple(f"sagemaker:{name}" for name in _ACTIONS)
RUNNING, AT_REST = ("InService", "PendingMaintenance"), ("Stopped", "Failed")
_WAITS = {
    "Stopping": "its notebook instance to stop",
    "Updating": "SageMaker to change its notebook instance",
    "Deleting": "SageMaker to delete its last notebook instance",
    "InMaintenance": "SageMaker's maintenance to end",
}


@dataclass(frozen=True)
class Seen:
    name: str
    status: str
    machine: str = ""
    failure: str = ""  # SageMaker's own words
    # The instance's, from a tag that each start replaces: installing, ready, failed, idle or hours.
    report: str = ""
    detail: str = ""
    disk_gib: int = 0
    limits: str = ""  # as it has been told them
    changed_at: float | None = field(default=None, compare=False)


class Stage(Enum):
    WANTED = "wanted"
    SENT = "sent"  # a start may have been accepted
    ACCEPTED = "accepted"
    BEGUN = "begun"


class Act(Enum):
    START = auto()
    STOP = auto()
    BEGIN = auto()


@dataclass(frozen=True)
class Wait:
    reason: str = ""  # follows "waiting for"


@dataclass(frozen=True)
class End:
    cause: Literal["exited", "timed_out", "stopped", "lost", "unstarted"]
    explanation: str = ""


def limits_tag(idle_limit: float | None, ends_at: float | None) -> str:
    """Whole seconds, with 0 for none."""
    return f"{math.ceil(idle_limit or 0)} {round(ends_at or 0)}"


def next_step(seen: Seen | None, stage: Stage, is_stopping: bool, is_late: bool) -> Act | Wait | End:
    """`is_late`: its hours are over."""
    if seen and seen.status in RUNNING:
        if is_stopping or is_late or seen.report in ("idle", "hours"):  # so also if its own call fails
            return Act.STOP
        if stage is Stage.BEGUN:
            return Wait()
        return Wait("its kernel to be installed, and any `data` fetched") if seen.report == "installing" else Act.BEGIN
    is_asked = stage in (Stage.ACCEPTED, Stage.BEGUN)
    if seen and seen.status not in AT_REST:
        return Wait(_WAITS.get(seen.status, f"SageMaker to start an {seen.machine}"))
    if is_late or (is_asked and seen and seen.report == "hours" and seen.status == "Stopped"):
        return End("timed_out")
    if is_stopping:
        return End("stopped")
    if not is_asked:
        return Act.START
    if not seen:
        return End("lost" if stage is Stage.BEGUN else "unstarted", "Its notebook instance has been deleted.")
    if seen.status == "Failed":
        return End("lost" if stage is Stage.BEGUN else "unstarted", _explained(seen))
    return End("stopped", f"Its instance had been idle for {seen.detail}.") if seen.report == "idle" else End("exited")


def _explained(seen: Seen) -> str:
    said = f"SageMaker says: {' '.join(seen.failure.split()).rstrip('.') or 'nothing more'}."
    if re.search(r"lifecycle", seen.failure, re.IGNORECASE):
        return (
            "Its start-up script failed, as it does when the instance could not stop itself. Allow the pool's `role` "
            f"{', '.join(ROLE_NEEDS)}. The script's output is in CloudWatch, in /aws/sagemaker/NotebookInstances under "
            f"{seen.name}/LifecycleConfigOnStart. {said}"
        )
    if re.search(r"capacity|temporarily unavailable", seen.failure, re.IGNORECASE):
        return f"SageMaker has no {seen.machine} free just now. Try later, or give the pool another `machine`. {said}"
    return f"Its notebook instance has failed. {said}"
