"""Readers of single values and lists. A number may arrive as text, and text as a number: YAML leaves that open."""

import re
from collections.abc import Callable
from enum import StrEnum
from typing import TypeVar

from stoker.spec.errors import Collector, SpecError, did_you_mean, shown

MOST_ENTRIES = 1000
BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

_T = TypeVar("_T")
_Word = TypeVar("_Word", bound=StrEnum)


def read_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool | int | float):
        return str(value).lower()
    if value is None:
        raise SpecError("This has no value. Give one, or leave it out.")
    raise SpecError(f"{shown(value)} can't go here. Give one value, in quotes if it has brackets or a colon.")


def read_boolean(value: object) -> bool:
    word = read_text(value).strip().lower()
    if word not in BOOLEANS:
        raise SpecError(f"{shown(value)} is not true or false.{did_you_mean(word, ['true', 'false'])}")
    return BOOLEANS[word]


def read_integer(value: object, least: int, most: int) -> int:
    match = re.fullmatch(r"\s*([+-]?[0-9]{1,15})(\.0*)?\s*", read_text(value))
    if not match or not least <= int(match[1]) <= most:
        raise SpecError(f"{shown(value)} is not a whole number from {least:,} to {most:,}.")
    return int(match[1])


def read_decimal(value: object) -> float | None:
    """None if the value is not a number of zero or more."""
    text = read_text(value).strip()
    return float(text) if re.fullmatch(r"\+?([0-9]{1,15}\.?|[0-9]{0,15}\.[0-9]+)([eE][+-]?[0-9]{1,2})?", text) else None


def read_choice(value: object, words: type[_Word]) -> _Word:
    text = read_text(value)
    for word in words:
        if word.replace("_", "-") == re.sub(r"[\s_]", "-", text.strip().lower()):
            return word
    raise SpecError(f"{shown(value)} is not one of {', '.join(words)}.{did_you_mean(text, words)}")


def matching(pattern: str, what: str) -> Callable[[str], str]:
    """A parser of text that must fit the pattern. `what` follows "is not", and may go on to give the fix."""

    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text.strip(), re.ASCII):
            raise SpecError(f"{shown(text)} is not {what}.")
        return text.strip()

    return parse


def read_list(value: object, read: Callable[[object], _T]) -> tuple[_T, ...]:
    """One value stands for a list of one."""
    if not isinstance(value, list):
        return (read(value),)
    refuse_too_many(len(value))
    found, items = Collector(), []
    for index, item in enumerate(value):
        with found.at(index):
            items.append(read(item))
    found.raise_any()
    return tuple(items)


def refuse_too_many(entries: int, most: int = MOST_ENTRIES) -> None:
    if entries > most:
        raise SpecError(f"This has {entries:,} entries, and the limit is {most:,}.")


def require_utf8(text: str, what: str) -> None:
    """Python keeps the other bytes of an argument, a variable or a path as halves of surrogate pairs."""
    if re.search("[\ud800-\udfff]", text):
        raise SpecError(f"{what} is not UTF-8, so Stoker can't store it. Change it.")
