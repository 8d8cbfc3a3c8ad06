"""Which runs and notebooks go to their clusters and platforms next. Only a few of each shape wait there at a time."""

import bisect
import heapq
from collections import Counter
from collections.abc import Callable, Iterator

from stoker.core.queue.allowances import Allowance
from stoker.core.queue.requests import Destination, Request
from stoker.core.room.spaces import Waiting
from stoker.core.wording import counted

MOST_PENDING_ALIKE, MOST_PENDING = 16, 128  # the second is for a pool

# For an owner with a limit: that, and what their runs and notebooks hold on the server's own cards.
AllowanceOf = Callable[[str], tuple[Allowance, float] | None]
_Lane = tuple[Destination, str, bool]  # with the owner and whether it is a notebook. What holds up one holds up all
_Entry = tuple[tuple[bool, float], int]


class Dispatch:
    def __init__(self) -> None:
        self._waiting: dict[int, Request] = {}
        self._lanes: dict[_Lane, list[_Entry]] = {}
        self._obstacles: dict[_Lane, Waiting] = {}
        self._sent: dict[int, Request] = {}
        self._pending: dict[int, Destination] = {}
        self._gpus = Counter[str]()

    @property
    def has_waiters(self) -> bool:
        return bool(self._waiting)

    def gpus_of(self, owner: str) -> int:
        return self._gpus[owner]

    def add(self, number: int, request: Request) -> None:
        self._waiting[number] = request
        bisect.insort(self._lanes.setdefault(_lane_of(request), []), (request.place, number))

    def note_sent(self, number: int, request: Request) -> None:
        self._sent[number], self._pending[number] = request, _lane_of(request)[0]
        self._gpus[request.owner] += self._pending[number].gpus

    def note_begun(self, number: int) -> bool:
        """Returns whether another may have waited for that."""
        return self._pending.pop(number, None) is not None and self.has_waiters

    def remove(self, number: int) -> None:
        self._pending.pop(number, None)
        if request := self._sent.pop(number, None):
            self._gpus[request.owner] -= _lane_of(request)[0].gpus
        if request := self._waiting.pop(number, None):
            entries = self._lanes[lane := _lane_of(request)]
            del entries[bisect.bisect_left(entries, (request.place, number))]
            if not entries:
                del self._lanes[lane]

    def send(self, allowance_of: AllowanceOf) -> list[int]:
        """Those that go now. It looks at the first of each lane, however long they are."""
        heads = sorted((entries[0], lane) for lane, entries in self._lanes.items())
        sent, at_limit, self._obstacles = list[int](), set[str](), {}
        while heads:
            (_, number), lane = heapq.heappop(heads)
            if obstacle := self._over_the_limit(lane, allowance_of, at_limit) or self._crowded(lane):
                self._obstacles[lane] = obstacle
                continue
            request = self._waiting[number]
            self.remove(number)
            self.note_sent(number, request)
            sent.append(number)
            if lane in self._lanes:
                heapq.heappush(heads, (self._lanes[lane][0], lane))
        return sent

    def firsts(self) -> Iterator[tuple[int, bool]]:
        """The first of each lane, and whether it is blocked."""
        return ((self._lanes[lane][0][1], each.is_blocked) for lane, each in self._obstacles.items())

    def reason(self, number: int) -> str:
        request = self._waiting.get(number)
        if request is None or (obstacle := self._obstacles.get(lane := _lane_of(request))) is None:
            return "its turn"
        ahead = 0 if obstacle.is_blocked else bisect.bisect_left(self._lanes[lane], (request.place, number))
        return f"{obstacle.reason}; {counted(ahead, 'other')} ahead in the queue" if ahead else obstacle.reason

    def _over_the_limit(self, lane: _Lane, allowance_of: AllowanceOf, at_limit: set[str]) -> Waiting | None:
        """Once one waits for its owner's limit, so do their later ones, which could otherwise starve it."""
        destination, owner, _ = lane
        if not destination.gpus or (found := allowance_of(owner)) is None:
            return None
        allowance, held_here = found
        if allowance.is_exceeded_by(destination.gpus):
            return allowance.refusal(owner, destination.gpus)
        if owner in at_limit or allowance.is_exceeded_by(destination.gpus + held_here + self._gpus[owner]):
            at_limit.add(owner)
            return allowance.wait(owner, "their other runs and notebooks")
        return None

    def _crowded(self, lane: _Lane) -> Waiting | None:
        destination, _, is_notebook = lane
        pending = [each for each in self._pending.values() if each.pool == destination.pool]
        alike = pending.count(destination)
        if is_notebook or (alike < MOST_PENDING_ALIKE and len(pending) < MOST_PENDING):
            return None
        count = alike if alike >= MOST_PENDING_ALIKE else len(pending)
        return Waiting(f"its turn in pool {destination.pool}, where {count} runs wait for their pods already")


def _lane_of(request: Request) -> _Lane:
    assert request.destination is not None
    return request.destination, request.owner, request.is_notebook
