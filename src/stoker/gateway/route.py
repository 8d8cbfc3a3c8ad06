"""One endpoint's requests: held until a replica has room for them, then forwarded."""

import asyncio
import itertools
import math
import socket
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from time import monotonic
from typing import NamedTuple

from stoker.gateway.answers import Answer, Caller, error
from stoker.gateway.link import Link

MAX_OPEN_REQUESTS = 1024


class _Held(NamedTuple):
    body: bytes
    caller: Caller
    expiry: asyncio.TimerHandle | None


class Route:
    """The gateway submits requests here. Control publishes the endpoint's state, and attaches and detaches replicas."""

    def __init__(self, name: str, hold_timeout: float, on_demand: Callable[[], None]) -> None:
        self.name = name
        self.state = "starting"
        self.waiting_for = "the model to start"
        self.open_requests = 0
        self.last_used = monotonic()
        self.answered: defaultdict[int, int] = defaultdict(int)
        self.starts = 0
        self._hold_timeout = hold_timeout
        self._on_demand = on_demand
        self._held: OrderedDict[int, _Held] = OrderedDict()
        self._link: Link | None = None
        self._refusal: tuple[str, str, float] | None = None
        self._ids = itertools.count(1)
        self._loop = asyncio.get_running_loop()

    @property
    def held_requests(self) -> int:
        return len(self._held)

    @property
    def last_progress(self) -> float | None:
        """The replica's last sign of life, if it owes an answer."""
        return self._link.last_progress if self._link and self._link.owed else None

    def submit(self, body: bytes, caller: Caller) -> int:
        """The caller gets one answer, perhaps at once. Call finish() when that has been sent, or it has gone."""
        request_id = next(self._ids)
        self.open_requests += 1
        if self.open_requests > MAX_OPEN_REQUESTS:
            message = f"{self.name} already has {MAX_OPEN_REQUESTS:,} requests waiting. Try again shortly."
            caller.answer(*error(429, "queue_full", message, retry_after=1))
        elif self._held or not (self._link and self._link.forward(request_id, body, caller)):
            self._hold_or_refuse(request_id, body, caller)
        return request_id

    def finish(self, now: float) -> None:
        self.open_requests -= 1
        self.last_used = now

    def abandon(self, request_id: int) -> None:
        if request_id in self._held:
            self._release(request_id)
        elif self._link:
            self._link.cancel(request_id)

    async def attach(self, replica: socket.socket, batch: int | None, on_lost: Callable[[], None]) -> None:
        link = Link(batch, self._held, self._forward_held, on_lost)
        await self._loop.create_unix_connection(lambda: link, sock=replica)
        self._link = link
        self.starts += 1
        self.last_used = monotonic()
        self._forward_held()

    def detach(self, status: int, code: str, message: str) -> None:
        """New requests are held from now on. Those that the replica had not answered get this error."""
        if self._link:
            link, self._link = self._link, None
            link.close(error(status, code, message))

    def refuse(self, code: str, message: str, retry_at: float) -> None:
        """Answer 503, to held requests too, until hold() is called."""
        self._refusal = (code, message, retry_at)
        for request_id in list(self._held):
            self._release(request_id).caller.answer(*self._refused(*self._refusal))

    def hold(self) -> None:
        self._refusal = None

    def _hold_or_refuse(self, request_id: int, body: bytes, caller: Caller) -> None:
        if self._refusal:
            caller.answer(*self._refused(*self._refusal))
            return
        timeout = self._hold_timeout
        expiry = self._loop.call_later(timeout, self._expire, request_id) if math.isfinite(timeout) else None
        self._held[request_id] = _Held(body, caller, expiry)
        if self._link is None:
            self._on_demand()

    def _forward_held(self) -> None:
        while self._held and self._link:
            request_id, held = next(iter(self._held.items()))
            if not self._link.forward(request_id, held.body, held.caller):
                return
            self._release(request_id)

    def _release(self, request_id: int) -> _Held:
        held = self._held.pop(request_id)
        if held.expiry:
            held.expiry.cancel()
        return held

    def _expire(self, request_id: int) -> None:
        cause = "earlier requests to be answered" if self._link else self.waiting_for
        message = f"{self.name} held the request for {self._hold_timeout:g} s, waiting for {cause}. Try again."
        self._release(request_id).caller.answer(*error(503, "hold_timeout", message, retry_after=5))

    @staticmethod
    def _refused(code: str, message: str, retry_at: float) -> Answer:
        return error(503, code, message, retry_after=retry_at - monotonic())
