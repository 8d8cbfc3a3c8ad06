"""The server's handle on one worker process, whether it was spawned or forked."""

import asyncio
import os
import signal
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from stoker.core.diagnosis import describe_exit
from stoker.host.output import Lines
from stoker.worker import launch
from stoker.worker.messages import Born, ChildExited, Descriptors, Failed, Order, Ready, Report, Unforkable

_decode_report = msgspec.json.Decoder(Report).decode
_EXIT_REPORT_SECONDS = 10

_T = TypeVar("_T")
Outcome = Ready | Unforkable | Failed


class Lifeline:
    """A pipe for one process group, which the kernel kills when the write end closes.

    The read end is kept here too, so that closing it still ends the group after its leader has died, when a signal to
    its pid could reach a stranger.
    """

    def __init__(self) -> None:
        self.read_end, write_end = os.pipe()
        self._open = [write_end, self.read_end]

    async def start_module(
        self, module: str, *arguments: str, pass_fds: Sequence[int] = (), **options: Any
    ) -> asyncio.subprocess.Process:
        """One of Stoker's own, in a new group. Its first argument is the read end, which it has to hold."""
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", module, str(self.read_end), *arguments),
            pass_fds=[self.read_end, *pass_fds],
            start_new_session=True,
            **options,
        )

    def cut(self) -> None:
        while self._open:
            os.close(self._open.pop(0))


@dataclass(frozen=True)
class Interpreter:
    """How to spawn a worker."""

    python: str
    env: dict[str, str]
    folder: str


class Worker:
    def __init__(self, parent: "Worker | None", on_output: Callable[[str], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self.pid: int | None = None
        self.born: asyncio.Future[bool] = self._loop.create_future()
        self.outcome: asyncio.Future[Outcome] = self._loop.create_future()
        self.ended: asyncio.Future[str] = self._loop.create_future()  # how, in words
        self.is_alive = True
        self._ancestors: list[Worker] = [parent, *parent._ancestors] if parent else []
        self._family: set[Worker] = parent._family if parent else set()
        self._lines = Lines(on_output)
        self._exit_code: asyncio.Future[int] = self._loop.create_future()
        self._unread_reports = b""
        self._tasks: list[asyncio.Task[None]] = []

        with ExitStack() as opened:  # a server that has run out of descriptors tries again and again
            self._lifeline = Lifeline()
            opened.callback(self._lifeline.cut)
            self._control, their_control = map(opened.enter_context, socket.socketpair())
            self.requests, their_requests = map(opened.enter_context, socket.socketpair())
            self._output, their_output = os.pipe()
            opened.callback(os.close, self._output)
            opened.callback(os.close, their_output)
            their_lifeline = os.dup(self._lifeline.read_end)
            opened.pop_all()
        self._theirs = Descriptors(their_control.detach(), their_lifeline, their_output, their_requests.detach())
        self._family.add(self)
        os.set_blocking(self._output, False)
        self._loop.add_reader(self._control.fileno(), self._read_reports)
        self._loop.add_reader(self._output, self._read_output)

    @classmethod
    async def spawn(cls, order: Order, interpreter: Interpreter, on_output: Callable[[str], None]) -> "Worker":
        ours, theirs = socket.socketpair()
        with ours, theirs:
            worker = cls(None, on_output)
            try:
                process = await asyncio.create_subprocess_exec(
                    *(interpreter.python, launch.__file__, str(theirs.fileno())),
                    pass_fds=[theirs.fileno()],
                    stdin=asyncio.subprocess.DEVNULL,
                    stdout=worker._theirs.output,
                    stderr=worker._theirs.output,
                    env=interpreter.env,
                    cwd=interpreter.folder,
                    start_new_session=True,
                )
                worker._tasks.append(asyncio.create_task(worker._reap(process)))
            finally:
                worker._hand_over(order, ours)
        return worker

    def fork(self, order: Order, on_output: Callable[[str], None]) -> "Worker":
        child = Worker(self, on_output)
        child._hand_over(order, self._control)
        return child

    @property
    def generation(self) -> int:
        return len(self._ancestors)

    def kill(self) -> None:
        """End the process and its group. `ended` says when it is gone."""
        if self.is_alive and self.pid and self._control.fileno() != -1 and not self._exit_code.done():
            with suppress(OSError):  # for sandboxed kernels that might not signal a pipe's reader
                os.killpg(self.pid, signal.SIGKILL)
        self.is_alive = False
        self._lifeline.cut()

    def _hand_over(self, order: Order, channel: socket.socket) -> None:
        # If the receiver has gone, closing our copies makes this worker end without having been born.
        with suppress(OSError):
            line = order.line()
            sent = socket.send_fds(channel, [line], self._theirs)
            channel.sendall(line[sent:])
        for descriptor in self._theirs:
            os.close(descriptor)

    async def _reap(self, process: asyncio.subprocess.Process) -> None:
        self._exited(await process.wait())

    def _exited(self, code: int) -> None:
        _settle(self._exit_code, code)
        self.kill()  # whatever it started goes too, and with that any copy of its sockets

    def _read_reports(self) -> None:
        try:
            data = self._control.recv(1 << 16, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._loop.remove_reader(self._control.fileno())
            self._control.close()
            self.kill()
            _settle(self.born, False)
            self._tasks.append(asyncio.create_task(self._finish()))
        *lines, self._unread_reports = (self._unread_reports + data).split(b"\n")
        for line in lines:
            self._take(_decode_report(line))

    def _take(self, report: Report) -> None:
        if isinstance(report, Born):
            self.pid = report.pid
            _settle(self.born, True)
        elif isinstance(report, ChildExited):
            for worker in list(self._family):
                if worker.pid is None and worker.is_alive:
                    worker._read_reports()  # its own first report may be waiting unread
                if worker.pid == report.pid:
                    worker._exited(report.code)
        else:
            self._read_output()  # what it printed comes before what became of it
            _settle(self.outcome, report)

    def _read_output(self) -> None:
        try:
            data = os.read(self._output, 1 << 16)
        except BlockingIOError:
            return
        if not data:
            self._loop.remove_reader(self._output)
        self._lines.feed(data)

    async def _finish(self) -> None:
        # Sockets close before a dying process has given back its card; being reaped comes after.
        reapers = [ancestor.ended for ancestor in self._ancestors if not ancestor.ended.done()]
        if not self._ancestors or (reapers and self.pid):
            awaited: list[asyncio.Future[Any]] = [self._exit_code, *reapers[-1:]]
            await asyncio.wait(awaited, timeout=_EXIT_REPORT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        self._read_output()
        self._read_output()  # the second read finds the end, and passes on an unfinished last line
        self._loop.remove_reader(self._output)
        os.close(self._output)
        self._family.discard(self)
        how = describe_exit(self._exit_code.result() if self._exit_code.done() else None)
        _settle(self.outcome, Failed(f"The model's process {how} while it was starting."))
        _settle(self.ended, how)


def _settle(future: asyncio.Future[_T], value: _T) -> None:
    if not future.done():
        future.set_result(value)
