"""`env` and `secrets`. No message here quotes a value: people put passwords in both."""

import re

from stoker.spec.errors import Collector, SpecError
from stoker.spec.names import VARIABLE_PATTERN, VARIABLE_RULE, parse_variable_name
from stoker.spec.reading.values import read_list, read_text, refuse_too_many

_NOT_A_NAME = f"This takes a secret's name. {VARIABLE_RULE} Store its value with `stoker secret set NAME`."


def read_env(value: object) -> dict[str, str]:
    if not isinstance(value, dict):
        raise SpecError("Write one `NAME: value` on each line under `env`, with no dash and no `=`.")
    found, variables = Collector(), {}
    for name, item in _named(value, found).items():
        with found.at(name):
            if item is None:
                raise SpecError('This variable has no value. For an empty one write "", and quote a value with a #.')
            variables[name] = read_text(item)
    found.raise_any()
    return variables


def read_secrets(value: object) -> dict[str, str]:
    """Each variable, with the name of the secret that fills it."""
    found, secrets = Collector(), {}
    entries = value if isinstance(value, dict) else dict.fromkeys(read_list(value, _read_secret_name))
    for name, item in _named(entries, found).items():
        with found.at(name):
            secrets[name] = name if item is None else _read_secret_name(item)
    found.raise_any()
    return secrets


def refuse_variables_in_both(entries: dict[str, object], found: Collector) -> None:
    """Goes by the plain data, so that it can tell when either has other mistakes."""
    env, secrets = entries.get("env"), entries.get("secrets")
    for name in secrets if isinstance(secrets, dict | list) else [secrets]:
        if isinstance(env, dict) and _is_name(name) and name in env:
            found.add(f"{name} is in both `env` and `secrets`. Keep one of the two.", "env", str(name))


def _named(entries: dict[str, object], found: Collector) -> dict[str, object]:
    refuse_too_many(len(entries))
    named = {}
    for name, item in entries.items():
        if name == "CUDA_VISIBLE_DEVICES":
            found.add("Stoker sets this for each replica. To limit the choice, set `cards` on the pool.", name)
        elif run_together := re.match(r"([\w.-]{0,128}+)\S*?[\s=:]", name):  # a path would give the value away
            found.add(f"Write `{run_together[1]}: value`, with no space in the name, and one after the colon.")
        else:
            with found.at(name):
                named[parse_variable_name(name)] = item
    return named


def _is_name(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(VARIABLE_PATTERN, value))


def _read_secret_name(value: object) -> str:
    if not _is_name(value):
        raise SpecError(_NOT_A_NAME)
    return str(value)
