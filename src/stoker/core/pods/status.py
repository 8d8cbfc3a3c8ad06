"""Reads the API's objects, whose parts are left out while they have nothing to say."""

import re

from stoker.core.pods.draft import Object

_LONGEST_QUOTE = 600


def name_of(thing: Object) -> str:
    return str(thing["metadata"]["name"])


def node_of(pod: Object) -> str:
    return str(pod["spec"].get("nodeName", ""))


def condition(thing: Object, kind: str) -> Object:
    return next((each for each in thing.get("status", {}).get("conditions") or () if each.get("type") == kind), {})


def statuses(pod: Object, key: str = "containerStatuses") -> list[Object]:
    return pod.get("status", {}).get(key) or []


def is_over(pod: Object) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def init_statuses(pod: Object) -> list[Object]:
    """Without those of sidecars, which keep running."""
    sidecars = {each["name"] for each in pod["spec"].get("initContainers", ()) if each.get("restartPolicy")}
    return [each for each in statuses(pod, "initContainerStatuses") if each["name"] not in sidecars]


def holds_room(pod: Object) -> bool:
    return bool(node_of(pod)) and not is_over(pod)


def quoted(message: str, speaker: str = "Kubernetes") -> str:
    """The cluster's own words, as a sentence. The middle of a long one goes, since its cause comes last."""
    text = re.sub(r"[\s\x00-\x1f]+", " ", message).strip().rstrip(".")
    if len(text) > _LONGEST_QUOTE:
        text = f"{text[: _LONGEST_QUOTE // 3]} ... {text[-_LONGEST_QUOTE * 2 // 3 :]}"
    return f"{speaker} says: {text}." if text else ""
