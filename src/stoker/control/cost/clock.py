"""The clock that the ledger measures with. Nobody can set it, and it goes on while the machine is suspended."""

import time
from contextlib import suppress
from pathlib import Path

_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def steady() -> float:
    return time.clock_gettime(_STEADY)


def to_wall() -> float:
    return time.time() - steady()


def boot_id() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""
