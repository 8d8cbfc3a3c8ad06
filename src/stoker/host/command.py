"""A shell line that serves HTTP on a port of this machine."""

import asyncio
import os
import random
import socket
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from stoker.core.diagnosis import Exit
from stoker.host.health import Probe
from stoker.host.output import Lines
from stoker.host.running import Launch
from stoker.host.supervised import Supervised
from stoker.spec.errors import SpecError

GRACE_SECONDS = 10
# Below the ports that the kernel gives to outgoing connections, or one of those could take it before the server does.
_PORTS = range(20_000, 30_000)
_turns: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)  # by port


class Command:
    """Implements Running."""

    inner_port = None

    def __init__(self, process: Supervised, launch: Launch, probe: Probe, output: int, lines: Lines) -> None:
        self.port, self.probes, self.pids = probe.port, (probe,), (process.pid,)
        self._process, self._launch, self._output, self._lines = process, launch, output, lines
        self.ended = asyncio.create_task(self._watch())

    @classmethod
    async def start(
        cls, launch: Launch, port: int | None, health: str | None, on_output: Callable[[str], None]
    ) -> "Command":
        """For a fixed port, it waits until Stoker's other commands have given that up."""
        port = port or _any_free_port()
        await _turns[port].acquire()
        launch = replace(launch, env={**launch.env, "PORT": str(port)})
        output, theirs = os.pipe()
        try:
            if not _is_free(port):
                raise SpecError(f"Port {port} is taken, or is not this user's. Leave `port` out, and listen on $PORT.")
            process = await Supervised.start(launch, asyncio.subprocess.DEVNULL, theirs, theirs, is_server=True)
        except BaseException:
            _turns[port].release()
            os.close(output)
            raise
        finally:
            os.close(theirs)
        return cls(process, launch, Probe(port, health), output, Lines(on_output))

    async def stop(self) -> None:
        await self._process.stop(GRACE_SECONDS)
        await asyncio.wait([self.ended], timeout=1)

    leave = stop

    def entering(self, arguments: tuple[str, ...], container: str | None, has_terminal: bool) -> Launch:
        if container:
            raise SpecError("It is a command, and has no containers. Leave --container out.")
        return replace(self._launch, arguments=arguments)

    async def _watch(self) -> Exit:
        loop = asyncio.get_running_loop()
        os.set_blocking(self._output, False)
        loop.add_reader(self._output, self._read)
        try:
            return Exit(await asyncio.shield(self._process.code))
        finally:
            self._read()
            self._lines.feed(b"")
            loop.remove_reader(self._output)
            os.close(self._output)
            _turns[self.port].release()

    def _read(self) -> None:
        with suppress(BlockingIOError):
            self._lines.feed(data := os.read(self._output, 1 << 16))
            if not data:
                asyncio.get_running_loop().remove_reader(self._output)


def _any_free_port() -> int:
    for port in random.sample(_PORTS, 200):
        if not (port in _turns and _turns[port].locked()) and _is_free(port, is_strict=True):
            return port
    raise SpecError(f"No port from {_PORTS.start} to {_PORTS.stop - 1} is free.")


def _is_free(port: int, is_strict: bool = False) -> bool:
    """Closed connections linger on a port, and keep it from servers that don't ask to reuse it."""
    with suppress(OSError), socket.socket() as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, not is_strict)
        trial.bind(("127.0.0.1", port))
        return True
    return False
