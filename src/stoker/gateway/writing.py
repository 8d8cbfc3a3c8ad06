"""The half of a caller's connection that writes answers, whole or as they come."""

import asyncio
import socket
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from http import HTTPStatus
from time import monotonic
from typing import cast

from stoker.gateway.answers import Answer
from stoker.gateway.crowd import STALL_SECONDS
from stoker.gateway.reading import CLOSE, Request, RequestReader
from stoker.gateway.route import Route
from stoker.protocols.exchange import JSON

_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_STATUS_LINES = {code: f"HTTP/1.1 {code} {_PHRASES.get(code, '')}\r\n".encode() for code in range(100, 1000)}
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


@lru_cache(4096)  # formatting the number costs more than all the rest of an answer
def _head_end(length: int) -> bytes:
    return b"content-length: %d\r\n\r\n" % length


@dataclass
class Date:
    header: bytes = b""


class _Ending(Enum):
    """How the caller knows where a streamed answer ends."""

    AT_HEAD = auto()
    BY_LENGTH = auto()
    BY_CHUNKS = auto()
    BY_CLOSING = auto()
    TUNNEL = auto()


class AnswerWriter(asyncio.Protocol, ABC):
    _transport: asyncio.Transport

    def __init__(self, reader: RequestReader, date: Date, deadline: float) -> None:
        self._reader = reader
        self._date = date
        self._deadline = deadline
        self._behind_since = monotonic()  # if it is the caller's turn
        self._current: Request | None = None
        self._route: Route | None = None  # the one that has the current request
        self._ending: _Ending | None = None  # while an answer is being streamed
        self._is_answered = False
        self._unsent = 0  # bytes of the current answer, when last looked at
        self._on_writable: Callable[[], None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        # So that resume_writing means that the last byte has left. TLS pauses at its limit, not above it.
        self._transport.set_write_buffer_limits(1 if transport.get_extra_info("sslcontext") else 0, 0)

    def pause_writing(self) -> None:
        self._behind_since = now = monotonic()
        self._unsent, self._deadline = self._transport.get_write_buffer_size(), now + STALL_SECONDS

    def resume_writing(self) -> None:
        self._unsent = 0
        callback, self._on_writable = self._on_writable, None
        if self._current and self._is_answered:
            self._answered(self._current)
        elif self._current and callback:
            callback()

    def answer(self, status: int, body: bytes, headers: bytes = JSON) -> None:
        request = self._current
        if request is None or self._transport.is_closing():
            return
        if status == 200 and self._route:
            self._route.answered_ok += 1
        else:
            self._note_unusual(request, status, body)
        self._is_answered = True
        start, end, sent = _STATUS_LINES[status], _head_end(len(body)), b"" if request.method == b"HEAD" else body
        parts = (start, self._date.header, request.trace, headers, request.connection_header, end, sent)
        self._transport.write(b"".join(parts))
        if not self._unsent and self._current is request:  # under TLS, the write itself may have resumed writing
            self._answered(request)

    def begin(self, status: int, headers: bytes, has_length: bool = False) -> None:
        """With `has_length`, the headers hold the body's length. After a 101, what is sent goes out as it is."""
        request = self._current
        if request is None or self._transport.is_closing():
            return
        if self._route:
            self._route.count(status)
        if status == HTTPStatus.SWITCHING_PROTOCOLS:
            self._ending = _Ending.TUNNEL
        elif request.method == b"HEAD" or status in (HTTPStatus.NO_CONTENT, HTTPStatus.NOT_MODIFIED):
            self._ending = _Ending.AT_HEAD
        elif has_length:
            self._ending = _Ending.BY_LENGTH
        elif self._reader.is_http_10:
            self._ending, request.connection_header = _Ending.BY_CLOSING, CLOSE
        else:
            self._ending, headers = _Ending.BY_CHUNKS, headers + b"transfer-encoding: chunked\r\n"
        connection = b"connection: upgrade\r\n" if self._ending is _Ending.TUNNEL else request.connection_header
        parts = (_STATUS_LINES[status], self._date.header, request.traced(), headers, connection, b"\r\n")
        self._write(b"".join(parts))

    def send(self, chunk: bytes) -> None:
        if chunk and self._ending not in (None, _Ending.AT_HEAD):
            self._write(b"%x\r\n%b\r\n" % (len(chunk), chunk) if self._ending is _Ending.BY_CHUNKS else chunk)

    def end(self) -> None:
        request, ending, self._ending = self._current, self._ending, None
        if request is None or ending is None or self._transport.is_closing():
            return
        self._is_answered = True
        if ending is _Ending.BY_CHUNKS:
            self._write(b"0\r\n\r\n")
        if not self._unsent and self._current is request:
            self._answered(request)
        if ending in (_Ending.BY_CLOSING, _Ending.TUNNEL) and not self._transport.can_write_eof():
            self._transport.close()

    def cut(self) -> None:
        if self._current is None or self._transport.is_closing():
            return
        if self._ending is _Ending.BY_CLOSING:  # only a reset differs from the answer's proper end
            self._transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
            self._transport.abort()
        else:
            self._transport.close()
        self._let_go()

    def note_failure(self, answer: Answer, traceback: str = "") -> None:
        request, route = self._current, self._route
        if request and route and not request.is_logged:
            request.is_logged = True
            route.failures.add(request.traced(), answer, traceback)

    def when_writable(self, callback: Callable[[], None]) -> bool:
        if self._unsent:
            self._on_writable = callback
        return not self._unsent

    def _note_unusual(self, request: Request, status: int, body: bytes) -> None:
        request.traced()
        if self._route:
            self._route.count(status)
            if status >= 400 and not self._route.passthrough:  # only an Exchange knows whose words these are
                self.note_failure(Answer(status, body))

    def _write(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)
            if self._unsent:
                self._unsent = self._transport.get_write_buffer_size()

    @abstractmethod
    def _answered(self, request: Request) -> None:
        """Its answer's last byte has left."""

    @abstractmethod
    def _let_go(self) -> None:
        """Nothing more will be read or written."""
