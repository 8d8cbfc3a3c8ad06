"""What is sound in a file that has mistakes, so that the later checks can add theirs to the same report."""

from collections.abc import Iterable
from typing import Any

from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import Mistake, Mistakes
from stoker.spec.project import Project, parse_project

_ANY_MODEL = "any.module:Model"  # one that needs no file
# Without one of these, the others could be taken for mistakes.
_GROUPS = (
    {"model", "files", "task", "dtype", "trust_remote_code"},
    {"schedule", "off_hours", "sleep_after", "replicas"},
)
_ROUNDS = 3


def salvage(data: Any, mistakes: Iterable[Mistake]) -> tuple[dict[str, Any], Project] | None:
    for _ in range(_ROUNDS):
        if not isinstance(data, dict) or not isinstance(data.get("endpoints"), dict):
            return None
        data = _without(data, mistakes)
        try:
            return data, parse_project(data)
        except Mistakes as error:  # one in an anchor was named for only one of its places
            mistakes = error.mistakes
    return None


def _without(data: dict[str, Any], mistakes: Iterable[Mistake]) -> dict[str, Any]:
    endpoints = {name: dict(keys) for name, keys in data["endpoints"].items() if isinstance(keys, dict)}
    sound = {**data, "endpoints": endpoints}
    for mistake in mistakes:
        match mistake.path:
            case ["endpoints", name, key, *_] if name in endpoints:
                faulty = next((group for group in _GROUPS if key in group), {key})
                if key not in EndpointSpec.model_fields:  # it may have been meant as any of them
                    faulty = faulty | _GROUPS[1]
                endpoints[name] = {"model": _ANY_MODEL} | {k: v for k, v in endpoints[name].items() if k not in faulty}
            case ["endpoints", name, *_]:
                endpoints.pop(name, None)
            case [section, *_] if section != "endpoints":
                # It may have been meant as the project or its pools, on which the server's verdicts depend.
                return {}
    return sound
