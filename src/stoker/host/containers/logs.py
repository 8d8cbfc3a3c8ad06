"""Passes on each line of a container's log once, however often the log is read and whichever server reads it."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from stoker.core.masking import GOES_ON
from stoker.host.containers.program import Program
from stoker.host.output import Lines

_TIME = rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)"
_STAMP = re.compile(rb"(%b) " % _TIME)
_STAMP_IN_A_BAR = re.compile(rb"\r%b " % _TIME)
_SHORTEST_PART = 8 << 10  # engines store a longer line in parts, and stamp each
_LONGEST_PIECE = 256 << 10

# The newest line's time in microseconds, and how many lines had that time. Podman's service tells only seconds.
Position = tuple[int, int]


class Log:
    def __init__(
        self, program: Program, container: str, bookmark: Path, prefix: str, on_line: Callable[[str], None]
    ) -> None:
        self._program = program
        self._container = container
        self._bookmark = bookmark
        self._prefix = self._next_prefix = prefix
        self._on_line = on_line
        self._lines = Lines(self._tell)
        self._position: Position = (0, 0)
        with suppress(OSError, ValueError):
            time, count = map(int, bookmark.read_text().split())
            self._position = (time, count)

    async def read(self, follow: bool) -> None:
        """From where the last reading stopped. Following returns when the container ends. Raises EngineError."""
        reading = Reading(self._position)
        since = [f"--since={self._position[0] // 10**6 - 1}"] if self._position[0] else []

        def pass_on(text: bytes) -> None:
            if text:
                self._position = reading.position
                self._save()
                self._lines.feed(text)

        arguments = ["logs", "--timestamps", *since, *["--follow"] * follow, self._container]
        await self._program.stream("read a container's log", arguments, lambda data: pass_on(reading.feed(data)))
        if not follow:
            pass_on(reading.end())

    def _tell(self, line: str) -> None:
        self._on_line(self._next_prefix + line)
        self._next_prefix = "" if line.endswith(GOES_ON) else self._prefix

    def _save(self) -> None:
        with suppress(OSError):  # at worst, lines are repeated
            descriptor = os.open(self._bookmark, os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                os.write(descriptor, b"%20d %20d" % self._position)
            finally:
                os.close(descriptor)


class Reading:
    """Takes the output of `logs --timestamps`, and gives what the container wrote after a position."""

    def __init__(self, start: Position) -> None:
        self.position = start
        self._start_time, self._repeats = start
        self._unread = b""
        self._stamp = b""  # of the line that is being read, unless that is not to be passed on
        self._is_within_a_line = False

    def feed(self, data: bytes) -> bytes:
        *lines, self._unread = (self._unread + data).split(b"\n")
        pieces = [line + b"\n" for line in lines]
        if len(self._unread) > _LONGEST_PIECE:
            pieces.append(self._unread)
            self._unread = b""
        return b"".join(map(self._new_text, pieces))

    def end(self) -> bytes:
        return self.feed(b"\n") if self._unread else b""

    def _new_text(self, piece: bytes) -> bytes:
        is_long = self._is_within_a_line or len(piece) > _SHORTEST_PART
        if not self._is_within_a_line:
            stamp = _STAMP.match(piece)  # the engine's own complaints have none
            self._stamp = stamp[0] if stamp and self._is_new(stamp[1]) else b""
            piece = piece[len(self._stamp) :]
        self._is_within_a_line = not piece.endswith(b"\n")
        if not self._stamp:
            return b""
        return _STAMP_IN_A_BAR.sub(b"\r", piece.replace(self._stamp, b"") if is_long else piece)

    def _is_new(self, stamp: bytes) -> bool:
        time = round(datetime.fromisoformat(stamp.decode()).timestamp() * 10**6)
        if time < self._start_time:
            return False
        if time == self._start_time and self._repeats:
            self._repeats -= 1
            return False
        newest, count = self.position
        self.position = (time, 1) if time > newest else (newest, count + (time == newest))
        return True
