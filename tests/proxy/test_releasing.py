"""A TLS transport can resume writing from within a write. No caller can bring that about, so a stand-in does."""

from unittest.mock import Mock

import pytest

from stoker.gateway.connection import Connection, Shared
from stoker.gateway.proxy.headers import Front
from tests.proxy.rig import request

BODY = b'{"instances": [1]}'


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_request_is_released_once_and_the_next_is_left_alone(gateway, is_streamed):
    shared = Shared(gateway.routes, Front(b"https"))
    connection = Connection(shared)
    transport = Mock(**{"is_closing.return_value": False, "write.side_effect": lambda _: connection.resume_writing()})

    def answer():
        gateway.route.main.release(next(iter(gateway.route.main.held)))
        if is_streamed:
            connection.begin(200, b"")
            connection.end()
        else:
            connection.answer(200, b"")
        return gateway.route.open_requests, shared.buffered.size

    gateway.do(gateway.route.set_passthrough, None)
    connection.connection_made(transport)
    gateway.do(connection.data_received, request("POST /predict", b"Content-Length: %d\r\n" % len(BODY), BODY) * 2)
    assert [gateway.do(answer), gateway.do(answer)] == [(1, len(BODY)), (0, 0)]
