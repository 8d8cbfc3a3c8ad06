"""When a webhook is next posted to. Times are those of a steady clock."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from stoker.core.notices.outbox import URGENT

MOST_TRIES = 30  # over about six hours
SHORTEST_PAUSE = 5  # Slack takes one message a second
_LONGEST_PAUSE = 900
_LONGEST_RETRY_AFTER = 3600


@dataclass(frozen=True)
class Pace:
    sent: dict[str, tuple[float, float]] = field(default_factory=dict)  # each lane's last time, and the pause after it
    failures: int = 0
    not_before: float = -math.inf

    def due_at(self, lanes: Iterable[str]) -> float:
        """Infinite if nothing waits."""
        soonest = min((sum(self.sent.get(lane, (-math.inf, 0))) for lane in lanes), default=math.inf)
        return max(soonest, self.not_before)

    def after_sending(self, lanes: Iterable[str], now: float) -> "Pace":
        """While a lane has more to say each time, its pauses grow, so a storm of any length is a few messages."""
        sent = dict(self.sent)
        for lane in lanes:
            at, pause = sent.get(lane, (-math.inf, 0))
            is_stormy = lane != URGENT and now < at + 2 * pause
            sent[lane] = (now, min(4 * pause, _LONGEST_PAUSE) if is_stormy else SHORTEST_PAUSE)
        return Pace(sent, 0, now + 1)

    def after_failing(self, retry_after: float | None, now: float) -> "Pace":
        pause = min(SHORTEST_PAUSE * 2**self.failures, _LONGEST_PAUSE)
        asked = min(retry_after or 0, _LONGEST_RETRY_AFTER)
        return replace(self, failures=self.failures + 1, not_before=now + max(pause, asked))
