"""A shell line that serves HTTP on a port of this machine."""

import asyncio
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from weakref import WeakValueDictionary

from stoker.core.diagnosis import Exit
from stoker.host import ports
from stoker.host.health import Probe
from stoker.host.output import Lines
from stoker.host.running import Launch
from stoker.host.supervised import Supervised
from stoker.spec.errors import SpecError

GRACE_SECONDS = 10
_turns: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()  # by port


class Command:
    """Implements Running."""

    inner_port = None

    def __init__(
        self, process: Supervised, launch: Launch, probe: Probe, output: int, lines: Lines, held: ExitStack
    ) -> None:
        self.port, self.probes, self.pids = probe.port, (probe,), (process.pid,)
        self._process, self._launch, self._output, self._lines = process, launch, output, lines
        self._held = held
        self.ended = asyncio.create_task(self._watch())

    @classmethod
    async def start(
        cls, launch: Launch, port: int | None, health: str | None, on_output: Callable[[str], None]
    ) -> "Command":
        """For a fixed port, it waits until Stoker's other commands have given that up."""
        with ExitStack() as held:
            if not port:
                port = ports.number(held.enter_context(ports.claim_any(_in_use())))
            await (turn := _turns.setdefault(port, asyncio.Lock())).acquire()
            held.callback(turn.release)
            if not ports.is_free(port):
                raise SpecError(f"Port {port} is taken, or is not this user's. Leave `port` out, and listen on $PORT.")
            launch = replace(launch, env={**launch.env, "PORT": str(port)})
            output, theirs = os.pipe()
            held.callback(os.close, output)
            try:
                process = await Supervised.start(launch, asyncio.subprocess.DEVNULL, theirs, theirs, is_server=True)
            finally:
                os.close(theirs)
            return cls(process, launch, Probe(port, health), output, Lines(on_output), held.pop_all())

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
            self._held.close()

    def _read(self) -> None:
        with suppress(BlockingIOError):
            self._lines.feed(data := os.read(self._output, 1 << 16))
            if not data:
                asyncio.get_running_loop().remove_reader(self._output)


def _in_use() -> set[int]:
    return {port for port, turn in _turns.items() if turn.locked()}
