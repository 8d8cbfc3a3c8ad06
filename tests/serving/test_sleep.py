import json
import socket
import time

import pytest

from tests.harness import is_running, open_gate, raw_request, reach, read_answer, wait_for

ECHO = """
def predict(instances, gate=None, repeat=1):
    if gate:
        wait_at(gate)
    return [instance * repeat for instance in instances]
"""

STARTS_AT_A_GATE = """
import os

class Model:
    def to(self, device):
        with open("starts", "a") as starts:
            starts.write("x")
        if os.path.getsize("starts") > 1:
            wait_at("start")

    def predict(self, instances):
        with open("seen", "a") as seen:
            seen.write(f"{instances[0]} ")
        return instances
"""


def test_sleeping_ends_the_replica_and_a_request_wakes_it_at_the_same_address(serve):
    server = serve("import os\ndef predict(instances): return [os.getpid()]", "--sleep-after", "100ms")
    [first] = server.predict([0])
    asleep = server.wait_until("sleeping")
    assert not is_running(first)
    assert asleep["pids"]["replica"] is None

    assert server.predict([0]) != [first]
    awake = server.status()
    assert awake["url"] == asleep["url"]
    assert awake["pids"]["template"] == asleep["pids"]["template"]
    assert awake["last_wake"]["source"] == "template"


def test_a_hundred_requests_to_a_sleeping_model_cause_one_start(serve, tmp_path):
    server = serve(STARTS_AT_A_GATE, "--sleep-after", "100ms")
    server.wait_until("sleeping")
    callers = [server.send([number]) for number in range(100)]
    wait_for(lambda: server.open_requests() == 100)
    assert server.status()["state"] == "starting"
    open_gate(tmp_path, "start")
    assert [read_answer(caller) for caller in callers] == [(200, {"predictions": [number]}) for number in range(100)]
    assert (tmp_path / "starts").read_text() == "xx"


def test_probes_scrapes_and_bad_requests_neither_wake_a_model_nor_keep_it_awake(serve):
    server = serve(ECHO, "--sleep-after", "500ms")

    def look():
        for path in ("/health", "/metrics", "/endpoints/m", "/endpoints/m/health"):
            assert server.http.get(server.origin + path).status_code == 200
        assert server.http.post(f"{server.url}/predict", content="{").status_code == 400
        return server.http.get(f"{server.url}/health").json()["state"]

    wait_for(lambda: look() == "sleeping")
    assert {look() for _ in range(20)} == {"sleeping"}
    assert server.status()["starts"] == 1


def test_a_model_does_not_sleep_while_it_works_and_idle_time_starts_at_the_answer(serve, tmp_path):
    server = serve(ECHO, "--sleep-after", "300ms")
    caller = server.send([1], gate="work")
    reach(tmp_path, "work")
    time.sleep(0.7)
    assert server.status()["state"] == "running"
    before_the_answer = time.monotonic()
    open_gate(tmp_path, "work")
    assert read_answer(caller) == (200, {"predictions": [1]})
    server.wait_until("sleeping")
    assert time.monotonic() - before_the_answer >= 0.3


def test_idle_time_starts_only_when_a_slow_reader_has_the_last_byte(serve):
    server = serve(ECHO, "--sleep-after", "100ms")
    caller = server.connect()
    caller.sendall(raw_request(json.dumps({"instances": ["x"], "parameters": {"repeat": 50_000_000}}).encode()))
    caller.recv(1, socket.MSG_PEEK)
    time.sleep(0.5)
    assert server.status()["state"] == "running"
    assert len(read_answer(caller)[1]["predictions"][0]) == 50_000_000
    server.wait_until("sleeping")


@pytest.mark.slow
def test_no_request_is_lost_when_it_meets_the_model_falling_asleep(serve):
    server = serve(ECHO, "--sleep-after", "2ms")
    for number in range(300):
        assert server.predict([number]) == [number]
        time.sleep(number % 7 / 1000)
    assert server.status()["starts"] > 1


def test_a_request_held_too_long_is_told_what_it_waited_for_and_the_start_goes_on(serve, tmp_path):
    server = serve(STARTS_AT_A_GATE, "--sleep-after", "1s", "--hold-timeout", "100ms")
    server.wait_until("sleeping")
    response = server.post([1])
    assert (response.status_code, response.json()["code"]) == (503, "hold_timeout")
    assert "waiting for the model to load" in response.json()["error"]
    assert int(response.headers["retry-after"]) > 0
    open_gate(tmp_path, "start")
    wait_for(lambda: server.status()["starts"] == 2)
    assert not (tmp_path / "seen").exists()


def test_a_caller_that_leaves_while_held_is_never_computed(serve, tmp_path):
    server = serve(STARTS_AT_A_GATE, "--sleep-after", "100ms")
    server.wait_until("sleeping")
    leaves, stays = server.send(["leaves"]), server.send(["stays"])
    wait_for(lambda: server.open_requests() == 2)
    leaves.close()
    wait_for(lambda: server.open_requests() == 1)
    open_gate(tmp_path, "start")
    assert read_answer(stays)[0] == 200
    assert (tmp_path / "seen").read_text() == "stays "
