"""Request ids and trace context through the gateway, and what it tells of failures."""

import asyncio
import re
from contextlib import closing

import pytest

from stoker.gateway import failures, tracing
from stoker.gateway.answers import error
from tests.proxy.rig import OK, Gateway, Scripted

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
PARENT = f"00-{TRACE}-00f067aa0ba902b7-01"
GIVEN = {"x-request-id": "order 7", "traceparent": PARENT, "tracestate": "a=1,b=2"}
SENT = f"X-Request-Id: order 7\r\nTraceParent: {PARENT}\r\ntracestate: a=1\r\ntracestate: b=2\r\n".encode()


def traced(headers):
    return {name: ";".join(headers.get_all(name)) for name in GIVEN if name in headers}


@pytest.fixture
def rig():
    with closing(Scripted()) as server, closing(Gateway()) as gateway:
        gateway.told = []
        gateway.route.failures.report = gateway.told.append
        yield gateway.publish(server.port), server


@pytest.mark.parametrize(
    "answer",
    [
        OK,
        b"HTTP/1.1 200 OK\r\nX-Request-Id: own\r\nTraceparent: own\r\nContent-Length: 0\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n",
        b"not HTTP\r\n\r\n",
    ],
)
def test_they_reach_the_server_and_come_back_once(rig, answer):
    gateway, server = rig
    caller = gateway.ask(headers=SENT)
    assert traced(server.take(answer).headers) == GIVEN
    assert traced(caller.head()[1]) == GIVEN


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"GET /nowhere HTTP/1.1\r\n%b\r\n", "404"),
        (b"GET /metrics HTTP/1.1\r\n%b\r\n", "200"),
        (b"GET /health HTTP/1.1\r\nHost: example.com\r\n%b\r\n", "403"),
        (b"POST /v1/embeddings HTTP/1.1\r\nContent-Length: 99999999\r\n%b\r\n", "413"),
        (b"GET /health HTTP/1.1\r\n%bA: 1\r\nbroken\r\n\r\n", "400"),
    ],
)
def test_the_gateways_own_answers_have_them(rig, sent, status):
    line, headers = rig[0].send(sent % SENT).head()
    assert (line.split()[1], traced(headers)) == (status, GIVEN)


def test_a_request_without_an_id_gets_its_own_and_nothing_of_the_one_before(rig):
    gateway, server = rig
    caller = gateway.send(b"GET /health HTTP/1.1\r\n%b\r\nGET /endpoints/s/x HTTP/1.1\r\n\r\n" % SENT)
    assert traced(caller.answer()[1]) == GIVEN
    made = traced(server.take(OK).headers)
    assert list(made) == ["x-request-id"]
    assert traced(caller.answer()[1]) == made != {"x-request-id": "order 7"}
    assert len({next(tracing.made_lines) for _ in range(1000)}) == 1000


@pytest.mark.parametrize("value", [b"", b"a\r\nSet-Cookie: b", b"a\0", "é".encode(), b"a" * 201, b"stk_abc"])
def test_an_id_that_is_not_valid_is_replaced(value):
    assert re.fullmatch(rb"x-request-id: [0-9a-f]{32}\r\n", tracing.lines_for([(b"X-Request-Id", value)]))


@pytest.mark.parametrize(
    ("parent", "state", "kept"),
    [
        (f"01{PARENT[2:]}-more", "a=1", 2),
        (PARENT, "a=" + "1" * 600, 1),
        (PARENT, "a=1\r\nB: 2", 1),
        (f"{PARENT}-more", "a=1", 0),
        (f"{PARENT}\r\nB: 2", "a=1", 0),
        (PARENT.replace(TRACE, "0" * 32), "a=1", 0),
        (f"ff{PARENT[2:]}", "a=1", 0),
    ],
)
def test_a_context_that_is_not_valid_is_left_out(parent, state, kept):
    lines = tracing.lines_for([(b"traceparent", parent.encode()), (b"tracestate", state.encode())])
    assert lines.decode().splitlines()[1:] == [f"traceparent: {parent}", f"tracestate: {state}"][:kept]


def test_a_servers_failures_are_told_without_its_words_and_its_refusals_are_not(rig):
    gateway, server = rig
    for answer in (b"404 No", b"500 Oops", b"junk"):
        caller = gateway.ask(headers=SENT)
        server.take(b'HTTP/1.1 %b\r\nConnection: close\r\nContent-Length: 13\r\n\r\n{"error":"x"}' % answer)
        caller.answer()
    theirs, ours = gateway.told
    assert (theirs.message, theirs.request_id) == (f"request order 7 (trace {TRACE}) failed with 500", "order 7")
    assert "failed with 502: s's server" in ours.message


def test_a_flood_of_failures_is_summed_up_and_hides_no_other_kind(monkeypatch):
    async def flood():
        log, timers = failures.Failures("m"), []
        monkeypatch.setattr(asyncio.get_running_loop(), "call_later", lambda _, *call: timers.append(call))
        log.report = told.append
        for number in range(25):
            log.add(b"x-request-id: %d\r\n" % number, error(400, "bad", "No."))
        log.add(b"x-request-id: a\r\n", error(503, "shut", "Later."))
        log.add(None, error(400, "bad", "No."), "Traceback")
        for function, argument in timers:
            function(argument)
        log.add(b"x-request-id: b\r\n", error(400, "bad", "No."))

    told = []
    asyncio.run(flood())
    assert [failure.message for failure in told[9:]] == [
        "request 9 failed with 400: No.",
        "request a failed with 503: Later.",
        "a request whose caller had left failed with 400: No.",
        "15 more requests failed with 4xx in the last 60 s",
        "request b failed with 400: No.",
    ]
