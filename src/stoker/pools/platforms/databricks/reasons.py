"""Why Databricks has ended a cluster or a run, in plain words."""

import re

from stoker.core.hosted.databricks import IMAGE_NEEDS
from stoker.core.runs.attempts import TIMED_OUT
from stoker.pools.platforms.databricks.api import Cluster, Run
from stoker.pools.tasks import Ending

KILLED, TERMINATED = 137, 143
CONTAINERS_ARE_OFF = (
    "Container Services is off in this workspace. Ask an administrator to run: "
    """databricks workspace-conf set-status --json '{"enableDcs": "true"}'"""
)
_NO_CAPACITY = r"INSUFFICIENT_(INSTANCE_)?CAPACITY|STOCKOUT$|INTERNAL_CAPACITY_FAILURE"
_TAKEN_BACK = r"SPOT_INSTANCE_TERMINATION|CLOUD_PROVIDER_SHUTDOWN|DRIVER_EVICTION"
# Over the codes of compute.TerminationReasonCode. The first that matches counts.
CAUSES = {
    _NO_CAPACITY: "The cloud has no {node} free now. Try again later, or name another `machine` in the pool.",
    _TAKEN_BACK: "The cloud took its {node} back.",
    r"(?<!RATE_)QUOTA_EXCEEDED|MAX_SPOT_INSTANCE_COUNT|AZURE_OPERATION_NOT_ALLOWED": (
        "The cloud account's quota does not allow another {node}. Ask the cloud for more, or name another `machine`."
    ),
    r"IMAGE_PULL": "Its image could not be pulled. Check the name, and give a `pull_secret` if it is private.",
    r"DOCKER_IMAGE_TOO_LARGE": "Its image does not fit on the disk of a {node}. Name a larger `machine`.",
    r"DOCKER_|^CONTAINER_LAUNCH_FAILURE|SPARK_STARTUP_FAILURE": f"Its container did not start. {IMAGE_NEEDS}",
    r"^SECRET_": "Its secrets could not be read from their scope. Start it again, which writes them afresh.",
    r"UNSUPPORTED_INSTANCE_TYPE|AWS_UNSUPPORTED": "The cloud has no {node} in that zone. Name another `machine`.",
    r"DRIVER_OUT_OF_MEMORY": "Its {node} ran out of memory. Raise `memory`, or have it use less.",
    r"DRIVER_OUT_OF_DISK": "The disk of its {node} is full. Name a larger `machine`, or have it write less.",
}


def is_about_containers_being_off(message: str) -> bool:
    return bool(re.search(r"(?i)(container|docker).{0,80}(not (been )?enabled|disabled|turned off)", message))


def end_of_a_run(run: Run | None, node: str, has_begun: bool, at: float) -> Ending:
    """For one whose launcher has left no word of how the command ended."""
    if run is None:
        return Ending(KILLED, "lost", at, "Its run was deleted in the workspace.")
    reason = run.cluster.reason if run.cluster else ""
    if re.search(_NO_CAPACITY, reason):
        return Ending(1, "displaced", at, f"found no {node} free at the cloud")
    if re.search(_TAKEN_BACK, reason):
        return Ending(KILLED, "displaced", at, f"lost its {node}, which the cloud took back")
    page = f" The run is at {run.page}" if run.page else ""
    if run.has_timed_out and has_begun:
        return Ending(TIMED_OUT, "timed_out", at, f"Databricks ended it before its output was saved.{page}")
    if run.has_timed_out:
        return Ending(1, "unstarted", at, f"Its {node} was not ready in time.{page}")
    if run.code in ("USER_CANCELED", "CANCELED"):
        return Ending(TERMINATED, "stopped", at, f"Its run was cancelled in the workspace.{page}")
    explanation = _explained(reason, run.message or (run.cluster.message if run.cluster else ""), node) + page
    return Ending(KILLED, "lost", at, explanation) if has_begun else Ending(1, "unstarted", at, explanation)


def end_of_a_cluster(cluster: Cluster | None, node: str, has_begun: bool, at: float) -> Ending:
    if cluster is None:
        return Ending(KILLED, "lost" if has_begun else "unstarted", at, "Its cluster was deleted in the workspace.")
    if cluster.reason == "INACTIVITY":
        return Ending(0, "stopped", at, f"Databricks found it idle for {cluster.idle_minutes} minutes.")
    if cluster.reason == "USER_REQUEST":
        return Ending(0, "stopped", at, "Its cluster was terminated in the workspace.")
    explanation = _explained(cluster.reason, cluster.message, node)
    return Ending(KILLED, "lost", at, explanation) if has_begun else Ending(1, "unstarted", at, explanation)


def _explained(reason: str, message: str, node: str) -> str:
    if is_about_containers_being_off(message):
        return CONTAINERS_ARE_OFF
    cause = next((text.format(node=node) for codes, text in CAUSES.items() if re.search(codes, reason)), "")
    said = " ".join(message.split())[:600].rstrip(".") or reason or "nothing of the cause"
    return f"{cause} Databricks says: {said}.".lstrip()
