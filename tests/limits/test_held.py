"""Limits that are reached only by holding much or by waiting long, at their real numbers, in a capped server."""

import json
import resource
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from socket import create_connection

import httpx
import psutil
import pytest

from tests.compat.conftest import Site
from tests.harness import raw_request, read_answer, read_answers, wait_for
from tests.limits.capping import ONLY_WHEN_ASKED, cap_server
from tests.limits.excesses import MIB
from tests.limits.test_server import PREDICT, post
from tests.server.stack import shared_stack

pytestmark = ONLY_WHEN_ASKED

PATIENT = {"model": "model.py:Model", "gpu": 0, "replicas": 1, "hold_timeout": "10m", "predict_timeout": "10m"}
SLOW_PATTERN = {"minimize": "loss", "trials": 1, "space": {"a": [1]}, "pattern": r"((?:\d+)+)x"}
ZERO = raw_request(b'{"instances": [0]}')


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4096)), hard))
    with shared_stack(tmp_path_factory.mktemp("held")) as stack:
        jobs = {"tune": {"run": f"echo {'1' * 100}", "gpu": 0, "sweep": SLOW_PATTERN}}
        stack.write(json.dumps({"endpoints": {"m": PATIENT, "other": PATIENT}, "jobs": jobs}))
        stack.apply()
        stack.bearer = {"Authorization": f"Bearer {stack.address['token']}"}
        cap_server(stack)
        yield stack
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def send(url, sent):
    connection = create_connection(("127.0.0.1", httpx.URL(url).port), timeout=240)
    connection.sendall(sent)
    return connection


def until_closed(connection):
    with connection:
        return b"".join(iter(lambda: connection.recv(MIB), b""))


def open_requests(server):
    lines = server.http.get(f"{server.gateway}/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith("stoker_open_requests"))


def occupy(server, gate):
    """Until the gate is opened, all requests for `m` wait behind this one."""
    connection = send(server.gateway, post(PREDICT, {"instances": [0], "parameters": {"gate": gate}}))
    server.reach(gate)
    return connection


def assert_others_are_answered(server):
    assert server.predict("other") == 1
    assert server.client.workload("m").state == "running"


def test_open_requests(server):
    waiting = [occupy(server, "many"), *(send(server.gateway, ZERO) for _ in range(1023))]
    wait_for(lambda: open_requests(server) == 1024)
    status, body = read_answer(send(server.gateway, ZERO))
    assert (status, body["error"]) == (429, "m already has 1,024 requests waiting. Try again shortly.")
    assert_others_are_answered(server)
    server.open("many")
    assert [read_answer(each)[0] for each in waiting] == [200] * 1024


def test_buffered_bodies(server):
    large = raw_request(b'{"instances": ["%b"]}' % (b"a" * (16 * MIB - 1000)))
    burst = [occupy(server, "burst"), *(send(server.gateway, ZERO) for _ in range(500))]
    server.open("burst")  # after many quick answers, the gateway sends most requests ahead to the replica
    assert {read_answer(each)[0] for each in burst} == {200}
    waiting = [occupy(server, "large")]
    for count in range(2, 18):
        waiting.append(send(server.gateway, large))
        wait_for(lambda count=count: open_requests(server) == count)
    for _ in range(20):
        status, body = read_answer(send(server.gateway, large))
        assert (status, body["error"]) == (429, "256 MiB of requests are waiting. Try again.")
    assert_others_are_answered(server)
    server.open("large")
    assert [read_answer(each)[0] for each in waiting] == [200] * 17


def test_requests_sent_ahead_to_the_gateway(server):
    short = b"GET /endpoints/m/health HTTP/1.1\r\nHost: localhost\r\n\r\n"
    within = read_answers(send(server.gateway, short * 512), 512)
    assert {(status, headers.get("connection")) for status, headers, _ in within} == {(200, "keep-alive")}
    answers = until_closed(send(server.gateway, short * 1000)).split(b"HTTP/1.1 ")[1:]
    assert [b"connection: close" in each for each in answers] == [False] * 511 + [True]
    assert_others_are_answered(server)


def test_requests_sent_ahead_to_the_control_api(server):
    request = f"GET /api/v1/workloads HTTP/1.1\r\nAuthorization: {server.bearer['Authorization']}\r\n\r\n".encode()
    assert [each[0] for each in read_answers(send(server.address["url"], request * 17), 17)] == [200] * 17
    for count in (18, 100_000):
        *served, (status, _, body) = read_answers(send(server.address["url"], request * count), 18)
        assert ([each[0] for each in served], status, "16 requests" in body["error"]) == ([200] * 17, 429, True)
    assert_others_are_answered(server)


@pytest.mark.timeout(400)
def test_all_that_takes_too_long(server):
    api, header, released = server.address["url"], tarfile.TarInfo("a"), threading.Event()
    header.size = 9
    upload = post(f"/api/v1/snapshots/{0:064}?size=9", header.tobuf(), server.bearer, 9999).replace(b"POST", b"PUT", 1)
    trial = post("/api/v1/dashboard/endpoints/m/call", {"body": '{"instances": [0]}'}, server.bearer)
    with ExitStack() as held, ThreadPoolExecutor(1) as thread:
        site = held.enter_context(Site())
        held.callback(site.shutdown)
        held.callback(released.set)
        site.pages["/model.onnx"] = lambda _: released.wait()

        first = held.enter_context(occupy(server, "long"))
        trials = [send(api, trial) for _ in range(16)]
        wait_for(lambda: open_requests(server) == 17)
        status, body = read_answer(send(api, trial))
        assert (status, "16 requests from dashboards" in body["error"]) == (409, True)

        idle, unfinished = send(server.gateway, b""), send(server.gateway, ZERO[:-1])
        stranger, half_a_head, uploading = send(api, b""), send(api, b"GET / HTTP/1.1\r\nX: "), send(api, upload)
        unread = held.enter_context(closing(send(server.gateway, b"")))
        unread.sendall(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n" * 512)
        sweeping = thread.submit(lambda: server.client.wait_for_run(server.client.submit("tune").id))
        server.write(late={"model": f"http://{site.host}/model.onnx", "gpu": 0})
        assert "was not listed within 30 seconds" in " ".join(server.apply(code=1).split())
        assert "`pattern` takes too long" in sweeping.result().detail
        assert_others_are_answered(server)

        assert b"did not arrive within 30 s" in until_closed(unfinished)
        assert b"did not arrive within 30 s" in until_closed(half_a_head)
        assert until_closed(stranger) == b""
        assert "Nothing more of the upload came for 60 s" in read_answer(uploading)[1]["error"]
        assert until_closed(idle) == b""
        port = unread.getsockname()[1]
        assert port not in [
            each.raddr and each.raddr.port for each in psutil.Process(server.process.pid).net_connections()
        ]
        assert_others_are_answered(server)

        assert {(status, body["status"]) for status, body in map(read_answer, trials)} == {(200, None)}
        server.open("long")
        assert read_answer(first)[0] == 200
        assert read_answer(send(api, trial))[1]["status"] == 200
