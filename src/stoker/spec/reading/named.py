"""A key that holds several things of one kind, each under its name."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from stoker.spec.errors import Collector, SpecError
from stoker.spec.names import NAME_PATTERN, parse_name
from stoker.spec.reading import shapes
from stoker.spec.reading.keys import Key, Keys
from stoker.spec.reading.values import refuse_too_many

_MOST_MISTAKES = 10_000
_T = TypeVar("_T")


def _read_named(data: object, read: Callable[[object, str], _T], keys: Keys, most: int) -> dict[str, _T]:
    layout = f"Give {keys.owner}'s name as a key, with no dash, and indent `{keys.example}` under it."
    if not isinstance(data, dict):
        raise SpecError(layout)
    refuse_too_many(len(data), most)
    found, named = Collector(), {}
    for name, item in data.items():
        if name in keys.known and not isinstance(item, dict | None):
            found.add(f"`{name}` is a key of {keys.owner}, but stands where a name should. {layout}", name)
            continue
        with found.at(name):
            parse_name(name)
        with found.at(name):
            named[name] = read(item, name)
        if len(found.mistakes) > _MOST_MISTAKES:
            found.add(f"There are over {_MOST_MISTAKES:,} mistakes, so the rest was not read.", name)
            break
    found.raise_any()
    return named


def named(read: Callable[[object, str], object], keys: Keys, most: int, each: shapes.Shape, description: str) -> Key:
    schema = {"type": "object", "propertyNames": {"pattern": f"^{NAME_PATTERN}$"}, "additionalProperties": each}
    return Key(partial(_read_named, read=read, keys=keys, most=most), schema, description)
