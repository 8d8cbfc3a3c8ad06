"""Makers of the keys that several sections have."""

from collections.abc import Callable
from enum import StrEnum
from functools import partial

from stoker.spec.names import VARIABLE_PATTERN
from stoker.spec.reading import shapes
from stoker.spec.reading.keys import Key
from stoker.spec.reading.values import read_boolean, read_choice, read_integer, read_text
from stoker.spec.units import parse_duration, unless_never
from stoker.spec.variables import read_env, read_secrets

_VARIABLES = {"type": "object", "propertyNames": {"pattern": f"^{VARIABLE_PATTERN}$"}}


def text(parse: Callable[[str], object], description: str, schema: shapes.Shape = shapes.SCALAR) -> Key:
    return Key(lambda value: parse(read_text(value)), schema, description)


def duration(description: str) -> Key:
    return text(parse_duration, description, shapes.DURATION)


def limit(description: str) -> Key:
    """A duration that is None for `never`."""
    return text(lambda written: unless_never(parse_duration(written)), description, shapes.DURATION)


def integer(least: int, most: int, description: str) -> Key:
    return Key(partial(read_integer, least=least, most=most), shapes.integer(least, most), description)


def choice(words: type[StrEnum], description: str) -> Key:
    return Key(partial(read_choice, words=words), shapes.choice(words), description)


def boolean(description: str) -> Key:
    return Key(read_boolean, shapes.BOOLEAN, description)


def variables(description: str) -> Key:
    return Key(read_env, {**_VARIABLES, "additionalProperties": shapes.SCALAR}, description)


SECRETS = Key(
    read_secrets,
    shapes.either(shapes.ONE_OR_MORE, {**_VARIABLES, "additionalProperties": {"type": ["string", "null"]}}),
    "Secrets to set as variables: a list of names, or VARIABLE: NAME.",
)
