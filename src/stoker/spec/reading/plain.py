"""The bounds on plain data. It may come from the network, and it ends up in a database, a shell and a terminal."""

import re
from collections.abc import Callable
from typing import TypeVar

from stoker.spec.errors import Collector, Mistake, Mistakes

MOST_DEPTH = 20
MOST_VALUES = 500_000
MOST_CHARACTERS = 16_000_000
LONGEST_TEXT = 32_000  # at four bytes each, still within Linux's limit for one argument or variable
TOO_DEEP = f"This is nested more than {MOST_DEPTH} levels deep. Check the brackets and the indentation."
TOO_MUCH = (
    f"With its aliases written out, this is more than the limit of {MOST_VALUES:,} values or "
    f"{MOST_CHARACTERS:,} characters. Split it into several projects."
)

_NOT_TEXT = re.compile("[\x00\ud800-\udfff]")
_T = TypeVar("_T")


def read_plain(data: object, read: Callable[[object], _T]) -> _T:
    """Gives `read` only values that are safe to handle, and raises its mistakes together with the unsafe ones."""
    screen = _Screen()
    safe = screen.copy(data, ())
    found = Collector()
    with found.at():
        result = read(safe)
    unsafe = {mistake.path for mistake in screen.found.mistakes}
    screen.found.mistakes += [mistake for mistake in found.mistakes if mistake.path not in unsafe]
    screen.found.raise_any()
    return result


class _Screen:
    def __init__(self) -> None:
        self.found = Collector()
        self._values = self._characters = 0

    def copy(self, value: object, path: tuple[str | int, ...]) -> object:
        self._values += 1
        if len(path) > MOST_DEPTH:
            raise Mistakes([Mistake(path[:3], TOO_DEEP)])
        if self._values > MOST_VALUES or self._characters > MOST_CHARACTERS:
            raise Mistakes([Mistake((), TOO_MUCH)])
        if isinstance(value, dict):
            entries = ((self._text(str(key), path), item) for key, item in value.items())
            return {key: self.copy(item, (*path, key)) for key, item in entries}
        if isinstance(value, list | tuple):
            return [self.copy(item, (*path, index)) for index, item in enumerate(value)]
        if isinstance(value, str):
            return self._text(value, path)
        if value is None or (isinstance(value, int | float) and abs(value) < 1e18):
            return value
        self.found.add("This is not text or a number of up to 18 digits. Put it in quotes.", *path)
        return ""

    def _text(self, text: str, path: tuple[str | int, ...]) -> str:
        self._characters += len(text)
        if len(text) > LONGEST_TEXT:
            self.found.add(f"This is longer than the limit of {LONGEST_TEXT:,} characters. Keep it in a file.", *path)
            text = text[:LONGEST_TEXT]
        elif _NOT_TEXT.search(text):
            self.found.add("This has a NUL character or half of a surrogate pair. Take it out.", *path)
        return _NOT_TEXT.sub("\ufffd", text)
