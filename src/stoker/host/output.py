"""Cuts what a process prints into lines of a bounded length."""

from collections.abc import Callable

from stoker.core.masking import GOES_ON

_LONGEST_LINE = 16 << 10


class Lines:
    def __init__(self, on_line: Callable[[str], None]) -> None:
        self._on_line = on_line
        self._unread = b""

    def feed(self, data: bytes) -> None:
        """No data means the end, at which an unfinished line is passed on."""
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            self._on_line(_last_state(line))
        if len(self._unread) > _LONGEST_LINE:
            self._on_line(_last_state(self._unread[:-1]) + GOES_ON)
            self._unread = self._unread[-1:]
        if self._unread and not data:
            self._on_line(_last_state(self._unread))
            self._unread = b""


def _last_state(line: bytes) -> str:
    """Of a progress bar."""
    return line.rstrip(b"\r").rpartition(b"\r")[2].decode(errors="replace")
