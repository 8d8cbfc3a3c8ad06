"""Every way in which a message can begin and end, byte by byte."""

import json

import pytest

from stoker.gateway import connection
from tests.harness import wait_for
from tests.proxy.rig import OK, request

CHUNKED = b"Transfer-Encoding: chunked\r\n"
STREAM = b"HTTP/1.1 200 OK\r\n%b\r\n" % CHUNKED
UPGRADE = b"Connection: Upgrade\r\nUpgrade: websocket\r\n"
SWITCHED = b"HTTP/1.1 101 Switching Protocols\r\n%b\r\n" % UPGRADE


def fault(caller):
    status, _, body = caller.answer()
    return status, json.loads(body)["code"]


def test_both_directions_stream_at_once(gateway, server):
    caller = gateway.ask("POST /x", CHUNKED)
    taken = server.take(STREAM)
    assert caller.head()[0] == "HTTP/1.1 200 OK"
    for sender, receiver in [(caller, taken), (taken, caller)] * 2:
        sender.send(b"4;note\r\nping\r\n")
        assert receiver.chunk() == b"ping"
    for sender, receiver in [(caller, taken), (taken, caller)]:
        sender.send(b"0\r\nX-Trailer: 1\r\n\r\n")
        assert receiver.read(5) == b"0\r\n\r\n"


def test_a_chunks_size_may_arrive_alone_after_a_large_read(gateway, server):
    caller, size = gateway.ask("POST /x", CHUNKED), 100_000
    taken = server.take()
    caller.send(b"%x\r\n%b" % (size, b"x" * size))
    while size:
        size -= len(taken.chunk())
    caller.send(b"\r\n1\r\n")
    gateway.http.get(gateway.url.replace("endpoints/s", "health"))  # by then it has been read
    caller.send(b"y\r\n0\r\n\r\n")
    assert taken.body(taken.headers) == b"y"


def test_a_trailer_does_not_become_a_header(gateway, server):
    gateway.ask("POST /x", CHUNKED, b"2\r\nhi\r\n0\r\nX-Admin: yes\r\n\r\n")
    taken = server.take(OK)
    assert (taken.headers["X-Admin"], taken.body(taken.headers)) == (None, b"hi")


def test_pipelined_requests_are_answered_in_order(gateway, server):
    large = b"x" * 300_000
    caller = gateway.send(request("GET /1") + request("PUT /2", b"Content-Length: 300000\r\n", large[:1000]))
    assert server.take(OK).line == "GET /1 HTTP/1.1"
    second = server.take()
    caller.send(large[1000:] + request("GET /3"))
    assert (second.line, second.body(second.headers)) == ("PUT /2 HTTP/1.1", large)
    second.send(b"HTTP/1.0 201 Created\r\nContent-Length: 0\r\n\r\n")
    server.take(b"HTTP/1.1 499 Odd\r\nContent-Length: 0\r\n\r\n")
    assert [caller.answer()[0] for _ in range(3)] == [200, 201, 499]


@pytest.mark.parametrize(
    ("method", "head", "length"),
    [
        ("HEAD", b"200 OK\r\nContent-Length: 5", "5"),
        ("HEAD", b"200 OK\r\nTransfer-Encoding: chunked", None),
        ("GET", b"204 No Content", None),
        ("GET", b"304 Not Modified\r\nContent-Length: 5", "5"),
    ],
)
def test_answers_that_have_no_body(gateway, server, method, head, length):
    caller = gateway.send(request(f"{method} /x") + request())
    server.take(b"HTTP/1.1 %b\r\n\r\n" % head)
    server.take(OK)
    headers = caller.head()[1]
    assert (headers["content-length"], headers["transfer-encoding"]) == (length, None)
    assert caller.answer()[::2] == (200, b"ok")


def test_interim_answers_are_left_out(gateway, server):
    caller = gateway.ask()
    server.take(b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + OK)
    status, headers, body = caller.answer()
    assert (status, headers["Link"], body) == (200, None, b"ok")


def test_an_old_servers_answer_ends_with_its_connection_but_the_callers_lasts(gateway, server):
    caller = gateway.send(request() * 2)
    for _ in range(2):
        server.take(b"HTTP/1.0 200 OK\nContent-Type: text/plain\n\nall of it").close()
        assert caller.answer()[::2] == (200, b"all of it")


