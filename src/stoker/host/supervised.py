"""The server's handle on a process tree that runs under a supervisor."""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from stoker.host.process import Lifeline
from stoker.host.running import Launch

_SUPERVISOR = str(Path(__file__).with_name("supervisor.py"))
_KILL_SECONDS = 10


class Supervised:
    def __init__(self, process: asyncio.subprocess.Process, lifeline: Lifeline) -> None:
        self.pid = process.pid
        self._process = process
        self._lifeline = lifeline
        self.code = asyncio.create_task(self._reap())  # done once the whole tree has gone

    @classmethod
    async def start(cls, launch: Launch, stdin: int, stdout: int, stderr: int, *, is_server: bool) -> "Supervised":
        lifeline = Lifeline()
        try:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", "-S", _SUPERVISOR, str(lifeline.read_end), "server" if is_server else "task"),
                *launch.arguments,
                pass_fds=[lifeline.read_end],
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                env=launch.env,
                cwd=launch.folder,
                start_new_session=True,
            )
        except BaseException:
            lifeline.cut()
            raise
        return cls(process, lifeline)

    async def stop(self, grace: float) -> None:
        try:
            if grace and not self.code.done():
                with suppress(ProcessLookupError):
                    self._process.terminate()
                await asyncio.wait([self.code], timeout=grace)
        finally:
            self._lifeline.cut()
        await asyncio.wait([self.code], timeout=_KILL_SECONDS)

    async def _reap(self) -> int:
        code = await self._process.wait()
        self._lifeline.cut()
        if code < 0:  # the supervisor itself was killed, and its group is all that can still be found
            with suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)
        return code
