"""A command that someone runs by hand, with its input and output carried elsewhere."""

import asyncio
import fcntl
import os
import struct
import termios
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress

from stoker.host.running import Launch
from stoker.host.supervised import Supervised

Size = tuple[int, int]  # a terminal's rows and columns


class Visit:
    def __init__(self, process: Supervised, typed: int, outputs: list[int], close_input: Callable[[], None]) -> None:
        self.code = process.code
        self.outputs = outputs  # standard output, and then standard error unless there is a terminal
        self._input: int | None = typed
        self._close_input = close_input

    async def read(self, output: int) -> bytes:
        """Empty at its end."""
        loop = asyncio.get_running_loop()
        while True:
            try:
                return os.read(output, 1 << 16)
            except BlockingIOError:
                await _until(loop.add_reader, loop.remove_reader, output)
            except OSError:  # how a terminal ends
                return b""

    async def write(self, data: bytes) -> None:
        """No data ends its input."""
        loop = asyncio.get_running_loop()
        if not data:
            self._input = None
            self._close_input()
        while data and self._input is not None:
            try:
                data = data[os.write(self._input, data) :]
            except BlockingIOError:
                await _until(loop.add_writer, loop.remove_writer, self._input)
            except OSError:
                return

    def resize(self, size: Size) -> None:
        _resize(self.outputs[0], size)


@asynccontextmanager
async def visiting(launch: Launch, terminal: Size | None) -> AsyncIterator[Visit]:
    with ExitStack() as ours, ExitStack() as theirs, ExitStack() as typing:
        if terminal:
            typed, stdin = os.openpty()
            _resize(typed, terminal)
            outputs, streams = [typed], [stdin] * 3
        else:
            (stdin, typed), (out, stdout), (err, stderr) = os.pipe(), os.pipe(), os.pipe()
            outputs, streams = [out, err], [stdin, stdout, stderr]
            typing.callback(os.close, typed)
        for stack, descriptors in ((ours, outputs), (theirs, set(streams))):
            for descriptor in descriptors:
                stack.callback(os.close, descriptor)
        for descriptor in (typed, *outputs):
            os.set_blocking(descriptor, False)
        process = await Supervised.start(launch, streams[0], streams[1], streams[2], is_server=False)
        theirs.close()
        try:
            yield Visit(process, typed, outputs, typing.close)
        finally:
            await process.stop(grace=0)


def _resize(terminal: int, size: Size) -> None:
    with suppress(OSError):
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", *size, 0, 0))


async def _until(watch: Callable[..., object], unwatch: Callable[[int], object], descriptor: int) -> None:
    is_ready = asyncio.Event()
    watch(descriptor, is_ready.set)
    try:
        await is_ready.wait()
    finally:
        unwatch(descriptor)
