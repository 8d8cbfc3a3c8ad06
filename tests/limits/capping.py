import sys

import psutil
import pytest

from tests.limits.excesses import EVERYTHING, MIB, SPARE_BYTES, cap_memory

THREADS_BYTES = 300 * MIB  # their stacks count, though little of them is touched
ONLY_WHEN_ASKED = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux holds a memory cap"),
    pytest.mark.skipif(not EVERYTHING, reason="STOKER_TEST_ALL_LIMITS is not set"),
]


def cap_server(stack):
    """With the processes that it has, which are returned. Those that it starts later inherit its cap."""
    children = psutil.Process(stack.process.pid).children(recursive=True)
    cap_memory(stack.process.pid, THREADS_BYTES + SPARE_BYTES)
    for child in children:
        cap_memory(child.pid)
    return children
