"""The real gateway between stand-ins for sockets, so that a test decides where each read ends, and in what order."""

import asyncio
import contextlib
from typing import NamedTuple

import h11

from stoker.gateway.access import Access
from stoker.gateway.connection import Connection, Shared
from stoker.gateway.paths import Routes
from stoker.gateway.proxy.headers import Front
from stoker.gateway.proxy.upstream import Upstream
from stoker.gateway.route import Passthrough, Route

WHOLE, BROKEN, UNFINISHED, NOT_HTTP = "whole", "broken off", "unfinished", "not HTTP"


class Wire(asyncio.Transport):
    """Keeps what the gateway writes. A slow one takes nothing more until it is drained."""

    def __init__(self, protocol, is_slow=False):
        super().__init__({"socket": self})
        self.protocol, self.is_slow, self.written = protocol, is_slow, b""
        self.is_closed = self.is_reset = self.has_ended = self.is_paused = self.is_full = False
        protocol.connection_made(self)

    def write(self, data):
        assert not self.has_ended
        self.written += data
        if self.is_slow and not self.is_full:
            self.is_full = True
            self.protocol.pause_writing()

    def drain(self):
        if self.is_full and not self.is_closed:
            self.is_full = False
            self.protocol.resume_writing()

    def receive(self, data):
        if not self.is_closed:
            assert not self.is_paused
            self.protocol.data_received(data)

    def hang_up(self, is_orderly):
        if not self.is_closed:
            self.protocol.eof_received() if is_orderly else self.protocol.connection_lost(ConnectionResetError())
            self.close()

    def write_eof(self):
        self.has_ended = True

    def close(self):
        self.is_closed = self.has_ended = True

    def abort(self):
        self.is_reset = True
        self.close()

    def pause_reading(self):
        self.is_paused = True

    def resume_reading(self):
        self.is_paused = False

    def is_closing(self):
        return self.is_closed

    def can_write_eof(self):
        return True

    def get_write_buffer_size(self):
        return int(self.is_full)

    def set_write_buffer_limits(self, *_):
        pass

    def setsockopt(self, *_):
        pass

    def fileno(self):
        return -1


def gateway_to_a_server():
    """What makes a caller's connection, then the route, and its replica, which is known to keep connections open."""
    routes, route, upstream = Routes(Access()), Route("s", lambda: None), Upstream(1, lambda: None)
    upstream._spares._server_keeps_alive = True
    routes.add(route)
    route.set_passthrough(Passthrough("/health"))
    route.links.add(upstream)
    route.publish([upstream], [], 0)
    shared = Shared(routes, Front(b"http"))
    return lambda is_slow: Wire(Connection(shared), is_slow), route, upstream


class Reading(NamedTuple):
    state: str
    status: int | None
    headers: dict
    body: bytes
    rest: bytes


def read_answer(data, method, is_websocket, has_ended=False, is_reset=False):
    """By h11, which shares no code with the gateway's parser."""
    client, status, headers, body = h11.Connection(h11.CLIENT), None, {}, b""
    client.send(h11.Request(method=method, target="/", headers=[("host", "a"), *[("upgrade", "a")] * is_websocket]))
    client.send(h11.EndOfMessage())
    if data:  # none would mean the end
        client.receive_data(data)
    state = NOT_HTTP
    with contextlib.suppress(h11.RemoteProtocolError):
        while not isinstance(event := client.next_event(), h11.EndOfMessage):
            if event is h11.NEED_DATA:
                state = BROKEN if has_ended else UNFINISHED
                if not has_ended or is_reset:
                    break
                client.receive_data(b"")
            elif event is h11.PAUSED:  # a WebSocket, whose own frames say whether it ended well
                return Reading(WHOLE if has_ended else UNFINISHED, status, headers, client.trailing_data[0], b"")
            elif isinstance(event, h11.Data):
                body += event.data
            else:
                status, headers = event.status_code, dict(reversed(event.headers))
        else:
            state = WHOLE
    return Reading(state, status, headers, body, client.trailing_data[0])
