"""Pieces of JSON Schema. They are as lenient as the readers, so that an editor never marks what Stoker accepts."""

from collections.abc import Iterable
from typing import Any

from stoker.spec.reading.values import BOOLEANS

Shape = dict[str, Any]


def either(*shapes: Shape) -> Shape:
    return {"anyOf": [option for shape in shapes for option in shape.get("anyOf", [shape])]}


def list_of(shape: Shape) -> Shape:
    return {"type": "array", "items": shape}


def integer(least: int, most: int) -> Shape:
    as_text = {"type": "string", "pattern": r"^\s*[+-]?[0-9]+(\.0*)?\s*$"}
    return either({"type": "integer", "minimum": least, "maximum": most}, as_text)


def choice(words: Iterable[str]) -> Shape:
    return either({"enum": list(map(str, words))}, _spelled_freely(words))


def _spelled_freely(words: Iterable[str]) -> Shape:
    # JSON Schema's patterns have no flag to ignore case.
    patterns = ("".join("[ _-]" if char in "_-" else f"[{char}{char.upper()}]" for char in word) for word in words)
    return {"type": "string", "pattern": rf"^\s*({'|'.join(patterns)})\s*$"}


TEXT: Shape = {"type": "string"}
SCALAR = either(TEXT, {"type": "number"}, {"type": "boolean"})
ONE_OR_MORE = either(SCALAR, list_of(SCALAR))
NUMBER = either({"type": "number", "minimum": 0}, TEXT)
BOOLEAN = either({"type": "boolean"}, _spelled_freely(BOOLEANS))
SIZE: Shape = {"type": "string", "pattern": r"^\s*[0-9.]+\s*[kKmMgGtT][iI]?[bB]?\s*$", "examples": ["512MiB", "2GiB"]}
DURATION: Shape = {"type": "string", "pattern": "[a-zA-Z]", "examples": ["90s", "10m", "1h30m", "2d", "never"]}