def test_an_old_caller_gets_no_chunks(gateway, server):
    caller = gateway.send(b"GET /endpoints/s/x HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
    taken = server.take(STREAM + b"2\r\nab\r\n")
    assert caller.head()[1]["connection"] == "close"
    taken.send(b"2\r\ncd\r\n0\r\n\r\n")
    assert caller.read() == b"abcd"


@pytest.mark.parametrize("answer", [STREAM + b"2\r\nab\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nab"])
def test_an_answer_that_breaks_off_never_looks_whole(gateway, server, answer):
    caller = gateway.ask()
    server.take(answer).close()
    assert caller.read().endswith(answer.partition(b"\r\n\r\n")[2])


def test_nor_does_it_to_an_old_caller(gateway, server):
    caller = gateway.ask(version="1.0")
    server.take(STREAM + b"2\r\nab\r\n").close()
    with pytest.raises(ConnectionResetError):
        caller.read()


@pytest.mark.parametrize(
    "answer",
    [
        b"",
        b"HTTP/1.1 200 OK\r\nContent-",
        b"SSH-2.0-OpenSSH\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        SWITCHED,
        b"HTTP/1.1 099 Odd\r\nContent-Length: 0\r\n\r\n" + OK,
        OK.replace(b"200", b"199") + OK,
    ],
)
def test_what_is_not_an_answer_gets_a_502(gateway, server, answer):
    caller = gateway.ask()
    server.take(answer).close()
    assert fault(caller) == (502, "bad_answer")


def test_so_does_an_endless_head_and_an_endless_trailer_is_broken_off(gateway, server):
    caller = gateway.ask()
    server.take(b"HTTP/1.1 200 OK\r\nX: " + b"x" * 70_000)
    assert fault(caller) == (502, "bad_answer")
    caller.send(request())
    taken = server.take(STREAM + b"2\r\nab\r\n")
    assert caller.head()[0] == "HTTP/1.1 200 OK"
    taken.send(b"0\r\nX: " + b"x" * 70_000)
    assert caller.read() == b"2\r\nab\r\n"


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 5\r\n%b\r\n0\r\n\r\n" % CHUNKED,
        b"%bContent-Length: 5\r\n\r\n0\r\n\r\n" % CHUNKED,
        b"Content-Length: 0\r\nContent-Length: 5\r\n\r\n",
        b"Content-Length: +0\r\n\r\n",
        b"Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        b"Transfer-Encoding: identity\r\n\r\n",
        b"Transfer-Encoding : chunked\r\n\r\n0\r\n\r\n",
        b"X: a\nContent-Length: 5\r\n\r\n",
        b"X: a\r\n Content-Length: 5\r\n\r\n",
        b"%b\r\n1\nx\r\n0\r\n\r\n" % CHUNKED,
        b"Host: localhost\r\n\r\n",
        pytest.param(b"X: 1\r\n" * 256 + b"\r\n", id="too many headers"),
    ],
)
def test_a_request_that_could_be_read_in_two_ways_is_refused_with_all_after_it(gateway, rest):
    caller = gateway.send(request("POST /x")[:-2] + rest + request())
    assert fault(caller) == (400, "bad_http")
    assert caller.is_closed()
    assert not gateway.demand.is_set()


def test_a_bad_chunk_in_an_upload_reaches_the_server_as_a_broken_connection(gateway, server):
    caller = gateway.ask("POST /x", CHUNKED, b"2\r\nhi\r\n")
    taken = server.take()
    assert taken.chunk() == b"hi"
    caller.send(b"zz\r\n" + request())
    assert fault(caller) == (400, "bad_http")
    assert taken.is_closed()


def test_naming_the_length_in_connection_does_not_unframe_the_body(gateway, server):
    body = request("POST /sleep")
    gateway.ask("GET /x", b"Connection: Content-Length\r\nContent-Length: %d\r\n" % len(body), body)
    taken = server.take(OK)
    assert (taken.body(taken.headers), taken.headers["Connection"]) == (body, "close")


def test_an_offer_of_http2_is_declined_and_the_body_kept(gateway, server):
    offer = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n"
    caller = gateway.ask("POST /x", offer + b"Content-Length: 4\r\n", b"ab")
    taken = server.take()
    caller.send(b"cd")
    assert (taken.body(taken.headers), taken.headers["Upgrade"], taken.headers["HTTP2-Settings"]) == (
        b"abcd",
        None,
        None,
    )


def test_bytes_after_an_upgrade_pass_only_if_the_server_agrees(gateway, server):
    caller = gateway.ask(headers=UPGRADE, body=b"early")
    taken = server.take(SWITCHED[:-2] + b"Content-Length: 0\r\n\r\nhello")
    assert (caller.head()[1]["upgrade"], caller.read(5), taken.read(5)) == ("websocket", b"hello", b"early")
    taken.close()
    assert caller.is_closed()
    assert not gateway.upstreams[0].in_doubt.is_set()

    caller = gateway.ask(headers=UPGRADE, body=request("POST /sleep"))
    assert server.take(OK).is_closed()
    assert caller.answer()[0] == 200
    assert caller.is_closed()


def test_a_websocket_to_one_of_the_gateways_own_routes_gets_the_plain_answer(gateway):
    assert gateway.send(b"GET /health HTTP/1.1\r\nHost: localhost\r\n%b\r\n" % UPGRADE).answer()[0] == 200


def test_an_early_answer_is_delivered_although_the_server_hangs_up_on_the_upload(gateway, server, threads):
    size = 64 << 20
    for _ in range(5):  # whether our write or our read meets the reset first is chance
        caller = gateway.ask("POST /x", b"Content-Length: %d\r\n" % size)
        taken = server.take()
        upload = threads.submit(caller.send, bytes(size))
        taken.read(1 << 20)
        taken.send(b"HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno")
        taken.close()
        upload.result()  # as for a client that reads nothing until it has sent everything
        status, headers, body = caller.answer()
        assert (status, headers["connection"], body) == (413, "close", b"no")


def test_a_caller_who_stops_uploading_is_dropped_but_a_silent_websocket_is_not(gateway, server, monkeypatch):
    monkeypatch.setattr(connection, "STALL_SECONDS", 0)
    silent = gateway.ask(headers=UPGRADE)
    tunnel = server.take(SWITCHED)
    silent.head()
    caller = gateway.ask("POST /x", b"Content-Length: 9\r\n", b"ab")
    assert fault(caller) == (408, "stalled")
    assert server.take().read() == b"ab"
    wait_for(lambda: len(gateway.upstreams[0].owed) == 1)
    silent.send(b"still here")
    assert tunnel.read(10) == b"still here"
