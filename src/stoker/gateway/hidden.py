"""Tells whether a path could reach one of a server's hidden routes. Servers differ in how they read a path, so every
reading counts."""

import re
import unicodedata
from functools import lru_cache
from urllib.parse import unquote

_MOST_DECODINGS = 3
_END = re.compile(r"[?#\0]")  # of the path, for some servers


def could_reach(path: bytes, prefix: bytes, hidden: tuple[str, ...]) -> bool:
    text = path.decode(errors="replace")
    for _ in range(_MOST_DECODINGS):
        if _names_one(unicodedata.normalize("NFKC", text), prefix.decode("latin-1"), hidden):
            return True
        if (decoded := unquote(text)) == text:
            return False
        text = decoded
    return True


def _names_one(path: str, prefix: str, hidden: tuple[str, ...]) -> bool:
    if ".." in _steps(_END.sub("/", path)):  # where that leads depends on the server, and no client sends it
        return True
    steps, before = _steps(_END.split(path, maxsplit=1)[0]), _steps(prefix)
    readings = [steps]
    if re.match(r"[/\\]{2}", path):  # taken for //host/path
        readings.append(steps[1:])
    routes = _all_steps(hidden)
    # A server that is told its prefix takes it off, with what the public address has before it and no eye for slashes.
    is_prefixed = bool(before) and "".join(steps).endswith(tuple("".join(before + route) for route in routes))
    return is_prefixed or not routes.isdisjoint(readings)


@lru_cache(maxsize=256)
def _all_steps(hidden: tuple[str, ...]) -> frozenset[tuple[str, ...]]:
    return frozenset(_steps(unicodedata.normalize("NFKC", unquote(path))) for path in hidden)


def _steps(path: str) -> tuple[str, ...]:
    steps = (re.sub(r"[\s\x00-\x1f]", "", step.partition(";")[0]) for step in re.split(r"[/\\]", path.casefold()))
    return tuple(step for step in steps if step not in ("", "."))
