"""A run's parameters. They reach its commands as variables, so a value is never shell text."""

import re
from collections.abc import Mapping

from stoker.spec.errors import Collector, SpecError, did_you_mean, shown
from stoker.spec.reading import shapes
from stoker.spec.reading.keys import Key
from stoker.spec.reading.values import read_text, refuse_too_many, require_utf8

_NAME = r"[A-Za-z][A-Za-z0-9_-]{0,62}"
_MOST = 100
_LONGEST_VALUE = 8 << 10


def variable_for(prefix: str, name: str) -> str:
    return f"STOKER_{prefix}_{name.upper().replace('-', '_')}"


def check_parameter_names(names: Mapping[str, object], found: Collector) -> None:
    refuse_too_many(len(names), _MOST)
    variables: dict[str, str] = {}
    for name in names:
        if not re.fullmatch(_NAME, name):
            found.add(f"{shown(name)} can't name a parameter. Use up to 63 letters, digits, - and _.", name)
        elif (other := variables.setdefault(variable := variable_for("PARAM", name), name)) != name:
            found.add(f"Both this and `{other}` would be ${variable}. Rename one.", name)


def read_value(value: object) -> str:
    text = read_text(value)
    require_utf8(text, f"The value {shown(text)}")
    if "\0" in text or len(text.encode()) > _LONGEST_VALUE:
        raise SpecError(f"A parameter holds up to {_LONGEST_VALUE >> 10} KiB, and no NUL. Put more in a file.")
    return text


def with_defaults(declared: Mapping[str, str | None], given: Mapping[str, str], owner: str) -> dict[str, str]:
    for name in sorted(given.keys() - declared.keys()):
        others = f"It has {', '.join(declared)}." if declared else "Declare it under `parameters`."
        raise SpecError(f"{owner} has no parameter {shown(name)}.{did_you_mean(name, declared)} {others}")
    if lacking := [name for name, default in declared.items() if default is None and name not in given]:
        raise SpecError(f"{owner} needs a value for {', '.join(lacking)}. Give it with --param {lacking[0]}=VALUE.")
    return {name: read_value(given.get(name, default)) for name, default in declared.items()}


def _read_parameters(data: object) -> dict[str, str | None]:
    if not isinstance(data, dict):
        raise SpecError("Write one `name: default` on each line, with no dash. One with no default has to be given.")
    found, defaults = Collector(), {}
    check_parameter_names(data, found)
    for name, default in data.items():
        with found.at(name):
            defaults[name] = None if default is None else read_value(default)
    found.raise_any()
    return defaults


PARAMETERS = Key(
    _read_parameters,
    {
        "type": "object",
        "propertyNames": {"pattern": f"^{_NAME}$"},
        "additionalProperties": shapes.either(shapes.SCALAR, {"type": "null"}),
    },
    "Names with their defaults; one with none has to be given. Each reaches the command as $STOKER_PARAM_NAME.",
)
