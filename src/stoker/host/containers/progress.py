"""How far a pull has come, read from what the engines draw on a terminal."""

import pty
import re
import termios
from collections.abc import Callable

Progress = Callable[[str, int, int], None]  # what is going on, bytes done, bytes in all

_LAYER = re.compile(r"(?:Copying blob (?:sha256:)?(?P<blob>[0-9a-f]{12})\w*|(?P<layer>[0-9a-f]{12}):)(?P<state>.*)")
_SIZES = re.compile(r"([\d.]+) ?([kKMGT]?i?)[Bb] ?/ ?([\d.]+) ?([kKMGT]?i?)[Bb]")
_DONE = re.compile(r"complete|Already exists|Extracting|Verifying|done|skipped")
_BREAKS = re.compile(rb"[\r\n]")
_TERMINAL_SIZE = (200, 200)  # rows and columns, so that no line is cut


def open_terminal() -> tuple[int, int]:
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, _TERMINAL_SIZE)
    return ours, theirs


class PullMeter:
    """An engine tells a layer's size only when it starts on it, so the total grows. Podman's service tells none."""

    def __init__(self, reference: str, progress: Progress) -> None:
        self._reference = reference
        self._progress = progress
        self._unread = b""
        self._bytes: dict[str, tuple[int, int]] = {}
        self._done: set[str] = set()
        progress(f"Pulling {reference}", 0, 0)

    def feed(self, data: bytes) -> None:
        *lines, self._unread = _BREAKS.split(self._unread[-1000:] + data)
        if matches := [match for line in lines if (match := _LAYER.search(line.decode(errors="replace")))]:
            for match in matches:
                self._note(match["blob"] or match["layer"], match["state"])
            done, total = map(sum, zip(*self._bytes.values(), strict=True))
            layers = "" if total else f": {len(self._done)} of {len(self._bytes)} layers done"
            self._progress(f"Pulling {self._reference}{layers}", done, total)

    def _note(self, layer: str, state: str) -> None:
        done, total = self._bytes.get(layer, (0, 0))
        if sizes := _SIZES.search(state):
            done, total = _bytes(sizes[1], sizes[2]), _bytes(sizes[3], sizes[4])
        if _DONE.search(state):
            self._done.add(layer)
        self._bytes[layer] = (total if layer in self._done else min(done, total), total)


def _bytes(number: str, prefix: str) -> int:
    power = " KMGT".index(prefix[:1].upper() or " ")
    return int(float(number) * (1024 if prefix.endswith("i") else 1000) ** power)
