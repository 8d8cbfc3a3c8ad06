"""Turns an engine's output into lines."""

import re
from collections.abc import Callable

from stoker.core.masking import GOES_ON

_LONGEST_LINE = 64 << 10
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Lines:
    """A line that is too long comes in parts, each but the last ending in GOES_ON."""

    def __init__(self, on_line: Callable[[str], None]) -> None:
        self._on_line = on_line
        self._unread = b""

    def feed(self, data: bytes) -> None:
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            self._on_line(line.rstrip(b"\r").decode(errors="replace"))
        if len(self._unread) > _LONGEST_LINE:
            self._on_line(self._unread[:-1].decode(errors="replace") + GOES_ON)
            self._unread = self._unread[-1:]

    def end(self) -> None:
        if self._unread:
            self.feed(b"\n")


def plain(line: str) -> str:
    """Without colours, and of a progress bar only its last state."""
    ending = GOES_ON if line.endswith(GOES_ON) else ""
    return _ESCAPES.sub("", line).rstrip("\r").rpartition("\r")[2] + ending
