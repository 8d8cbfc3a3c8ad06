"""How a task ended, from its pod, its Job and its keeper's report, any of which may be missing. No effects."""

from contextlib import suppress
from datetime import datetime

import msgspec

from stoker.core.diagnosis import Exit, likely_cause
from stoker.core.pods.endings import ending_of, imposed_on
from stoker.core.pods.status import condition, statuses
from stoker.core.runs.attempts import TIMED_OUT
from stoker.pod.task.messages import GAVE_UP, Report
from stoker.pools.kubernetes.api import Object
from stoker.pools.kubernetes.tasks.drafting import GATHERER, KEEPER
from stoker.pools.tasks import Ending

KILLED = 137
TAKEN_BACK = "was suspended by its queue"
_NO_POD = "Its pod is gone from the cluster, so the end of its log may be missing."


def is_suspended(job: Object | None) -> bool:
    return bool(job and job["spec"].get("suspend"))


def has_finished(job: Object) -> bool:
    return any(condition(job, kind).get("status") == "True" for kind in ("Complete", "Failed"))


def began_at(pod: Object) -> float | None:
    """By its node's clock. One that could not be started has 1970."""
    for state in (state for each in statuses(pod) for state in each.get("state", {}).values()):
        return seconds(state.get("startedAt")) or None
    return None


def seconds(stamp: str | None) -> float:
    return max(0, datetime.fromisoformat(stamp).timestamp()) if stamp else 0


def report_in(pod: Object | None) -> Report:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(_end_of(pod, KEEPER).get("message", ""), type=Report)
    return {}


def why_no_files(report: Report) -> str:
    """The depot has none from it."""
    if report.get("is_done") and "problem" not in report:
        return "The depot took them, and has lost them since. With `storage` on the pool, they outlast its pod."
    return report.get("problem") or "Its pod went before it handed them in, or the depot has lost them since."


def has_given_up(pod: Object) -> bool:
    return _end_of(pod, GATHERER).get("exitCode") == GAVE_UP and not imposed_on(pod)


def ending_from(
    pod: Object | None,
    node: Object | None,
    job: Object | None,
    index: int,
    was_suspended: bool,
    report: Report,
    last_output: str,
    now: float,
) -> Ending:
    """`pod` is as it was last seen, and has ended, gone or lost its node."""
    main = next((each["state"].get("terminated") for each in statuses(pod or {})), None) or {}
    code, cause = main.get("exitCode", report.get("code")), report.get("cause")
    at = min(report.get("at") or seconds(main.get("finishedAt")) or now, now)
    if cause in ("timed_out", "stopped"):
        return Ending(TIMED_OUT if cause == "timed_out" else KILLED if code is None else code, cause, at)
    if not main and ((code is not None and cause == "exited") or index in _completed(job)):
        return Ending(code or 0, "exited", at, _NO_POD)
    found = pod and ending_of(pod, node, is_gone=not main)
    if main.get("reason") in ("StartError", "ContainerCannotRun") and found:
        return Ending(1, "unstarted", at, found.advice)
    if main and pod and cause != "lost" and not _was_cut_short(pod, main, report):
        return Ending(main["exitCode"], "exited", at, _why(main, last_output))
    if was_suspended:
        return Ending(code or KILLED, "displaced", at, TAKEN_BACK)
    imposed = found if found and found.is_node_lost else pod and imposed_on(pod, is_gone=not main)
    why = f"Its pod {imposed.how}. {imposed.advice}".strip() if imposed else "Its pod was deleted or evicted."
    return Ending(code or KILLED, "lost", at, why)


def _was_cut_short(pod: Object, main: Object, report: Report) -> bool:
    """With no shell, the command hears of the pod's end from the kubelet, and may be gone before the keeper does."""
    if "code" in report or not imposed_on(pod):
        return False
    metadata = pod["metadata"]
    asked_at: float = seconds(metadata.get("deletionTimestamp")) - metadata.get("deletionGracePeriodSeconds", 0)
    return seconds(main.get("finishedAt")) >= asked_at


def _why(end: Object, last_output: str) -> str:
    code, was_out_of_memory = end["exitCode"], end.get("reason") == "OOMKilled"
    if not code:
        return ""
    cause = likely_cause(Exit(code, None, was_out_of_memory), last_output.splitlines(), is_server=False)
    return f"It ran out of host memory. {cause}" if was_out_of_memory else cause


def _completed(job: Object | None) -> set[int]:
    """The API writes them as in 0,2-5."""
    spans = (each.split("-") for each in (job or {}).get("status", {}).get("completedIndexes", "").split(",") if each)
    return {index for span in spans for index in range(int(span[0]), int(span[-1]) + 1)}


def _end_of(pod: Object | None, first: str) -> Object:
    own = (each for each in statuses(pod or {}, "initContainerStatuses") if each["name"] == first)
    return next((each.get("state", {}).get("terminated") for each in own), None) or {}
