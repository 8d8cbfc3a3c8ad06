"""A request is never sent twice, so a connection is used again only when that is safe."""

import pytest

from stoker.gateway.proxy import channel
from tests.harness import wait_for
from tests.proxy.rig import OK, request


@pytest.fixture
def proven(gateway, server, monkeypatch):
    """A caller, once the server has been seen to keep a connection open. Spares then don't age."""
    monkeypatch.setattr(channel, "SPARE_SECONDS", 1000)
    caller = gateway.ask()
    assert server.take(OK).is_closed()
    caller.answer()
    return caller


def test_one_connection_serves_callers_in_turn(gateway, server, proven):
    proven.send(request())
    taken = server.take(OK)
    proven.answer()
    for number in range(3):
        caller = gateway.ask(f"GET /{number}")
        assert taken.head()[0] == f"GET /{number} HTTP/1.1"
        taken.send(OK)
        assert caller.answer()[0] == 200


def test_the_gateway_closes_a_spare_before_the_server_would(server, proven, monkeypatch):
    monkeypatch.undo()
    assert channel.SPARE_SECONDS < 1  # the least that a server can be set to
    proven.send(request())
    assert server.take(OK).is_closed()


def test_a_server_that_closes_without_saying_so_loses_no_request(gateway, server, monkeypatch):
    monkeypatch.setattr(channel, "TRIAL_SECONDS", 1000)
    caller = gateway.send(request() * 20)
    taken = server.take(OK)
    for _ in range(19):
        before, taken = taken, server.take(OK)
        before.close()  # at the worst moment: the next request is already on its way
    assert [caller.answer()[0] for _ in range(20)] == [200] * 20


@pytest.mark.parametrize(
    ("asked", "answer"),
    [
        (request(), OK.replace(b"OK", b"OK\r\nConnection: close")),
        (request(), OK.replace(b"1.1", b"1.0")),
        (request(), OK.replace(b"200", b"500")),
        (request(), OK + OK.replace(b"ok", b"no")),
        (request("HEAD /x"), OK[:-2]),
        (request(), OK[:-2].replace(b"200", b"204")),
        (request("POST /x", b"Content-Length: 2\r\n", b"hi"), OK.replace(b"200", b"401")),
    ],
)
def test_a_connection_in_doubt_is_not_used_again(gateway, server, proven, asked, answer):
    proven.send(asked)
    server.take(answer)
    proven.head()
    caller = gateway.ask()
    server.take(OK)
    assert caller.answer()[::2] == (200, b"ok")


def test_a_request_that_the_server_drops_is_not_sent_again(gateway, server, proven):
    proven.send(request() + request("GET /dropped") + request("GET /next"))
    taken = server.take(OK)
    assert taken.head()[0] == "GET /dropped HTTP/1.1"
    taken.close()
    wait_for(lambda: gateway.route.main.held)
    gateway.do(gateway.upstreams[0].vouch)
    assert server.take(OK).line == "GET /next HTTP/1.1"
    assert [proven.answer()[0] for _ in range(3)] == [200, 502, 200]
