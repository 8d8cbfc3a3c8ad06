"""Servers get what Python models get: holding, limits, replicas, canaries, draining and idle time."""

import json
import math
import socket
import struct
from time import monotonic

import pytest

from stoker.gateway import route
from stoker.gateway.answers import error
from stoker.gateway.route import Passthrough
from tests.harness import PATIENCE, wait_for
from tests.proxy.rig import OK, Scripted, request

STREAM = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n"
EXPECTING = b"Expect: 100-continue\r\nContent-Length: 2\r\n"


def code(caller):
    status, _, body = caller.answer()
    return status, json.loads(body)["code"]


def fill(wire):
    """Sends until the buffers on the way are full, and says how much they took."""
    sent = 0
    wire.socket.settimeout(0.2)
    with pytest.raises(TimeoutError):  # noqa: PT012
        while sent < 256 << 20:
            sent += wire.socket.send(bytes(1 << 20))
    wire.socket.settimeout(PATIENCE)
    return sent


def test_a_held_upload_waits_in_the_callers_socket(gateway, closing):
    caller = gateway.ask("POST /x", b"Content-Length: %d\r\n" % (1 << 40))
    assert gateway.demand.wait(PATIENCE)
    sent = fill(caller)
    server = closing(Scripted())
    gateway.publish(server.port)
    taken = server.take()
    assert taken.read(sent) == bytes(sent)
    caller.close()
    assert taken.is_closed()


def test_a_caller_who_gives_up_on_a_held_upload_is_noticed_though_nothing_is_being_read(gateway):
    caller = gateway.ask("POST /x", b"Content-Length: %d\r\n" % (1 << 40))
    fill(caller)
    gateway.until_open(1)
    caller.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    caller.close()
    gateway.until_open(0)


def test_so_is_one_who_leaves_a_silent_stream_with_another_request_waiting(gateway, server):
    caller = gateway.send(request() * 2)
    taken = server.take(STREAM)
    caller.head()
    caller.close()
    assert taken.is_closed()


def test_each_side_is_read_only_as_fast_as_the_other_takes_it(gateway, server):
    caller = gateway.ask("POST /x", b"Content-Length: %d\r\n" % (1 << 40))
    taken = server.take(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (1 << 40))
    caller.head()
    for sender, receiver in [(caller, taken), (taken, caller)]:
        sent = fill(sender)
        assert receiver.read(sent) == bytes(sent)


def test_a_caller_is_asked_for_its_body_once_a_replica_has_the_request(gateway, closing):
    caller = gateway.ask("POST /x", EXPECTING)
    gateway.until_open(1)
    server = closing(Scripted())
    gateway.publish(server.port)
    assert caller.head()[0] == "HTTP/1.1 100 Continue"
    caller.send(b"hi")
    taken = server.take()
    assert (taken.headers["Expect"], taken.read(2)) == (None, b"hi")
    taken.send(OK)
    status, headers, _ = caller.answer()
    assert (status, headers["connection"]) == (200, "keep-alive")


def test_the_hold_times_out_without_asking_for_the_body(gateway):
    gateway.route.hold_timeout = 0.01
    assert code(gateway.ask("POST /x", EXPECTING)) == code(gateway.ask()) == (503, "hold_timeout")
    assert gateway.route.answered == {503: 2}


def test_the_queue_has_a_limit_and_callers_who_leave_give_up_their_place(gateway, monkeypatch):
    monkeypatch.setattr(route, "MAX_OPEN_REQUESTS", 2)
    gateway.do(gateway.route.alert_above, None)
    held = [gateway.ask(), gateway.ask("POST /x", b"Content-Length: 2\r\n")]
    gateway.until_open(2)
    assert code(gateway.ask()) == (429, "queue_full")
    held[1].send(b"hi")
    for caller in held:
        caller.close()
    gateway.until_open(0)
    assert not gateway.route.main.held


def test_the_least_busy_replica_gets_the_request(gateway, closing):
    first, second = closing(Scripted()), closing(Scripted())
    gateway.publish(first.port, second.port).ask()
    first.take(STREAM)
    for _ in range(3):
        caller = gateway.ask()
        second.take(OK.replace(b"1.1", b"1.0"))
        assert caller.answer()[0] == 200


