"""Why a pod that has its node does not run yet, or never will."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stoker.core.holdup import Holdup
from stoker.core.pods.draft import Object
from stoker.core.pods.events import last_said
from stoker.core.pods.status import init_statuses, quoted, statuses
from stoker.core.pods.unplaced import STARTING

TROUBLE_SECONDS = 45  # a kubelet has tried three times by then

_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "RegistryUnavailable", "ImageInspectError")
_LOGIN = "Check its name. If it is private, set the workload's `pull_secret` or the pool's `pull_secrets`."
_PASSING_PULLS = {
    r"toomanyrequests|429 Too Many|rate limit": "The registry limits pulls. A login or a mirror avoids that.",
    r"no space left": "The node's disk is full. Give the nodes larger disks.",
    r"no such host|dial tcp|i/o timeout|connection re": "Check that the nodes can reach its registry.",
}
_FINAL_PULLS = {
    r"no match(ing manifest)? for": "It is built for another processor. Rebuild it, or select other nodes.",
    r"unauthorized|access denied|denied:|403 Forbidden|authorization failed|basic auth credentials": _LOGIN,
    r": not found|code = NotFound|manifest unknown|name unknown": "Check its name and tag, and that it was pushed.",
    r"x509:|HTTP response to HTTPS client": "Have the nodes trust its registry, or push it to one that they do.",
}
_FINAL_CONFIGS = {
    r"runAsNonRoot": "Set the pool's `run_as_user`.",
    r"no command specified": "Its image has no entry point. Give it one with `run`.",
    r"(secret|configmap) \S+ not found|couldn't find key": "Something has deleted that since the pod was made.",
}
_MOUNTS = {
    r"Multi-Attach": "A volume can be on one node at a time. Stop the pod that has it, or use a ReadWriteMany claim.",
    r"": "Check the workload's `volumes`, and the pool's `storage_class`.",
}


@dataclass(frozen=True)
class Failure:
    message: str
    is_of_an_image: bool = False


def why_unstarted(pod: Object, events: Sequence[Object], troubled_for: float) -> Holdup | Failure:
    """A holdup with an explanation is a trouble that the kubelet keeps trying to get past."""
    is_blocked = troubled_for >= TROUBLE_SECONDS
    for image, reason, said in _waiting(pod):
        if reason in ("InvalidImageName", "ErrImageNeverPull"):
            return Failure(f"Its image {image} can't be used. {quoted(said)} Check its name.", is_of_an_image=True)
        if reason in _PULL_FAILURES:
            return _of_a_pull(image, _cause_of_a_pull(image, reason, said, events), is_blocked)
        if reason in ("CreateContainerConfigError", "CreateContainerError", "RunContainerError"):
            if fix := _fix(_FINAL_CONFIGS, said):
                return Failure(f"Its container can't be made. {quoted(said)} {fix}")
            return Holdup("its container", quoted(said), is_blocked)
    latest = next((each for each in reversed(events) if _is_of_the_node(each)), {})
    reason, said = latest.get("reason", ""), latest.get("message", "")
    if reason in ("FailedMount", "FailedAttachVolume"):
        return Holdup("its volume", f"{quoted(said)} {_fix(_MOUNTS, said)}", is_blocked)
    if reason in ("FailedCreatePodSandBox", "NetworkNotReady"):
        fix = (
            "Check the pool's `runtime_class`." if "runtime for" in said else "The node's kubelet has more in its log."
        )
        alike = re.sub(r'"?[0-9a-f]{64}"?', "ID", said)  # each try has its own
        return Holdup("its node", f"{quoted(alike)} {fix}", is_blocked)
    if reason == "Pulling" and (pulled := re.search(r'"([^"@]+)', said)):
        return Holdup(f"its image {pulled[1]}")
    return Holdup("its files") if _is_being_filled(pod) else STARTING


def has_failed_to_pull(pod: Object) -> bool:
    return any(reason in _PULL_FAILURES for _, reason, _ in _waiting(pod))


def _waiting(pod: Object) -> Iterator[tuple[str, str, str]]:
    """The image, the reason and the message of each container that waits."""
    images = {
        each["name"]: each["image"] for key in ("initContainers", "containers") for each in pod["spec"].get(key, ())
    }
    for status in (*statuses(pod, "initContainerStatuses"), *statuses(pod)):
        if waiting := status.get("state", {}).get("waiting"):
            yield images.get(status["name"], ""), waiting.get("reason", ""), waiting.get("message", "")


def _cause_of_a_pull(image: str, reason: str, said: str, events: Sequence[Object]) -> str:
    """An older kubelet gives no cause while it backs off, and then an event has it."""
    if reason == "ImagePullBackOff" and "ErrImagePull: " not in said:
        said = last_said([each for each in events if f'pull image "{image}"' in each.get("message", "")], "Failed")
    return re.sub(r'^(.*?ErrImagePull: |Failed to pull image "[^"]*": )', "", said)


def _gist(said: str) -> str:
    """Each of containerd's layers puts the image's name in front once more."""
    return re.sub(
        r'rpc error: code = \w+ desc = |failed to (pull and unpack image|resolve reference) "[^"]*": ', "", said
    )


def _of_a_pull(image: str, said: str, is_blocked: bool) -> Holdup | Failure:
    cause = said.replace(image, "")
    advice = _fix(_PASSING_PULLS, cause)
    if not advice and (fix := _fix(_FINAL_PULLS, cause)):
        return Failure(f"The cluster can't pull {image}. {quoted(_gist(said))} {fix}", is_of_an_image=True)
    said = re.sub(r"[0-9.]+:[0-9]+->", "", _gist(said))  # the node's own port is another each time
    words = ("The pull has failed, and is being tried again.", quoted(said), advice)
    return Holdup(f"its image {image.partition('@')[0]}", " ".join(filter(None, words)), is_blocked)


def _fix(fixes: dict[str, str], said: str) -> str:
    return next((fix for sign, fix in fixes.items() if re.search(sign, said, re.IGNORECASE)), "")


def _is_of_the_node(event: Object) -> bool:
    is_of_the_pod = (event.get("involvedObject") or {}).get("kind") == "Pod"
    return is_of_the_pod and event.get("reason") not in ("Scheduled", "FailedToRetrieveImagePullSecret")


def _is_being_filled(pod: Object) -> bool:
    return any("running" in each.get("state", {}) for each in init_statuses(pod))
