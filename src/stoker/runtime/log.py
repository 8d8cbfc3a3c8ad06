"""The container's log, with no secret's value in it."""

import sys
from contextlib import suppress

from stoker.core.masking import GOES_ON, Mask
from stoker.gateway.failures import Failure


class Log:
    def __init__(self) -> None:
        self.mask = Mask()
        self._unfinished = ""

    def event(self, text: str, *, is_warning: bool = False) -> None:
        self._write(self.mask.apply(f"stoker: {text}\n"))

    def failure(self, failure: Failure) -> None:
        if lines := failure.lines():
            self.event("\n".join(lines))

    def output(self, line: str) -> None:
        if line.endswith(GOES_ON):
            safe, self._unfinished = self.mask.apply_to_start(self._unfinished + line.removesuffix(GOES_ON))
            self._write(safe)
        else:
            self._write(self.mask.apply(f"{self._unfinished}{line}\n"))
            self._unfinished = ""

    def progress(self, what: str, done: int, total: int) -> None:
        pass

    def _write(self, text: str) -> None:
        with suppress(OSError):
            print(text, end="", file=sys.stderr, flush=True)
