"""Progress on standard error: one line that is redrawn on a terminal, and a line now and then elsewhere."""

import shutil
import sys
import time

from stoker.cli.text import printable, write
from stoker.spec.units import format_size

_WORTH_A_BAR = 1 << 20
_BAR_WIDTH = 24


class Progress:
    def __init__(self) -> None:
        self._redraws = sys.stderr.isatty()
        self._is_drawn = False
        self._last: tuple[str, str] = ("", "")
        self._last_at = 0.0

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def bytes(self, what: str, done: int, total: int) -> None:
        if total < _WORTH_A_BAR:
            return
        figures = f"{100 * done // total:3}% of {format_size(total)}"
        bar = f"[{'#' * (_BAR_WIDTH * done // total):{_BAR_WIDTH}}] " * self._redraws
        self._show(what, f"{what}: {bar}{figures}", is_due=done == total)

    def status(self, text: str) -> None:
        self._show("", text, is_due=False)

    def hint(self, text: str) -> None:
        """Not worth a line of a log."""
        if self._redraws:
            self._show(text, text, is_due=True)

    def pending(self, text: str) -> None:
        """For one of many quick steps. Only a terminal gets it, and only as often as can be read."""
        if self._redraws:
            self.status(text)

    def clear(self) -> None:
        """Call this before printing anything else."""
        if self._is_drawn:
            write(sys.stderr, "\r\x1b[K")
            self._is_drawn, self._last = False, (self._last[0], "")  # so that the same text is drawn again

    def _show(self, what: str, text: str, is_due: bool) -> None:
        now, pause = time.monotonic(), 0.1 if self._redraws else 2
        if text == self._last[1] or not (is_due or what != self._last[0] or now - self._last_at > pause):
            return
        self._last, self._last_at, self._is_drawn = (what, text), now, self._redraws
        line, width = " ".join(printable(text).splitlines()), shutil.get_terminal_size().columns - 1
        if self._redraws and len(line) > width:
            line = f"{line[: max(0, width - 46)]}...{line[-43:]}"
        write(sys.stderr, f"\r{line}\x1b[K" if self._redraws else line + "\n")
