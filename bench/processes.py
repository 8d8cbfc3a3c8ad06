"""The processes of the contender that is running. One runs at a time, so they are all of our descendants."""

import ctypes
import subprocess
import time
from contextlib import suppress

import psutil

MIB = 2**20
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Keep processes that outlive their parent among our descendants, where they are counted and ended."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def descendants() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def total_pss_mib() -> float:
    total = 0
    for process in descendants():
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / MIB


def rss_mib(pid: int) -> float:
    return psutil.Process(pid).memory_info().rss / MIB


def are_idle() -> bool:
    """Watch for a moment. The bar is half a core, because an idle Ray cluster never stops polling."""
    window, before = 0.3, _cpu_seconds()
    time.sleep(window)
    return abs(_cpu_seconds() - before) < window / 2


def any_titled(prefix: str) -> bool:
    for process in descendants():
        with suppress(psutil.NoSuchProcess):
            if " ".join(process.cmdline()).startswith(prefix):
                return True
    return False


def end(leader: subprocess.Popen[bytes], grace: float) -> None:
    leader.terminate()
    with suppress(subprocess.TimeoutExpired):
        leader.wait(grace)
    # A supervisor may start a replacement between the listing and its own end, hence several passes.
    for _ in range(10):
        if not (remaining := descendants()):
            break
        for process in remaining:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(remaining, timeout=1)
    leader.poll()


def _cpu_seconds() -> float:
    total = 0.0
    for process in descendants():
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total += times.user + times.system
    return total
