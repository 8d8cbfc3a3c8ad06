"""Runs a build's commands, each in a process group that ends with the command, and with the server."""

import asyncio
import os
import re
import signal
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from stoker.host.output import Lines
from stoker.host.process import Lifeline
from stoker.worker import lifeline

_LAUNCHER = """
import os, runpy, signal, sys
_, module, descriptor, *command = sys.argv
runpy.run_path(module)["hold"](int(descriptor))
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
try:
    os.execv(command[0], command)
except OSError as error:
    sys.exit(f"{command[0]}: {error.strerror}")
"""
_KEPT_LINES = 2000
_LAST_OUTPUT_SECONDS = 2
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_ERROR = re.compile(r"\s*(error\b|critical\b|\u00d7|\w+Error:)")


@dataclass(frozen=True)
class Result:
    code: int
    lines: list[str]

    def tail(self) -> str:
        return _indented([line for line in self.lines if line.strip()][-8:])

    def error(self) -> str:
        """From where an installer begins to say what went wrong."""
        lines = [line for line in self.lines if line.strip()]
        start = next((number for number, line in enumerate(lines) if _ERROR.match(line)), None)
        if start is None:
            return self.tail()
        return _indented(lines[start:] if len(lines) - start <= 12 else [*lines[start : start + 3], "…", *lines[-8:]])


@dataclass(frozen=True)
class Commands:
    folder: Path
    say: Callable[[str], None]

    async def run(self, command: list[str], variables: dict[str, str], *, quietly: bool = False) -> Result:
        output = _Output(None if quietly else self.say)
        ours, theirs = os.pipe()
        tie = Lifeline()
        pipe, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: output, os.fdopen(ours, "rb", 0))
        try:
            try:
                process = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-I", "-S", "-c", _LAUNCHER, lifeline.__file__, str(tie.read_end), *command),
                    pass_fds=[tie.read_end],
                    stdin=asyncio.subprocess.DEVNULL,
                    stdout=theirs,
                    stderr=theirs,
                    env=variables,
                    cwd=self.folder,
                    start_new_session=True,
                )
            finally:
                os.close(theirs)
            try:
                code = await process.wait()
            except asyncio.CancelledError:
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
                raise
            tie.cut()  # ends what it left in the background, which would keep the output open
            await asyncio.wait([output.ended], timeout=_LAST_OUTPUT_SECONDS)
        finally:
            tie.cut()
            pipe.close()
        return Result(code, list(output.lines))


def _indented(lines: list[str]) -> str:
    return "\n".join(f"  {line}" for line in lines)


class _Output(asyncio.Protocol):
    def __init__(self, say: Callable[[str], None] | None) -> None:
        self.lines: deque[str] = deque(maxlen=_KEPT_LINES)
        self.ended = asyncio.get_running_loop().create_future()
        self._say = say
        self._cutter = Lines(self._take)

    def data_received(self, data: bytes) -> None:
        self._cutter.feed(data)

    def connection_lost(self, error: Exception | None) -> None:
        self._cutter.feed(b"")
        self.ended.set_result(None)

    def _take(self, line: str) -> None:
        self.lines.append(line := _COLOUR.sub("", line))
        if self._say and line.strip():
            self._say(line)
