"""Ties a worker, and whatever it starts, to a pipe whose write end only the server holds.

PR_SET_PDEATHSIG would end a replica when its template goes, and a watching thread can't run while the GIL is held.
"""

import fcntl
import os
import select
import signal


def hold(lifeline: int) -> None:
    """Start a process group that is killed when the pipe closes."""
    if os.getpgrp() != os.getpid():
        os.setsid()
    if hasattr(fcntl, "F_SETSIG"):
        _ask_the_kernel(lifeline)
    else:
        _fork_a_watcher(lifeline)


def _ask_the_kernel(lifeline: int) -> None:
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, fcntl.fcntl(lifeline, fcntl.F_GETFL) | os.O_ASYNC)
    closed = select.poll()
    closed.register(lifeline, select.POLLIN)
    if closed.poll(0):  # the server went before the signal was armed
        os.killpg(0, signal.SIGKILL)


def _fork_a_watcher(lifeline: int) -> None:
    if os.fork():
        return
    try:
        # The host learns of a worker's death from its sockets closing, so the watcher must hold none.
        os.dup2(lifeline, 0)
        os.closerange(1, max(map(int, os.listdir("/dev/fd"))) + 1)
        os.read(0, 1)
    finally:
        os.killpg(0, signal.SIGKILL)
