"""What a base and a template do once they are ready: fork on order, and report how their children ended."""

import ctypes
import gc
import os
import selectors
import signal
import socket
import sys
from contextlib import suppress

import msgspec

from .memory import return_freed_memory
from .messages import ChildExited, Descriptors, Order

_PR_SET_CHILD_SUBREAPER = 36
_decode_order = msgspec.json.Decoder(Order).decode


def adopt_orphans() -> None:
    """Have a replica whose template has gone become this process's child, so that its end is still reported."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def read_order(control: socket.socket) -> tuple[Order, Descriptors]:
    line, descriptors = b"", []
    while not line.endswith(b"\n"):
        data, received, _, _ = socket.recv_fds(control, 1 << 16, len(Descriptors._fields))
        if not data:
            os._exit(0)
        line += data
        descriptors += received
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return _decode_order(line), Descriptors(*descriptors)


def fork_on_order(control: socket.socket) -> tuple[Order, Descriptors]:
    """Returns only in a child, with the order that it was forked for."""
    gc.freeze()  # or each child's collector would write to, and so copy, every page of objects
    return_freed_memory()
    signalled, on_signal = socket.socketpair()
    on_signal.setblocking(False)
    own_handler = signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(on_signal.fileno(), warn_on_full_buffer=False)
    with signalled, on_signal, selectors.PollSelector() as selector:
        selector.register(control, selectors.EVENT_READ)
        selector.register(signalled, selectors.EVENT_READ)
        while True:
            readable = [key.fileobj for key, _ in selector.select()]
            if signalled in readable:
                signalled.recv(4096)
                _report_exits(control)
            if control in readable:
                order, descriptors = read_order(control)
                if os.fork() == 0:
                    signal.set_wakeup_fd(-1)
                    signal.signal(signal.SIGCHLD, own_handler)
                    return order, descriptors
                for descriptor in descriptors:
                    os.close(descriptor)


def _report_exits(control: socket.socket) -> None:
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            control.sendall(ChildExited(ended[0], os.waitstatus_to_exitcode(ended[1])).line())
