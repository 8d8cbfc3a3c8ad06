"""Runs the `docker` or `podman` command."""

import asyncio
import fcntl
import os
import shutil
import signal
import tempfile
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from typing import IO

from stoker.background import wait_at_most
from stoker.host.containers.errors import EngineError, EngineUnavailable, explain, hung
from stoker.host.process import Lifeline

PATIENCE = 30.0
_LAST_OUTPUT_SECONDS = 5
_COMPLAINT_BYTES, _COMPLAINT_READS = 8 << 10, 32
_buffer = memoryview(bytearray(256 << 10))  # larger than any packet, of which a shorter read would drop the rest

# Inside a systemd unit, Podman would keep its containers' monitors in the unit's cgroup, to die with the server.
_WITHHELD = ("INVOCATION_ID", "NOTIFY_SOCKET")


def engine_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _WITHHELD}


@dataclass(frozen=True)
class Program:
    name: str  # docker or podman
    address: str | None  # None leaves the choice to the program: for Podman, that is to use no service

    def command(self, *arguments: str) -> list[str]:
        option = "--url" if self.name == "podman" else "--host"
        return [self.name, *([option, self.address] if self.address else []), *arguments]

    async def call(
        self,
        doing: str,
        *arguments: str,
        patience: float = PATIENCE,
        secret_input: bytes = b"",
        variables: Mapping[str, str] | None = None,
    ) -> str:
        """Returns its output. `secret_input` is what it reads at /dev/stdin."""
        # Pipes would never end: Podman's monitor inherits them, and lives as long as its container.
        with self._explained(), tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            try:
                async with (
                    asyncio.timeout(patience),
                    self._running(arguments, stdout, stderr, secret_input, variables) as process,
                ):
                    await process.wait()
            except TimeoutError:
                raise hung(self.name, self.address, patience) from None
            stdout.seek(0)
            stderr.seek(0)
            if process.returncode:
                raise self._failure(doing, stderr.read() or stdout.read())
            return stdout.read().decode(errors="replace")

    async def stream(
        self,
        doing: str,
        arguments: Sequence[str],
        on_output: Callable[[bytes], None],
        open_channel: Callable[[], tuple[int, int]] = os.pipe,
        secret_input: bytes = b"",
        variables: Mapping[str, str] | None = None,
    ) -> None:
        """For work of any length. Both of its outputs go to `on_output` as they come."""
        loop, complaint = asyncio.get_running_loop(), deque[bytes](maxlen=_COMPLAINT_READS)
        is_read = asyncio.Event()
        with self._explained():
            ours, theirs = open_channel()

        def read() -> None:
            size = 0
            with suppress(OSError):  # how a terminal ends
                size = os.readv(ours, [_buffer])
            if size:
                data = bytes(_buffer[:size])
                complaint.append(data[-_COMPLAINT_BYTES:])
                on_output(data)
            else:
                loop.remove_reader(ours)
                is_read.set()

        try:
            with self._explained(), open(theirs, "wb") as output:  # noqa: ASYNC230
                async with self._running(arguments, output, output, secret_input, variables) as process:
                    output.close()
                    loop.add_reader(ours, read)
                    await process.wait()
            await wait_at_most(_LAST_OUTPUT_SECONDS, is_read)  # something that it started may keep the channel open
        finally:
            loop.remove_reader(ours)
            os.close(ours)
        if process.returncode:
            raise self._failure(doing, b"".join(complaint))

    def _failure(self, doing: str, complaint: bytes) -> EngineError:
        return explain(self.name, self.address, doing, complaint[-_COMPLAINT_BYTES:].decode(errors="replace"))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Whoever watches or removes a container tries again after an EngineError, and would end on any other."""
        try:
            yield
        except OSError as error:
            if not shutil.which(self.name):
                raise EngineUnavailable(f"The `{self.name}` command is not on Stoker's PATH. Install it.") from None
            raise EngineUnavailable(f"The `{self.name}` command could not be run: {error.strerror}.") from None

    @asynccontextmanager
    async def _running(
        self,
        arguments: Sequence[str],
        stdout: IO[bytes],
        stderr: IO[bytes],
        secret_input: bytes,
        variables: Mapping[str, str] | None,
    ) -> AsyncIterator[asyncio.subprocess.Process]:
        """The process ends with this block, or with the server."""
        lifeline = Lifeline()
        try:
            with tempfile.TemporaryFile() as stdin:  # it has no name, so a killed server leaves no secret behind
                stdin.write(secret_input)
                stdin.seek(0)
                process = await asyncio.create_subprocess_exec(
                    *self.command(*arguments),
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    env={**engine_variables(), **(variables or {})},
                    cwd=tempfile.gettempdir(),  # Podman's monitor writes a file here when memory runs out
                    pass_fds=[lifeline.read_end],
                    start_new_session=True,
                )
        except BaseException:
            lifeline.cut()
            raise
        try:
            _tie(process.pid, lifeline)
            yield process
        finally:
            if process.returncode == 0:  # what it has left running is its container's
                fcntl.fcntl(lifeline.read_end, fcntl.F_SETFL, 0)
            lifeline.cut()
            if process.returncode is None:
                with suppress(OSError):
                    process.kill()
                await process.wait()


def _tie(group: int, lifeline: Lifeline) -> None:
    """What a worker does for itself. The read end is shared, so it can be done from this side."""
    if hasattr(fcntl, "F_SETSIG"):
        with suppress(ProcessLookupError):
            fcntl.fcntl(lifeline.read_end, fcntl.F_SETOWN, -group)
            fcntl.fcntl(lifeline.read_end, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(lifeline.read_end, fcntl.F_SETFL, os.O_ASYNC)
