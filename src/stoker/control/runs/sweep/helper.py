"""The process that does a sweep's heavy or unbounded work, so that the server never imports Optuna or waits for it."""

import asyncio
import importlib.util
import os
import sys
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from stoker.control.runs.sweep.questions import Answer, Asking, Question
from stoker.extras import how_to_install
from stoker.spec.errors import SpecError
from stoker.spec.runs.sweep import Method, SweepSpec

_IDLE_SECONDS = 10
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_T = TypeVar("_T")


def require_optuna(sweep: SweepSpec) -> None:
    if sweep.method != Method.GRID or sweep.prune:
        importlib.invalidate_caches()  # it may have been installed since the last look
        if not importlib.util.find_spec("optuna"):
            raise SpecError(f"The server needs Optuna for this. {how_to_install('sweeps')}")


class Helper:
    """It remembers nothing, so it is started when it is needed, and ended when idle. One question at a time."""

    def __init__(self, sweep: dict[str, Any]) -> None:
        self._sweep = sweep
        self._process: asyncio.subprocess.Process | None = None
        self._idling: asyncio.TimerHandle | None = None

    async def ask(self, question: Question, answer_type: type[_T]) -> _T:
        """Raises SpecError."""
        line = msgspec.json.encode(Asking(self._sweep, question)) + b"\n"
        try:
            reply = await self._exchange(line) or await self._exchange(line)  # it may have been killed for memory
        except OSError as error:
            raise SpecError(f"The sweep's helper process can't be started: {error}.") from None
        if not reply:
            raise SpecError("The sweep's helper process ends without an answer. The server's own output may say why.")
        answer = msgspec.json.decode(reply, type=Answer)
        if answer.problem:
            raise SpecError(answer.problem)
        return msgspec.convert(answer.value, answer_type)

    def close(self) -> None:
        if self._idling:
            self._idling.cancel()
        if self._process:
            with suppress(ProcessLookupError):
                self._process.kill()
        self._process = None

    async def _exchange(self, line: bytes) -> bytes:
        """Empty if the process has ended."""
        if self._idling:
            self._idling.cancel()
        reply = b""
        try:
            if not self._process or self._process.returncode is not None:
                self._process = await _start()
            assert self._process.stdin
            assert self._process.stdout
            with suppress(ConnectionError, RuntimeError):  # uvloop's word for a pipe that has closed
                self._process.stdin.write(line)
                reply = await self._process.stdout.readline()
        finally:
            if not reply.endswith(b"\n"):  # or a late answer would be taken for the next question's
                reply = b""
                self.close()
        self._idling = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self.close)
        return reply


async def _start() -> asyncio.subprocess.Process:
    """It ends with its input, and so with the server."""
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __package__),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env=os.environ | _ONE_THREAD,
        start_new_session=True,
        limit=16 << 20,
    )
