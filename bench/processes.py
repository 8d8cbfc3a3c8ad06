"""The processes of the contender that is running. One is measured at a time, so they are all of our descendants."""

import ctypes
import subprocess
import time
from collections.abc import Collection
from contextlib import suppress

import psutil

MIB = 2**20
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Keep processes that outlive their parent among our descendants, where they are counted and ended."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def children() -> list[psutil.Process]:
    return psutil.Process().children()


def descendants(spared: Collection[psutil.Process] = ()) -> list[psutil.Process]:
    """Without the spared processes and their own descendants."""
    found = psutil.Process().children(recursive=True)
    left_out = set(spared)
    for process in spared:
        with suppress(psutil.NoSuchProcess):
            left_out.update(process.children(recursive=True))
    return [process for process in found if process not in left_out]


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


def cpu_percent(leader: int, seconds: float) -> tuple[float, float]:
    """Of one core: the leader's alone, and that of all the processes together."""
    everyone, started, own = _cpu_seconds(), time.monotonic(), sum(psutil.Process(leader).cpu_times()[:2])
    time.sleep(seconds)
    own, elapsed = sum(psutil.Process(leader).cpu_times()[:2]) - own, time.monotonic() - started
    return 100 * own / elapsed, 100 * (_cpu_seconds() - everyone) / elapsed


def any_titled(prefix: str) -> bool:
    for process in descendants():
        with suppress(psutil.NoSuchProcess):
            if " ".join(process.cmdline()).startswith(prefix):
                return True
    return False


def end(leader: subprocess.Popen[bytes], grace: float, spared: Collection[psutil.Process] = ()) -> None:
    leader.terminate()
    with suppress(subprocess.TimeoutExpired):
        leader.wait(grace)
    # A supervisor may start a replacement between the listing and its own end, hence several passes.
    for _ in range(10):
        if not (remaining := descendants(spared)):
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
            total += times.user + times.system + times.children_user + times.children_system
    return total
