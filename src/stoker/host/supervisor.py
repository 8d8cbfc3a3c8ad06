"""Runs a command, and owns every process that descends from it: `supervisor.py LIFELINE server|task PROGRAM ...`

Orphans come to this process, so none escapes by leaving its group or session. SIGTERM is passed on to them all. They
are killed once the lifeline closes, which it does however the server ends. It is run by its path and imports little,
since every wake waits for it.
"""

import ctypes
import fcntl
import os
import select
import signal
import sys
import termios

_PR_SET_CHILD_SUBREAPER = 36
_PAST_A_SHELLS_DESCRIPTORS = 10
_NOT_FOUND, _NOT_RUNNABLE = 127, 126


def main(lifeline: int, is_server: bool, command: list[str]) -> int:
    adopt_orphans()
    if os.isatty(0):
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    lifeline = renumbered(lifeline)
    signals = note_signals()
    _take_the_group_along()
    try:
        first = os.posix_spawnp(command[0], command, os.environ, setsigdef=[signal.SIGPIPE, signal.SIGXFSZ])
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr)
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE
    code, is_over, is_stopping, is_killing = 0, False, False, False
    while True:
        if is_killing:
            signal_all(signal.SIGKILL)
        ready = select.select([signals] if is_killing else [signals, lifeline], [], [], 0.1 if is_killing else None)[0]
        if signals in ready and signal.SIGTERM in os.read(signals, 256) and not is_stopping:
            is_stopping = True
            signal_all(signal.SIGTERM)
        try:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] == first:
                    code = os.waitstatus_to_exitcode(child[1])
                    is_over = code != 0 or not is_server  # or else it has put its server in the background
        except ChildProcessError:
            return code if code >= 0 else 128 - code
        is_killing |= lifeline in ready or (is_over and not is_stopping)


def _take_the_group_along() -> None:
    """If this process is killed together with the server, nobody is left to end the command. So the kernel does."""
    if hasattr(fcntl, "F_SETSIG") and os.getpgrp() == os.getpid():
        theirs, _ = os.pipe()  # the write end is this process's alone
        fcntl.fcntl(theirs, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(theirs, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(theirs, fcntl.F_SETFL, os.O_ASYNC)
        fcntl.fcntl(theirs, fcntl.F_DUPFD, _PAST_A_SHELLS_DESCRIPTORS)  # the copy is inherited


def adopt_orphans() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def renumbered(inherited: int) -> int:
    """A busy server's descriptors have numbers that `select` refuses. Children don't get the new one."""
    descriptor = os.dup(inherited)
    os.close(inherited)
    return descriptor


def note_signals() -> int:
    """From now on they end nothing. Returns a pipe in which their numbers arrive."""
    signals, noted = os.pipe()
    os.set_blocking(noted, False)
    signal.set_wakeup_fd(noted, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, lambda *_: None)
    return signals


def signal_all(number: int, group: int = 0) -> None:
    """All that descend from this process. Off Linux, a process group is all that can be found."""
    if sys.platform != "linux":
        os.killpg(group, number)
        return
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as status:
                children.setdefault(int(status.read().rpartition(b")")[2].split()[1]), []).append(int(name))
        except (OSError, IndexError):
            continue
    family = children.pop(os.getpid(), [])
    for pid in family:
        family += children.pop(pid, [])
        try:
            os.kill(pid, number)
        except OSError:
            continue


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2] == "server", sys.argv[3:]))
