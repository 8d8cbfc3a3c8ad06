"""One endpoint's requests: held until a replica has room for them, then forwarded."""

import asyncio
import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from time import monotonic
from typing import NamedTuple

from stoker.gateway.answers import Answer, Caller, Piecemeal, error
from stoker.gateway.failures import Failures
from stoker.gateway.figures import Figures
from stoker.gateway.lane import Carrier, Held, Lane, Sender
from stoker.gateway.link import Link

MAX_OPEN_REQUESTS = 1024

Refusal = Callable[[], Answer]  # called for each request, since Retry-After counts down


class Passthrough(NamedTuple):
    """Marks an endpoint whose replicas are HTTP servers."""

    health: str
    hidden: tuple[str, ...] = ()  # paths that callers must never reach


class Escort(NamedTuple):
    """What a notebook adds to a passage."""

    request_lines: bytes
    answer_lines: bytes
    if_unreachable: Answer  # there is no other replica to wait for


class Passage(NamedTuple):
    """A request that is to be proxied to the route's server."""

    route: "Route"
    target: bytes
    prefix: bytes  # what the caller's address has before the target
    is_use: bool = True  # if not, it neither wakes the server nor keeps it awake
    frame: Callable[[bytes], bytes] | None = None  # applied to each piece of a 200 answer's body
    escort: Escort | None = None


class Translation(NamedTuple):
    """A request in another format, as a prediction whose answer is translated back."""

    route: "Route"
    body: bytes
    wrap: Callable[[Caller], Caller]


