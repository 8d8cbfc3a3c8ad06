"""Whether a pod has started or ended, and why."""

from dataclasses import dataclass, replace

from stoker.core.diagnosis import Exit, describe_ending, likely_cause
from stoker.core.pods.draft import Object
from stoker.core.pods.status import condition, init_statuses, node_of, quoted, statuses

_DISRUPTIONS = {
    "PreemptionByScheduler": "was preempted by a pod of higher priority",
    "EvictionByEvictionAPI": "was evicted, as when its node is drained",
    "TerminationByKubelet": "was stopped by its node",
}
_LOSSES = ("DeletionByTaintManager", "DeletionByPodGC")
_NEVER_STARTED = ("StartError", "ContainerCannotRun")


@dataclass(frozen=True)
class Ending:
    code: int | None
    how: str  # follows "it"
    advice: str = ""  # whole sentences
    last_lines: str = ""  # of an init container
    is_imposed: bool = False  # by the cluster or a person, so another pod may well do better
    is_node_lost: bool = False  # it may still run, and its deletion will not complete
    was_out_of_memory: bool = False


DELETED = Ending(None, "was deleted from the cluster", is_imposed=True)


def has_started(pod: Object) -> bool:
    """Whether each container runs, or has run."""
    states = [each.get("state", {}) for each in statuses(pod)]
    have_run = ("running" in each or (each.get("terminated") or {}).get("startedAt") for each in states)
    return len(states) == len(pod["spec"]["containers"]) and all(have_run)


def is_node_lost(pod: Object, node: Object | None) -> bool:
    """Where nodes can't be read, it shows in that Kubernetes overrules the kubelet's word that the pod is ready."""
    if node is not None:
        return condition(node, "Ready").get("status") in ("False", "Unknown")
    if condition(pod, "DisruptionTarget").get("reason") in _LOSSES:
        return True
    ready, containers = (condition(pod, kind).get("status") for kind in ("Ready", "ContainersReady"))
    is_overruled = (ready, containers) == ("False", "True") and not pod["spec"].get("readinessGates")
    return is_overruled and pod["status"].get("phase") == "Running"


def ending_of(pod: Object, node: Object | None, is_gone: bool = False, is_node_gone: bool = False) -> Ending | None:
    """`pod` is as it was last seen. None while all of it runs, or still may."""
    ended = _first_to_end(pod)
    is_failed = pod.get("status", {}).get("phase") == "Failed"
    if not ended and not is_failed and node_of(pod) and (is_node_gone or is_node_lost(pod, node)):
        return _lost(pod)
    if not ended and not is_failed and not is_gone:
        return None
    if imposed := imposed_on(pod, is_gone, ended[1].get("exitCode") if ended else None):
        return imposed
    return _of_container(pod, *ended) if ended else Ending(None, "failed", quoted(pod["status"].get("message", "")))


def imposed_on(pod: Object, is_gone: bool = False, code: int | None = None) -> Ending | None:
    """What is being done to it, also while its containers still run."""
    status, disruption = pod.get("status", {}), condition(pod, "DisruptionTarget")
    reason, message = status.get("reason", ""), status.get("message", "")
    if reason == "Evicted":
        is_its_own = "exceeds" in message and "low on resource" not in message
        how = f"was evicted from node {node_of(pod)}"
        return Ending(code, how, f"{quoted(message)} {_after_eviction(message)}".strip(), is_imposed=not is_its_own)
    if message.startswith("Pod was rejected") or reason == "UnexpectedAdmissionError" or reason.startswith("OutOf"):
        how, is_a_race = f"was turned away by node {node_of(pod)}", reason.startswith("OutOf")
        return Ending(None, how, f"{quoted(message)} {_after_refusal(reason, message)}".strip(), is_imposed=is_a_race)
    if reason == "DeadlineExceeded":
        return Ending(code, "ran past its deadline")
    if disruption.get("status") == "True":
        if disruption.get("reason") in _LOSSES:
            return _lost(pod)
        how = _DISRUPTIONS.get(disruption.get("reason", ""), "was stopped by the cluster")
        return Ending(code, how, quoted(disruption.get("message", "")), is_imposed=True)
    if is_gone or pod["metadata"].get("deletionTimestamp"):
        return replace(DELETED, code=code)
    return None


def _lost(pod: Object) -> Ending:
    advice = f"`kubectl describe node {node_of(pod)}` shows what became of it."
    return Ending(None, f"lost its node, {node_of(pod)}", advice, is_imposed=True, is_node_lost=True)


def _first_to_end(pod: Object) -> tuple[str, Object] | None:
    """An init container counts only if it has failed."""
    ends = [(each["name"], end) for each in init_statuses(pod) if (end := _end(each)) and end.get("exitCode")]
    ends = ends or [(each["name"], end) for each in statuses(pod) if (end := _end(each))]
    return min(ends, key=lambda each: (each[1].get("finishedAt") or "~", not each[1].get("exitCode")), default=None)


def _end(status: Object) -> Object | None:
    end: Object | None = status.get("state", {}).get("terminated")
    return end


def _of_container(pod: Object, name: str, end: Object) -> Ending:
    is_first = all(each["name"] != name for each in pod["spec"]["containers"])
    is_named = is_first or len(pod["spec"]["containers"]) > 1
    code, said = end.get("exitCode"), end.get("message", "").strip()
    left = Exit(code, name if is_named else None, end.get("reason") == "OOMKilled")
    if end.get("reason") in _NEVER_STARTED:
        cause = likely_cause(None, said.splitlines())
        return Ending(code, f"could not start{f' container {name}' * is_named}", f"{quoted(said)} {cause}".strip())
    lines = said if is_first else ""
    advice = likely_cause(left, ()) if left.was_out_of_memory and not is_first else ""
    return Ending(code, describe_ending(left), advice, lines, was_out_of_memory=left.was_out_of_memory)


def _after_eviction(message: str) -> str:
    if '"shm"' in message:
        return "Raise `shm`."
    if "ephemeral" in message or "DiskPressure" in message or "EmptyDir" in message:
        return "Put large files on a volume, or give the nodes larger disks."
    return "Set `memory` to what it uses, so that the node keeps that much for it." if "emory" in message else ""


def _after_refusal(reason: str, message: str) -> str:
    if "maximum request size for shared resources" in message:
        return "That node's GPUs are time-sliced, and a pod may have only one slice. Write `gpu: 1`."
    return "Look at the log of the device plugin's pod there." if reason == "UnexpectedAdmissionError" else ""
