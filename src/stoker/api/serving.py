"""Serves the application with uvicorn, which by itself lets anyone send an endless head, or nothing, for ever."""

import asyncio
import math
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from time import monotonic
from typing import Any

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from stoker.gateway.answers import Answer, error
from stoker.gateway.crowd import STALL_SECONDS, Crowd, caught_up
from stoker.gateway.reading import HEAD_TOO_LARGE, MAX_HEAD_BYTES, MAX_HEADERS

_MOST_SENT_AHEAD = 16
_TOO_FAR_AHEAD = error(429, "queue_full", f"Over {_MOST_SENT_AHEAD} requests were sent ahead. Send the rest again.")
_STALLED = error(408, "stalled", f"The rest of the request did not arrive within {STALL_SECONDS} s.")


class ApiServer(uvicorn.Server):
    def __init__(self, app: FastAPI, bound: socket.socket, tls: ssl.SSLContext | None, crowd: Crowd) -> None:
        config = uvicorn.Config(
            app,
            log_config=None,
            log_level="error",
            lifespan="off",
            ws="websockets-sansio",
            ws_ping_timeout=None,
            timeout_graceful_shutdown=1,
        )
        config.load()
        super().__init__(config)
        self.callers: set[ApiConnection] = set()
        self._bound, self._tls, self._crowd = bound, tls, crowd

    async def run_until_told(self) -> None:
        """Set `should_exit` to tell it."""
        await self.serve(sockets=[])  # the crowd accepts, not uvicorn

    async def main_loop(self) -> None:
        accepting = self._crowd.accept(self._bound, lambda: ApiConnection(self), self.callers, self._tls)
        async with asyncio.TaskGroup() as group:
            duties = group.create_task(accepting), group.create_task(self._keep_deadlines())
            await super().main_loop()
            for duty in duties:
                duty.cancel()

    async def _keep_deadlines(self) -> None:
        while True:
            await asyncio.sleep(1)
            for caller in list(self.callers):
                caller.check_deadline(monotonic())

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the server handles them, so that requests are drained first


class ApiConnection(HttpToolsProtocol):
    def __init__(self, server: ApiServer) -> None:
        super().__init__(server.config, server.server_state, {})
        self._callers = server.callers
        self._behind_since = self._free_since = monotonic()
        self._unparsed_size = self._unsent = 0
        self._refusal: Answer | None = None  # the connection's last answer
        self._running: RequestResponseCycle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._callers.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._callers.discard(self)
        if self._running and not self._running.response_complete:  # uvicorn tells only the last that was sent ahead
            self._running.disconnected = True
            self._running.message_event.set()
        super().connection_lost(exc)

    def handle_websocket_upgrade(self) -> None:
        self._callers.discard(self)
        super().handle_websocket_upgrade()

    def behind_since(self) -> float:
        cycle = self.cycle
        is_owed = cycle and not cycle.response_complete and (self.flow.read_paused or not cycle.more_body)
        return math.inf if is_owed and not self.transport.get_write_buffer_size() else self._behind_since

    def drop(self) -> None:
        self.transport.abort()

    def check_deadline(self, now: float) -> None:
        """One who has shown a token may take any time, as `stoker logs -f | less` does."""
        unsent, before = self.transport.get_write_buffer_size(), self._unsent
        is_behind, self._unsent = self.behind_since() < math.inf, unsent
        self._behind_since = caught_up(self._behind_since, max(before - unsent, 0), now) if is_behind else now
        if self.cycle and self.cycle.scope.get("who") and (unsent or not self.cycle.response_complete):
            self._free_since = now
        elif now >= self._free_since + STALL_SECONDS:
            if self._unparsed_size and not (self._refusal or self._is_answering()):
                self._refusal = _STALLED
                self.send_400_response("")  # it is dropped at the next look, when this has left
            else:
                self.drop()

    def data_received(self, data: bytes) -> None:
        if self._refusal:
            return
        self._unparsed_size += len(data)  # the parser collects an endless header without a word
        super().data_received(data)
        if self._unparsed_size > MAX_HEAD_BYTES and not self._refusal:
            self._refusal = HEAD_TOO_LARGE
            self.send_400_response("")

    def on_header(self, name: bytes, value: bytes) -> None:
        super().on_header(name, value)
        self._stop_parsing_if(len(self.headers) > MAX_HEADERS)

    def on_headers_complete(self) -> None:
        self._stop_parsing_if(len(self.url) + sum(len(a) + len(b) for a, b in self.headers) > MAX_HEAD_BYTES)
        if len(self.pipeline) >= _MOST_SENT_AHEAD:  # uvicorn would queue them without end
            self._refusal = _TOO_FAR_AHEAD
            raise OverflowError
        self._unparsed_size, self._behind_since = 0, monotonic()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed_size, self._behind_since = 0, caught_up(self._behind_since, len(body), monotonic())
        super().on_body(body)

    def on_response_complete(self) -> None:
        self._behind_since = self._free_since = monotonic()
        super().on_response_complete()
        if self._refusal:
            self.send_400_response("")

    def send_400_response(self, msg: str) -> None:
        """uvicorn calls this whenever the parser has stopped."""
        if self.transport.is_closing():
            return
        if not self._refusal:
            super().send_400_response(msg)
        elif not self._is_answering():
            # The caller closes: if we did, with some of its request unread, the reset would lose the answer.
            status, body, headers = self._refusal
            start = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nconnection: close\r\n".encode()
            self.transport.write(b"%b%bcontent-length: %d\r\n\r\n%b" % (start, headers, len(body), body))
        elif self._refusal is HEAD_TOO_LARGE:
            self.drop()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._running = cycle
        super()._start_asgi_task(cycle, app)

    def _is_answering(self) -> bool:
        return bool(self.cycle and not self.cycle.response_complete)

    def _stop_parsing_if(self, is_head_too_large: bool) -> None:
        if is_head_too_large:
            self._refusal = HEAD_TOO_LARGE
            raise OverflowError
