"""Callers that stall. Time is passed in, so nothing waits."""

import asyncio
import socket
import time

import pytest
import uvloop

from stoker.gateway.access import Access
from stoker.gateway.connection import KEEP_ALIVE_SECONDS, STALL_SECONDS, Connection, Shared
from stoker.gateway.paths import Routes
from stoker.gateway.proxy.headers import Front
from stoker.gateway.route import Route
from tests.harness import raw_request

REQUEST = raw_request(b'{"instances": [1]}')


def after(seconds, sent, answer=None):
    """What the caller has been sent, whether it is still connected, and what it ties up."""

    async def scenario():
        route, shared = Route("m", on_demand=lambda: None), Shared(Routes(Access()), Front(b"http"))
        shared.routes.add(route)
        ours, theirs = socket.socketpair()
        transport, connection = await asyncio.get_running_loop().create_connection(
            lambda: Connection(shared), sock=ours
        )
        connection.data_received(sent)
        if answer:
            connection.answer(200, answer)
        connection.check_deadline(time.monotonic() + seconds)
        for _ in range(3):
            await asyncio.sleep(0)
        state = bool(shared.connections), route.open_requests, shared.buffered.size
        transport.abort()
        await asyncio.sleep(0)
        with theirs:
            return theirs.recv(12), *state

    return uvloop.run(scenario())


@pytest.mark.parametrize("sent", [REQUEST[:30], REQUEST[:-5]], ids=["head", "body"])
def test_a_request_that_stops_arriving_gets_408(sent):
    assert after(STALL_SECONDS - 5, sent)[0] == b""
    assert after(STALL_SECONDS + 1, sent) == (b"HTTP/1.1 408", True, 0, 0)


def test_a_silent_connection_is_closed_but_one_that_waits_for_its_answer_is_not():
    assert after(KEEP_ALIVE_SECONDS + 1, b"") == (b"", False, 0, 0)
    assert after(KEEP_ALIVE_SECONDS + 1, REQUEST)[:3] == (b"", True, 1)


def test_a_caller_that_stops_reading_does_not_keep_the_model_awake():
    assert after(STALL_SECONDS - 5, REQUEST, answer=bytes(2**24))[1:3] == (True, 1)
    assert after(STALL_SECONDS + 1, REQUEST, answer=bytes(2**24))[1:] == (False, 0, 0)