def test_a_canary_gets_its_share(gateway, ports):
    gateway.publish(ports["uvicorn"], canary=[ports["flask"]], percent=25)
    assert ["pid" in gateway.http.get("/echo").json() for _ in range(8)].count(False) == 2


def test_a_replica_drains_and_idle_time_begins_with_the_last_byte(gateway, server):
    caller, (upstream,) = gateway.ask(), gateway.upstreams
    taken = server.take(STREAM)
    caller.head()
    gateway.do(upstream.stop_admitting)
    gateway.ask()
    assert gateway.demand.wait(PATIENCE)
    assert (len(upstream.owed), gateway.drained.is_set(), gateway.route.last_used) == (1, False, -math.inf)
    before = monotonic()
    taken.send(b"0\r\n\r\n")
    assert gateway.drained.wait(PATIENCE)
    gateway.until_open(1)
    assert gateway.do(lambda: min(gateway.route.last_used, upstream.last_progress)) >= before


def test_closing_a_replica_answers_those_who_have_had_nothing_and_cuts_off_the_rest(gateway, server):
    streaming = gateway.ask()
    first = server.take(STREAM)
    streaming.head()
    waiting, second = gateway.ask(), server.take()
    gateway.do(gateway.upstreams[0].close, error(502, "model_crashed", "It died."))
    assert code(waiting) == (502, "model_crashed")
    assert streaming.read() == b"1\r\na\r\n"
    assert first.is_closed()
    assert second.is_closed()


def test_a_health_probe_is_passed_on_but_is_not_use(gateway, server):
    caller, (upstream,) = gateway.ask("GET /health"), gateway.upstreams
    taken = server.take()
    assert (gateway.route.open_requests, len(upstream.owed)) == (0, 0)
    taken.send(OK)
    assert caller.answer()[::2] == (200, b"ok")
    assert (gateway.route.last_used, upstream.last_progress, gateway.route.answered) == (-math.inf, 0, {})
    gateway.do(upstream.stop_admitting)
    assert gateway.ask("GET /health").answer()[0] == 503
    assert not gateway.demand.is_set()


@pytest.mark.parametrize("sent_first", [3, 6])
def test_a_request_whose_connection_is_refused_waits_for_the_next_replica(gateway, closing, sent_first):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        gateway.publish(unheard.getsockname()[1])
        caller = gateway.ask("POST /x", b"Content-Length: 6\r\n", b"abcdef"[:sent_first])
        wait_for(lambda: gateway.route.main.held)
        assert code(gateway.ask("GET /health")) == (503, "server_unreachable")
    caller.send(b"abcdef"[sent_first:])
    server = closing(Scripted())
    gateway.publish(server.port)
    taken = server.take()
    assert taken.body(taken.headers) == b"abcdef"
    taken.send(OK)
    assert caller.answer()[::2] == (200, b"ok")


def test_a_server_that_hangs_up_gets_no_more_until_it_is_vouched_for(gateway, server):
    first = gateway.ask()
    server.take().close()
    assert code(first) == (502, "bad_answer")
    second = gateway.ask()
    wait_for(lambda: gateway.route.main.held)
    gateway.do(gateway.upstreams[0].vouch)
    server.take(OK)
    assert second.answer()[0] == 200


def test_held_requests_follow_the_endpoint_from_a_server_to_a_model_and_back(gateway, closing):
    body = b'{"instances": [1]}'
    length = b"Content-Length: %d\r\n" % len(body)
    whole = gateway.ask("POST /predict", length, body)
    gateway.until_open(1)
    unfinished, elsewhere = gateway.ask("POST /predict", length, body[:5]), gateway.ask("GET /x")
    gateway.until_open(3)

    gateway.do(gateway.route.set_passthrough, None)
    assert code(elsewhere) == (404, "no_such_route")
    unfinished.send(body[5:])
    wait_for(lambda: gateway.do(lambda: [bytes(held.body) for held in gateway.route.main.held.values()]) == [body] * 2)

    server = closing(Scripted())
    gateway.do(gateway.route.set_passthrough, Passthrough("/health"))
    gateway.publish(server.port)
    for _ in range(2):
        taken = server.take(OK)
        assert (taken.line, taken.body(taken.headers)) == ("POST /predict HTTP/1.1", body)
    assert whole.answer()[0] == unfinished.answer()[0] == 200
