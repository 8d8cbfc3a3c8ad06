"""How long the fuzzers run. STOKER_FUZZ=100 tries a hundred times as many inputs, and new ones each time."""

import functools
import os
import random
import signal

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

TIMES = int(os.environ.get("STOKER_FUZZ", "1"))
IS_LONG = TIMES > 1
DICE = st.integers(0, 2**64).map(random.Random)  # the seed is all that Hypothesis draws, which is far quicker
_HANG_SECONDS = 20  # of this process's own CPU time, so load can't bring it about. An input takes milliseconds


class Hang(BaseException):
    """No parser's `except Exception` can swallow it."""


def _give_up(*_):
    raise Hang


def fuzz(examples, **strategies):
    """Hypothesis's `given`, for as many inputs as are asked for, and failing on one that never ends."""

    def decorate(test):
        @functools.wraps(test)
        def bounded(*arguments, **named):
            before = signal.signal(signal.SIGVTALRM, _give_up)
            signal.setitimer(signal.ITIMER_VIRTUAL, _HANG_SECONDS)
            try:
                test(*arguments, **named)
            except Hang as hang:
                raise AssertionError("It does not end.") from hang
            finally:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
                signal.signal(signal.SIGVTALRM, before)

        phases = [Phase.generate] if "dice" in strategies else list(Phase)  # a smaller seed is no smaller input
        return settings(max_examples=examples * TIMES, derandomize=not IS_LONG, phases=phases)(
            given(**strategies)(bounded)
        )

    return decorate
