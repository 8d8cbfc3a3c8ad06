"""Tells whether a path could reach one of a server's hidden routes. Servers differ in how they read a path, so every
reading counts."""

import re
import unicodedata
from functools import lru_cache
from urllib.parse import unquote

_MOST_DECODINGS = 3


def could_reach(path: bytes, prefix: bytes, hidden: tuple[str, ...]) -> bool:
    text = path.decode(errors="replace")
    for _ in range(_MOST_DECODINGS):
        if _names_one(text, prefix.decode("latin-1"), hidden):
            return True
        if (decoded := unquote(text)) == text:
            return False
        text = decoded
    return True


def _names_one(path: str, prefix: str, hidden: tuple[str, ...]) -> bool:
    steps, before = _steps(path), _steps(prefix)
    if ".." in steps:  # where that leads depends on the server, and no client sends it
        return True
    readings = [steps]
    if re.match(r"[/\\]{2}", path):  # taken for //host/path
        readings.append(steps[1:])
    if steps[: len(before)] == before:  # a server that is told its prefix takes it off
        readings.append(steps[len(before) :])
    return not _all_steps(hidden).isdisjoint(readings)


@lru_cache(maxsize=256)
def _all_steps(hidden: tuple[str, ...]) -> frozenset[tuple[str, ...]]:
    return frozenset(_steps(unquote(path)) for path in hidden)


def _steps(path: str) -> tuple[str, ...]:
    path = re.split(r"[?#\0]", unicodedata.normalize("NFKC", path).casefold(), maxsplit=1)[0]
    steps = (re.sub(r"[\s\x00-\x1f]", "", step.partition(";")[0]) for step in re.split(r"[/\\]", path))
    return tuple(step for step in steps if step not in ("", "."))
