"""What has changed, in the words of a plan. They never show a value that may be a secret."""

import json
from collections.abc import Mapping
from typing import Any

from stoker.control.endpoints.version import Version
from stoker.spec.errors import without_credentials
from stoker.spec.project import ServerSpec


def pool_differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    def describe(key: str) -> str:
        before, after = old.get(key), new.get(key)
        if key != "env":
            return f"{key}: {shown_setting(before)} -> {shown_setting(after)}"
        before, after = before or {}, after or {}  # its values are often secrets in all but name
        return f"env: {', '.join(sorted(name for name in before | after if before.get(name) != after.get(name)))}"

    return [describe(key) for key in {**old, **new} if key != "budget" and old.get(key) != new.get(key)]


def endpoint_difference(key: str, old: Version, new: Version) -> str:
    before, after = old.record.document.get(key), new.record.document.get(key)
    if key == "env":  # its values are often secrets in all but name
        names = {name for name, _ in old.spec.env.items() ^ new.spec.env.items()}
        return f"env: {', '.join(sorted(names))}"
    if key == "containers":  # they hold `env` too
        members = old.spec.containers, new.spec.containers
        names = {name for name in members[0] | members[1] if members[0].get(name) != members[1].get(name)}
        return f"containers: {', '.join(sorted(names)) or 'their order'}"
    if key == "code" or getattr(old.spec, key) == getattr(new.spec, key):
        pins = [getattr(version.record.pins, key) for version in (old, new)]
        before, after = (pin and (pin.version or pin.key[:12]) for pin in pins)
    return f"{key}: {shown_setting(before)} -> {shown_setting(after)}"


def setting_differences(old: ServerSpec | None, new: ServerSpec | None) -> list[str]:
    """Never from the documents, which may hold credentials."""
    before, after = (spec.described() if spec else [] for spec in (old, new))
    lines = [f"was: {line}" for line in before if line not in after]
    lines += [f"{'now: ' * bool(old)}{line}" for line in after if line not in before]
    return lines or ["a value that is not shown changes"]


def shown_setting(value: object) -> str:
    text = "not set" if value is None else value if isinstance(value, str) else json.dumps(value)
    return without_credentials(text)[:200]
