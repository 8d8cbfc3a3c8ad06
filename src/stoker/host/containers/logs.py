"""Passes on each line of a container's log once, however often the log is read and whichever server reads it."""

import os
import re
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from stoker.core.masking import GOES_ON
from stoker.host.containers.program import Program
from stoker.host.output import Lines

_STAMP = re.compile(rb"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)) ")

# The newest entry's time in microseconds, and how many had that time. Podman's service tells only seconds.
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

        def pass_on(packet: bytes) -> None:
            if text := reading.new_text(packet):
                self._position = reading.position
                self._save()
                self._lines.feed(text)

        arguments = ["logs", "--timestamps", *since, *["--follow"] * follow, self._container]
        await self._program.stream("read a container's log", arguments, pass_on, _open_packets)
        if not follow:
            self._lines.feed(b"")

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

    def new_text(self, packet: bytes) -> bytes:
        stamps = map(_STAMP.match, re.findall(rb"[^\n]+\n?", packet))  # the engine's own complaints have none
        return b"".join(stamp.string[stamp.end() :] for stamp in stamps if stamp and self._is_new(stamp[1]))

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


def _open_packets() -> tuple[int, int]:
    """An engine stamps each part of a line, and writes each apart. In a pipe, its stamps would look like the text's."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET if sys.platform == "linux" else socket.SOCK_STREAM)
    return ours.detach(), theirs.detach()
