"""Streams from users' own classes."""

import json
import socket
import time

import httpx
import psutil
import pytest

from tests.harness import wait_for
from tests.protocols.conftest import events


def stream(site, name, instance, **parameters):
    return site.http.stream(
        "POST", f"/endpoints/{name}/stream", json={"instances": [instance], "parameters": parameters}
    )


def whole(site, name, instance, **parameters):
    with stream(site, name, instance, **parameters) as response:
        return list(events(response))


def send(site, path, body):
    """A caller who reads nothing."""
    connection = socket.create_connection(("127.0.0.1", httpx.URL(site.url).port))
    text = json.dumps(body)
    head = f"POST {path} HTTP/1.1\r\nX-Stoker-Token: {site.token}\r\nContent-Length: {len(text)}\r\n\r\n"
    connection.sendall((head + text).encode())
    return connection


def test_a_piece_arrives_before_the_next_is_made(site):
    with stream(site, site.need("talker"), "one /wait=second two") as response:
        assert response.headers["content-type"] == "text/event-stream"
        arriving = events(response)
        assert next(arriving) == {"chunk": "one "}
        site.stack.open("second")
        assert list(arriving) == [{"chunk": "two "}, {"done": True}]


def test_predict_and_stream_stand_in_for_each_other(site):
    joined = site.http.post(f"/endpoints/{site.need('talker')}/predict", json={"instances": ["a b", ""]})
    assert joined.json() == {"predictions": ["a b ", ""]}
    assert whole(site, site.need("echo"), [1], x=2) == [{"chunk": {"got": [1], "x": 2}}, {"done": True}]
    assert whole(site, "talker", "") == [{"done": True}]


def test_an_async_generator_streams_and_is_closed(site):
    assert whole(site, site.need("later"), 2) == [{"chunk": {"number": 0}}, {"chunk": {"number": 1}}, {"done": True}]
    with stream(site, "later", 10**9) as response:
        next(events(response))
    assert site.has_ended(f"later-{10**9}")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"instances": ["/refuse"]}, "no good"),
        ({"instances": ["a", "b"]}, "one instance"),
        ({"instances": ["a"], "parameters": {"heat": 1}}, "It takes: temperature"),
    ],
)
def test_a_failure_before_the_first_piece_has_a_status(site, body, words):
    response = site.http.post(f"/endpoints/{site.need('talker')}/stream", json=body)
    assert (response.status_code, words in response.json()["error"]) == (400, True)


@pytest.mark.parametrize(("order", "code"), [("/fail", "model_error"), ("/exit", "model_crashed")])
def test_a_later_failure_is_the_last_event(site, order, code):
    first, last = whole(site, site.need("talker"), f"one {order}")
    assert (first, last["code"]) == ({"chunk": "one "}, code)
    assert whole(site, "talker", "again")[0] == {"chunk": "again "}


@pytest.mark.parametrize("trace", ["left", "left-silent"])
def test_a_stream_stops_when_its_caller_leaves(site, trace):
    with send(site, f"/endpoints/{site.need('talker')}/stream", {"instances": [f"/count={trace}"]}):
        wait_for((site.stack.folder / trace).exists)
    assert site.has_ended(trace)


def test_a_completion_that_is_not_streamed_stops_too(site):
    body = {"model": site.need("talker"), "prompt": "/wait=leaving /count=unstreamed", "max_tokens": 10**9}
    with send(site, "/v1/completions", body):
        site.stack.reach("leaving")
    wait_for(lambda: 'stoker_open_requests{endpoint="talker"} 0' in site.http.get("/metrics").text)
    site.stack.open("leaving")
    assert site.has_ended("unstreamed")
    assert site.pieces_made("unstreamed") < 1000


@pytest.mark.slow
def test_a_slow_reader_pauses_its_own_stream_alone_and_is_no_hang(site):
    site.need("patient", model="models.py:Crowd", predict_timeout="3s")
    server = psutil.Process(site.stack.process.pid)
    memory = server.memory_info().rss
    with send(site, "/endpoints/patient/stream", {"instances": ["/count=large"]}) as connection:
        wait_for((site.stack.folder / "large").exists)
        # Each piece of this stream gives the other a turn, unless that is paused.
        assert len(whole(site, "patient", "word " * 2000)) == 2001
        made = site.pieces_made("large")
        assert made < 500
        assert server.memory_info().rss - memory < 32 << 20
        time.sleep(4)  # longer than a hang takes to be noticed
        assert site.pieces_made("large") == made
        while site.pieces_made("large") < made + 500:
            assert b"model_hung" not in connection.recv(1 << 20)
    assert site.has_ended("large")
    assert site.starts("patient") == 1


def test_without_batch_a_stream_has_the_model_to_itself(site, threads):
    site.need("talker")
    for _ in range(3):  # quick answers, after which the gateway sends requests ahead
        list(threads.map(lambda _: site.http.post("/endpoints/talker/predict", json={"instances": [""]}), range(16)))
    with send(site, f"/endpoints/{site.need('talker')}/stream", {"instances": ["/count=alone-silent"]}):
        wait_for((site.stack.folder / "alone-silent").exists)
        other = threads.submit(whole, site, "talker", "other")
        wait_for(lambda: 'stoker_open_requests{endpoint="talker"} 2' in site.http.get("/metrics").text)
        made = site.pieces_made("alone-silent")
        wait_for(lambda: site.pieces_made("alone-silent") > made + 5000)
        assert not other.done()
    assert other.result()[0] == {"chunk": "other "}
