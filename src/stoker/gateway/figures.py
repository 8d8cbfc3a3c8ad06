"""What has been measured of one endpoint since the server started."""

import time
from collections import deque
from typing import NamedTuple

from stoker.gateway.histograms import Histogram, Latency

HOLD_BOUNDS = (0.01, 0.1, 0.25, 1, 2.5, 10, 30, 60)
WAKE_BOUNDS = (0.05, 0.1, 0.25, 1, 2.5, 10, 30, 100, 300)
BATCH_BOUNDS = (1, 2, 4, 8, 16, 32, 64, 128, 256)
_REMEMBERED_WAKES = 20


class Wake(NamedTuple):
    at: float  # by the wall clock
    source: str
    seconds: float


class Figures:
    def __init__(self) -> None:
        self.latency = Latency()
        self.holds = Histogram(HOLD_BOUNDS)
        self.batches = Histogram(BATCH_BOUNDS)
        self.wakes: dict[str, Histogram] = {}  # by source
        self.last_wakes: deque[Wake] = deque(maxlen=_REMEMBERED_WAKES)
        self.abandoned = 0

    def add_wake(self, source: str, seconds: float) -> None:
        self.wakes.setdefault(source, Histogram(WAKE_BOUNDS)).add(seconds)
        self.last_wakes.append(Wake(time.time(), source, seconds))
