"""The replicas of one revision, and the requests that wait for them."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Sequence, Sized
from time import monotonic
from typing import NamedTuple, Protocol

from stoker.gateway.answers import Answer, Caller
from stoker.gateway.histograms import Histogram


class Carrier(Protocol):
    """The gateway's way to one replica: a Link to a Python model, or an Upstream to a server."""

    is_lost: bool
    last_progress: float
    description: bytes | None

    @property
    def is_admitting(self) -> bool: ...

    @property
    def owed(self) -> Sized: ...

    def busy_seconds(self, now: float) -> float:
        """For how long, up to this reading of the monotonic clock, it has owed a request that is use."""

    def feed_from(self, held: Sized, on_room: Callable[[], None]) -> None: ...

    def forward(self, request_id: int, body: bytes, caller: Caller) -> bool:
        """False if the replica has no room for it."""

    def cancel(self, request_id: int) -> None: ...

    def stop_admitting(self) -> None: ...

    def close(self, answer: Answer) -> None: ...


class Sender(Protocol):
    def resolve_again(self) -> None:
        """Its request has been handed back unsent: the address now means something else, or the replica is gone."""


class Held(NamedTuple):
    body: bytes
    caller: Caller
    sender: Sender
    expiry: asyncio.TimerHandle | None
    since: float


class Lane:
    def __init__(self, holds: Histogram) -> None:
        self._holds = holds
        self.held: OrderedDict[int, Held] = OrderedDict()
        self.links: Sequence[Carrier] = ()
        self.forward: Callable[[int, bytes, Caller], bool] = self._forward_to_least_busy

    @property
    def is_admitting(self) -> bool:
        return any(link.is_admitting for link in self.links)

    def use(self, links: Sequence[Carrier]) -> None:
        self.links = links
        self.forward = links[0].forward if len(links) == 1 else self._forward_to_least_busy
        for link in links:
            link.feed_from(self.held, self._forward_held)
        self._forward_held()

    def take_over(self, other: "Lane") -> None:
        """Requests keep the order in which they came."""
        if other.held:
            self.held.update(other.held)
            other.held.clear()
            for request_id in sorted(self.held):
                self.held.move_to_end(request_id)

    def release(self, request_id: int) -> Held:
        held = self.held.pop(request_id)
        self._holds.add(monotonic() - held.since)
        if held.expiry:
            held.expiry.cancel()
        return held

    def _forward_to_least_busy(self, request_id: int, body: bytes, caller: Caller) -> bool:
        return any(link.forward(request_id, body, caller) for link in sorted(self.links, key=_backlog))

    def _forward_held(self) -> None:
        while self.held:
            request_id, held = next(iter(self.held.items()))
            if not self.forward(request_id, held.body, held.caller):
                return
            self.release(request_id)


def _backlog(link: Carrier) -> int:
    return len(link.owed)
