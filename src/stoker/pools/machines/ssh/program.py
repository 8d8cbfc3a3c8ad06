"""Runs one of OpenSSH's programs to its end."""

import asyncio
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from stoker.host.output import Lines
from stoker.pools.machines.interface import Refused, Result, Unreachable
from stoker.pools.machines.ssh.errors import NO_CLIENT
from stoker.pools.machines.ssh.options import variables

_LONGEST_FOLDER = 60  # a socket's path has about 100 bytes, and ssh adds 17 to it for a moment
_MOST_OUTPUT = 64 << 20


def private_folder() -> Path:
    usual = tempfile.gettempdir()
    is_fit = len(usual.encode()) < _LONGEST_FOLDER - 20 and not set(usual) & set(":%$ ")
    return Path(tempfile.mkdtemp(prefix="stoker-ssh-", dir=usual if is_fit else "/tmp"))


async def run_program(
    command: Sequence[str], given: bytes = b"", on_output: Callable[[bytes, bool], None] | None = None
) -> Result:
    """`on_output` is told whether it is standard output, and gets no data at the end of each."""
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            *command, stdin=pipe, stdout=pipe, stderr=pipe, env=variables(), start_new_session=True
        )
    except FileNotFoundError:
        raise Refused(NO_CLIENT) from None
    except OSError as error:  # the server is short of descriptors or memory, which must not end a watch or a lease
        raise Unreachable(f"The server could not run `{command[0]}`: {error}.") from None

    async def feed() -> None:
        assert process.stdin
        with suppress(OSError, RuntimeError):  # it has stopped reading. The second is uvloop's word for that
            for at in range(0, len(given), 1 << 20):
                process.stdin.write(given[at : at + (1 << 20)])
                await process.stdin.drain()
        process.stdin.close()

    async def read(stream: asyncio.StreamReader | None) -> str:
        assert stream
        kept = bytearray()
        while True:
            data = await stream.read(1 << 16)
            kept += data
            del kept[:-_MOST_OUTPUT]
            if on_output:
                on_output(data, stream is process.stdout)
            if not data:
                return kept.decode(errors="replace")

    try:
        _, output, complaint = await asyncio.gather(feed(), read(process.stdout), read(process.stderr))
        return Result(await process.wait(), output, complaint)
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()


class Listener:
    """Passes on the lines of both outputs."""

    def __init__(self, on_line: Callable[[str], None]) -> None:
        self._lines = {True: Lines(on_line), False: Lines(on_line)}

    def __call__(self, data: bytes, is_output: bool) -> None:
        self._lines[is_output].feed(data)
