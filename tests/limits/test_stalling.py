"""Who gives way, and when. Time is passed in, so nothing waits."""

import asyncio
import math
import socket
import time
from types import SimpleNamespace

import pytest
import uvloop

from stoker.api.serving import ApiConnection, ApiServer
from stoker.gateway.access import Access
from stoker.gateway.connection import LAG_SECONDS, Connection, Shared
from stoker.gateway.crowd import SLOWEST_BYTES_A_SECOND, STALL_SECONDS, Crowd, caught_up, laggards
from stoker.gateway.link import Link
from stoker.gateway.paths import Routes
from stoker.gateway.proxy.headers import Front
from stoker.gateway.reading import MAX_BUFFERED_BYTES, MAX_SENT_AHEAD
from stoker.gateway.route import MAX_OPEN_REQUESTS, Route
from stoker.worker import wire
from tests.harness import raw_request

REQUEST = raw_request(b'{"instances": [1]}')
UNREAD = bytes(2**22)


def test_a_trickle_makes_up_for_little_and_a_burst_buys_no_time_in_advance():
    assert caught_up(100, SLOWEST_BYTES_A_SECOND // 2, now=110) == 100.5
    assert caught_up(100, 1 << 30, now=110) == 110


def test_those_furthest_behind_give_way_but_no_newcomer_and_none_who_waits_for_an_answer():
    guests = [SimpleNamespace(behind_since=lambda at=at: at) for at in (50, math.inf, 10, 99.5, 70)]
    assert [guest.behind_since() for guest in laggards(guests, 2, now=100)] == [10, 50]
    assert [guest.behind_since() for guest in laggards(guests, 5, now=100)] == [10, 50, 70]


def after(seconds, make, sent, meanwhile=lambda _: None):
    """What the caller has been sent, and whether it is still connected."""

    async def turns():
        for _ in range(25):
            await asyncio.sleep(0)

    async def scenario():
        ours, theirs = socket.socketpair()
        transport, connection = await asyncio.get_running_loop().create_connection(make, sock=ours)
        connection.data_received(sent)
        meanwhile(connection)
        await turns()
        connection.check_deadline(time.monotonic() + seconds)
        is_connected = not transport.is_closing()
        transport.abort()
        await turns()
        with theirs:
            return theirs.recv(1 << 20), is_connected

    return uvloop.run(scenario())


def gateway(buffered=0, open_requests=0):
    def make():
        route, shared = Route("m", on_demand=lambda: None), Shared(Routes(Access()), Front(b"http"))
        shared.routes.add(route)
        shared.buffered.size, route.open_requests = buffered, open_requests
        return Connection(shared)

    return make


def test_a_slow_body_gives_way_only_when_the_buffers_run_short():
    nearly_full = gateway(buffered=MAX_BUFFERED_BYTES - 1000)
    assert after(LAG_SECONDS, gateway(), REQUEST[:-5]) == (b"", True)
    assert after(-60, nearly_full, REQUEST[:-5]) == (b"", True)
    assert b"arriving too slowly" in after(LAG_SECONDS, nearly_full, REQUEST[:-5])[0]
    assert after(1000, nearly_full, REQUEST) == (b"", True)  # it waits for the model, which is not its fault


@pytest.mark.parametrize(("others", "stays"), [(0, True), (MAX_OPEN_REQUESTS - 1, False)])
def test_an_unread_answer_gives_way_only_when_its_endpoint_is_nearly_full(others, stays):
    assert after(LAG_SECONDS, gateway(open_requests=others), REQUEST, lambda it: it.answer(200, UNREAD))[1] is stays


def test_requests_sent_too_far_ahead_are_not_kept_and_the_caller_is_told():
    def answer_all(connection):
        for _ in range(MAX_SENT_AHEAD - 1):
            connection.answer(200, b"")
        written.clear()
        connection.answer(200, b"")

    def make():
        connection = gateway()()
        connection.connection_made = lambda real: Connection.connection_made(connection, Noting(real))
        return connection

    class Noting:
        def __init__(self, real):
            self.real, self.write = real, written.append

        def __getattr__(self, name):
            return getattr(self.real, name)

    written = []
    after(0, make, REQUEST * (MAX_SENT_AHEAD + 100), answer_all)
    assert [b"connection: close" in each for each in written] == [True]


def test_few_large_bodies_are_sent_ahead_to_a_replica_even_if_their_callers_have_left():
    async def scenario():
        link, large = Link(8, lambda: None), bytes(16 << 20)
        link.connection_made(SimpleNamespace(write=len, is_closing=bool))
        assert [link.forward(at, large, None) for at in (1, 2, 3)] == [True, True, False]
        link.cancel(1)
        assert (link.forward(3, large, None), link.forward(4, b"{}", None)) == (False, True)
        link.data_received(wire.pack(wire.ANSWER, 1, 200, b""))
        assert link.forward(3, large, None)

    uvloop.run(scenario())


async def application(scope, receive, send):
    scope["who"] = b"authorization" in dict(scope["headers"])
    if scope["path"] == "/slow":
        await receive(), await receive()
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": UNREAD if scope["path"] == "/large" else b""})


def api():
    return ApiConnection(ApiServer(application, None, None, Crowd()))


@pytest.mark.parametrize(
    ("sent", "stays"),
    [
        (b"", False),
        (b"POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\n{", False),
        (b"GET /large HTTP/1.1\r\n\r\n", False),
        (b"GET /large HTTP/1.1\r\nAuthorization: x\r\n\r\n", True),
        (b"GET /slow HTTP/1.1\r\nAuthorization: x\r\n\r\n", True),
    ],
)
def test_the_control_api_waits_only_for_those_who_have_shown_a_token(sent, stays):
    assert after(-60, api, sent)[1]
    assert after(STALL_SECONDS, api, sent)[1] is stays


def test_the_control_api_queues_few_requests_of_one_connection():
    for sent, last in ((17, []), (100, [b"429"])):
        answers = after(-60, api, b"GET / HTTP/1.1\r\n\r\n" * sent)[0].split(b"HTTP/1.1 ")[1:]
        assert [each[:3] for each in answers] == [b"200"] * 17 + last


def test_the_control_api_says_why_it_gives_up_on_half_a_head_and_then_hangs_up():
    half = b"GET / HTTP/1.1\r\nAuthorization: x"
    said, stays = after(STALL_SECONDS, api, half, lambda it: it.check_deadline(time.monotonic() + STALL_SECONDS))
    assert (said.count(b"did not arrive within 30 s"), stays) == (1, False)