class Route:
    """The gateway submits requests here. Control publishes the endpoint's state and its replicas."""

    def __init__(self, name: str, on_demand: Callable[[], None]) -> None:
        self.name = name
        self.state = "starting"
        self.waiting_for = "the model to start"
        self.hold_timeout = math.inf
        self.is_public = False
        self.passthrough: Passthrough | None = None
        self.aliases: tuple[str, ...] = ()
        self.description: bytes | None = None  # the model's own, kept while it sleeps
        self.on_access_changed: Callable[[], None] = lambda: None
        self.open_requests = 0
        self.last_used = -math.inf
        self.answered_ok = 0  # adding to this is quicker than count(200)
        self._counted = Counter[int]()
        self.starts = 0
        self.figures, self.failures = Figures(), Failures(name)
        self.main, self.canary = Lane(self.figures.holds), Lane(self.figures.holds)
        self.links: set[Carrier] = set()  # those that are draining too
        self._on_demand = on_demand
        self._refusal: Refusal | None = None
        self._canary_percent = self._canary_credit = 0
        self._alert_above = self._usual_up_to = MAX_OPEN_REQUESTS
        self._ids = itertools.count(1)
        self._loop = asyncio.get_running_loop()

    @property
    def answered(self) -> dict[int, int]:
        """By status."""
        ok = self.answered_ok + self._counted[200]
        return {**self._counted, 200: ok} if ok else dict(self._counted)

    def count(self, status: int) -> None:
        self._counted[status] += 1

    def submit(self, body: bytes, caller: Caller, sender: Sender) -> int:
        """The caller gets one answer, perhaps at once. Call finish() when that has been sent, or it has gone."""
        request_id = next(self._ids)
        self.open_requests += 1
        # One comparison stands for every special case, so the usual request pays for none of them.
        lane = self.main if self.open_requests <= self._usual_up_to else self._screen(caller)
        if lane and (lane.held or not lane.forward(request_id, body, caller)):
            self._hold(lane, request_id, body, caller, sender)
        return request_id

    def glance(self, caller: Caller) -> None:
        """Forward a passage that is not use. It is never held, and never counted."""
        if not self.main.forward(0, b"", caller):
            caller.answer(*error(503, "server_unreachable", f"No replica of {self.name} can take this now.", 1))

    def finish(self, now: float) -> None:
        self.open_requests -= 1
        self.last_used = now

    def abandon(self, request_id: int) -> None:
        for lane in (self.main, self.canary):
            if request_id in lane.held:
                lane.release(request_id)
        for link in self.links:
            link.cancel(request_id)

    def welcome(self, link: Carrier, source: str, seconds: float) -> None:
        """A replica has become ready. It gets requests once it is published."""
        self.links.add(link)
        self.starts += 1
        self.figures.add_wake(source, seconds)
        if isinstance(link, Link):
            link.report_to(self.figures.batches, self.failures)

    def publish(self, main: Sequence[Carrier], canary: Sequence[Carrier], canary_percent: int) -> None:
        self._canary_percent = canary_percent
        if not canary_percent:
            self.main.take_over(self.canary)
        self._update_usual()
        if main:
            self.description = main[0].description
        self.canary.use(canary)
        self.main.use(main)

    def set_public(self, is_public: bool) -> None:
        if is_public != self.is_public:
            self.is_public = is_public
            self.on_access_changed()

    def set_aliases(self, aliases: tuple[str, ...]) -> None:
        if aliases != self.aliases:
            self.aliases = aliases
            self.on_access_changed()

    def set_passthrough(self, passthrough: Passthrough | None) -> None:
        """Call publish() next. What is held was read for the revision before, so it is read again."""
        if passthrough == self.passthrough:
            return
        self.passthrough = passthrough
        self.on_access_changed()
        self.main.take_over(self.canary)
        senders = [self.main.release(request_id).sender for request_id in list(self.main.held)]
        self.main.use(())
        self.canary.use(())
        for sender in senders:
            sender.resolve_again()

    def refuse(self, refusal: Refusal | None) -> None:
        """What new requests get, or None to take them."""
        self._refusal = refusal
        self._update_usual()

    def refuse_held(self, refusal: Refusal) -> None:
        for lane in (self.main, self.canary):
            while lane.held:
                lane.release(next(iter(lane.held))).caller.answer(*refusal())

    def alert_above(self, open_requests: int | None) -> None:
        """Signal demand once, when more than this many requests are open."""
        self._alert_above = min(open_requests or MAX_OPEN_REQUESTS, MAX_OPEN_REQUESTS)
        self._update_usual()

    def _update_usual(self) -> None:
        self._usual_up_to = 0 if self._refusal or self._canary_percent else self._alert_above

    def _screen(self, caller: Caller) -> Lane | None:
        """The request's lane, or None if it has been refused."""
        if self._refusal:
            caller.answer(*self._refusal())
            return None
        if self.open_requests > MAX_OPEN_REQUESTS:
            message = f"{self.name} already has {MAX_OPEN_REQUESTS:,} requests waiting. Try again shortly."
            caller.answer(*error(429, "queue_full", message, retry_after=1))
            return None
        if self.open_requests > self._alert_above:
            self.alert_above(None)
            self._on_demand()
        self._canary_credit += self._canary_percent  # counted, not drawn by lot, so that the share is exact
        if self._canary_credit < 100:
            return self.main
        self._canary_credit -= 100
        return self.canary

    def _hold(self, lane: Lane, request_id: int, body: bytes, caller: Caller, sender: Sender) -> None:
        timeout = self.hold_timeout
        expiry = self._loop.call_later(timeout, self._expire, request_id, timeout) if math.isfinite(timeout) else None
        lane.held[request_id] = Held(body, caller, sender, expiry, monotonic())
        if len(lane.held) == 1 and not lane.is_admitting:
            self._on_demand()

    def _expire(self, request_id: int, timeout: float) -> None:
        lane = self.main if request_id in self.main.held else self.canary
        cause = "earlier requests to be answered" if lane.is_admitting else self.waiting_for
        message = f"{self.name} held the request for {timeout:g} s, waiting for {cause}. Try again."
        lane.release(request_id).caller.answer(*error(503, "hold_timeout", message, retry_after=5))


Resolved = Route | Answer | Translation | Passage | Piecemeal
