"""The gateway's end of the socket to one replica."""

import asyncio
import socket
from collections.abc import Callable, Sized
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import cast

from stoker.gateway.answers import Answer, Caller
from stoker.gateway.failures import Failures
from stoker.gateway.histograms import Histogram
from stoker.worker import wire

_WIDEST_WINDOW = 64
_LARGE_BYTES = 64 << 10
_MOST_LARGE_BYTES = 32 << 20  # owed at a time. What is sent ahead is a copy, which outlasts a caller that leaves
_QUICK_ANSWER = 0.005  # seconds; for slower models the trip to the replica is too small a part to be worth hiding


class Link(asyncio.Protocol):
    """Sends as few requests ahead as keep the replica busy.

    A forwarded request is never sent again, so it shares its replica's fate; a held one can go to the next replica.
    """

    _transport: asyncio.Transport

    def __init__(self, batch: int | None, on_news: Callable[[], None]) -> None:
        """`on_news` is called when it has drained, or is lost."""
        self.is_lost = False
        self.owed: dict[int, Caller | None] = {}  # None where the caller has gone
        self.last_progress = 0.0
        self.description: bytes | None = None
        self._busy_before = self._busy_since = 0.0
        self._paused: set[int] = set()
        self._large: dict[int, int] = {}  # the sizes of such bodies, by request
        self._is_long = False  # whether the next answer ends a stream, however soon after its last piece
        self._batches = batch is not None and batch > 1
        # A batching replica needs a choice of lengths. Any other starts with one at a time. 0 once it is ending.
        self._window = max(_WIDEST_WINDOW, 2 * (batch or 0)) if self._batches else 1
        self._held: Sized = ()
        self._on_room: Callable[[], None] = lambda: None
        self._on_news = on_news
        self._batch_sizes, self._failures = Histogram(()), Failures("")
        self._reader = wire.FrameReader()
        self._unsent: list[bytes] = []
        self._loop = asyncio.get_running_loop()

    @property
    def is_admitting(self) -> bool:
        return self._window > 0

    def busy_seconds(self, now: float) -> float:
        return self._busy_before + (max(0, now - self._busy_since) if self.owed else 0)

    async def connect(self, replica: socket.socket) -> None:
        replica.setblocking(False)
        with suppress(OSError):  # it is there already, and is wanted as soon as this link is published
            frames = self._reader.feed(replica.recv(2 * wire.MAX_DESCRIPTION_BYTES))
            self.description = next((body for kind, _, _, body in frames if kind == wire.DESCRIPTION), None)
        await self._loop.create_unix_connection(lambda: self, sock=replica)

    def feed_from(self, held: Sized, on_room: Callable[[], None]) -> None:
        self._held, self._on_room = held, on_room

    def report_to(self, batch_sizes: Histogram, failures: Failures) -> None:
        self._batch_sizes, self._failures = batch_sizes, failures

    def stop_admitting(self) -> None:
        self._window = 0

    def forward(self, request_id: int, body: bytes, caller: Caller) -> bool:
        """False if the replica has no room for it."""
        if len(self.owed) >= self._window or (len(body) > _LARGE_BYTES and not self._book(request_id, len(body))):
            return False
        frame = wire.pack(wire.PREDICT, request_id, 0, body)
        if not self.owed:
            self._busy_since = self.last_progress = monotonic()
            self._unsent.append(frame) if self._unsent else self._transport.write(frame)
        elif self._unsent:
            self._unsent.append(frame)
        else:
            self._send_with_others(frame)
        self.owed[request_id] = caller
        return True

    def cancel(self, request_id: int) -> None:
        """The request stays owed until the replica says that it is done with it, so a hang is still noticed."""
        if request_id in self.owed:
            self.owed[request_id] = None
            self._paused.discard(request_id)
            self._send_with_others(wire.pack(wire.CANCEL, request_id))

    def close(self, answer: Answer) -> None:
        """Give this answer to every caller that the replica still owes one."""
        self._window = 0
        self._transport.abort()
        self._busy_before = self.busy_seconds(monotonic())
        callers, self.owed = self.owed.values(), {}
        for caller in filter(None, callers):
            caller.answer(*answer)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        answers = []
        for kind, request_id, status, body in self._reader.feed(data):
            if kind == wire.ANSWER:
                answers.append((self.owed.pop(request_id, None), status, body))
            elif kind == wire.BATCH:
                self._batch_sizes.add(request_id)
            elif kind == wire.TRACEBACK:
                self._note_failure(request_id, Answer(status, b""), body.decode(errors="replace"))
            elif kind == wire.FATAL:
                self._window = 0
            else:
                self._is_long = True
                if kind == wire.CHUNK:
                    self._pass_on(request_id, body)
        now = monotonic()
        if answers and not self.owed:
            self._busy_before += now - self._busy_since
        if answers and self._window and not self._batches:
            if self._is_long or now - self.last_progress > _QUICK_ANSWER * len(answers):
                self._window, self._is_long = max(1, self._window // 2), False
            elif self._held:
                self._window = min(_WIDEST_WINDOW, self._window + len(answers))
        self.last_progress = now
        if self._paused:
            self._paused &= self.owed.keys()
        if self._held:  # first, so that the replica works while the answers go out
            self._on_room()
        for caller, status, body in answers:
            if caller:
                caller.answer(status, body)
        if not self._window and not self.owed:
            self._on_news()

    def connection_lost(self, exc: Exception | None) -> None:
        self._window, self.is_lost = 0, True
        self._on_news()

    def _book(self, request_id: int, size: int) -> bool:
        self._large = {each: booked for each, booked in self._large.items() if each in self.owed}
        if sum(self._large.values()) >= _MOST_LARGE_BYTES:
            return False
        self._large[request_id] = size
        return True

    def _note_failure(self, request_id: int, answer: Answer, traceback: str) -> None:
        if caller := self.owed.get(request_id):
            caller.note_failure(answer, traceback)
        else:
            self._failures.add(None, answer, traceback)

    def _pass_on(self, request_id: int, chunk: bytes) -> None:
        """The socket is shared, so a slow reader can't be waited for here. Its stream is paused at the source."""
        if caller := self.owed.get(request_id):
            caller.send(chunk)
            if request_id not in self._paused and not caller.when_writable(partial(self._resume, request_id)):
                self._paused.add(request_id)
                self._send_with_others(wire.pack(wire.PAUSE, request_id))

    def _resume(self, request_id: int) -> None:
        self._paused.discard(request_id)
        self._send_with_others(wire.pack(wire.RESUME, request_id))

    def _send_with_others(self, frame: bytes) -> None:
        """One write, and one wake of the replica, for each turn of the loop."""
        if not self._unsent:
            self._loop.call_soon(self._flush)
        self._unsent.append(frame)

    def _flush(self) -> None:
        if not self._transport.is_closing():
            self._transport.write(b"".join(self._unsent))
        self._unsent.clear()
