"""Reads a set of keys, each with a reader of its own, and explains the keys that don't belong."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from stoker.spec.errors import Collector, SpecError, closest, shown
from stoker.spec.reading.values import refuse_too_many

_MOST_KEYS = 100


@dataclass(frozen=True, eq=False)
class Key:
    read: Callable[[Any], object]
    schema: dict[str, Any]
    description: str


@dataclass(frozen=True)
class Keys:
    owner: str  # such as "an endpoint"
    example: str
    known: Mapping[str, Key]
    slips: Mapping[str, str] = field(default_factory=dict)  # ours, each with other tools' names for it
    unsupported: Mapping[str, str] = field(default_factory=dict)  # each with what to do instead

    def entries(self, data: object) -> dict[str, Any]:
        """The keys that are set. One with no value is unset, which is also how a merged key is taken away."""
        if data is None:
            return {}
        if not isinstance(data, dict):
            kind = "a list" if isinstance(data, list) else "a single value"
            raise SpecError(f"This is {kind}, but {self.owner} is made of keys, as in `{self.example}`.")
        refuse_too_many(len(data), _MOST_KEYS)
        return {name: value for name, value in data.items() if value is not None or name not in self.known}

    def read(self, entries: Mapping[str, Any], found: Collector) -> dict[str, Any]:
        """The values of the keys that are right. The others go to `found`."""
        values = {}
        for name, value in entries.items():
            if name in self.known:
                with found.at(name):
                    values[name] = self.known[name].read(value)
            elif name in self.unsupported:
                found.add(f"This version of Stoker doesn't support `{name}`. {self.unsupported[name]}", name)
            else:
                found.add(self._unknown(name), name)
        return values

    def meant(self, name: str) -> str | None:
        slips = {slip: ours for ours, theirs in self.slips.items() for slip in theirs.split()}
        options = {**slips, **{key: key for key in self.known}}
        return options.get(closest(name, options) or "")

    def lacks(self, entries: Mapping[str, Any], key: str) -> bool:
        """A key that is only misspelt has been reported already."""
        unknown = entries.keys() - self.known.keys()
        return key not in entries and not any(self.meant(name.partition(":")[0]) == key for name in unknown)

    def schema(self) -> dict[str, Any]:
        properties = {
            name: {"description": key.description, "anyOf": [*key.schema.get("anyOf", [key.schema]), {"type": "null"}]}
            for name, key in self.known.items()
        }
        return {"type": "object", "properties": properties, "additionalProperties": False}

    def _unknown(self, name: str) -> str:
        problem = f"{shown(name)} is not a key of {self.owner}."
        key, colon, _ = name.partition(":")
        if colon and key in self.known:
            return f"{problem} Put a space after `{key}:`."
        if meant := self.meant(name):
            return f"{problem} Did you mean `{meant}`?"
        return f"{problem} Check its indentation. The keys here are {', '.join(self.known)}."
