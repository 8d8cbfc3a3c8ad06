import os
import signal

import pytest

from tests.harness import is_running, open_gate, reach, read_answer, wait_for

FAULTY = """
import ctypes, os, subprocess, sys

def predict(instances, gate=None):
    with open("seen", "a") as seen:
        seen.write(f"{instances[0]} ")
    if gate:
        wait_at(gate)
    match instances[0]:
        case "segfault":
            ctypes.string_at(0)
        case "exit":
            sys.exit(7)
        case "orphan" | "daemon":
            if not os.fork():
                if instances[0] == "daemon":
                    os.setsid()
                open("orphan", "w").write(str(os.getpid()))
                wait_at("orphan")
            wait_at("parent")
            os._exit(3)
        case "hang":
            ctypes.PyDLL(None).sleep(999)
        case "cuda":
            raise RuntimeError("CUDA error: device-side assert triggered")
        case "memory":
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
        case "bug":
            raise RuntimeError("a bug")
        case str(text) if text.startswith("bad"):
            raise ValueError(text)
    return [os.getpid()]
"""

BREAKS_ON_DEMAND = """
import os

class Model:
    def to(self, device):
        if os.path.exists("broken"):
            open("tries", "a").write("x")
            raise OSError("the secret disk is gone")

    def predict(self, instances):
        return instances
"""


@pytest.mark.parametrize(
    ("fault", "status", "code", "words"),
    [
        ("segfault", 502, "model_crashed", "Segmentation fault"),
        ("exit", 502, "model_crashed", "exited with code 7"),
        ("hang", 504, "model_hung", "gave no answer for 2 s"),
        ("cuda", 500, "cuda_error", "device-side assert"),
    ],
)
def test_a_broken_replica_is_replaced_and_only_its_own_caller_fails(serve, tmp_path, fault, status, code, words):
    server = serve(FAULTY, "--predict-timeout", "2s" if fault == "hang" else "never")
    before = server.status()["pids"]["replica"]
    culprit = server.send([fault], gate="fault")
    reach(tmp_path, "fault")
    bystander = server.send(["bystander"])
    open_gate(tmp_path, "fault")

    answered, body = read_answer(culprit)
    assert (answered, body["code"]) == (status, code)
    assert words in body["error"]
    answered, body = read_answer(bystander)
    assert answered == 200
    assert body["predictions"] != [before]
    assert not is_running(before)
    assert (tmp_path / "seen").read_text() == f"{fault} bystander "


def test_a_hang_is_noticed_after_its_caller_has_left(serve, tmp_path):
    server = serve(FAULTY, "--predict-timeout", "500ms")
    with server.send(["hang"]):
        wait_for((tmp_path / "seen").exists)
    wait_for(lambda: server.status()["starts"] == 2)


@pytest.mark.parametrize("child", ["orphan", "daemon"])
def test_a_crash_is_noticed_though_a_child_lives_on_and_a_child_in_its_group_is_ended(serve, tmp_path, child):
    server = serve(FAULTY, "--predict-timeout", "never")
    caller = server.send([child])
    reach(tmp_path, "orphan")
    open_gate(tmp_path, "parent")
    assert "exited with code 3" in read_answer(caller)[1]["error"]
    pid = int((tmp_path / "orphan").read_text())
    if child == "daemon":
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not is_running(pid))


def test_a_caller_who_keeps_crashing_the_model_shuts_nobody_out(serve):
    server = serve(FAULTY)
    assert [server.post(["exit"]).status_code for _ in range(8)] == [502] * 8
    assert server.post(["fine"]).status_code == 200


def test_an_exception_costs_one_request_and_its_traceback_goes_only_to_the_owner_once(serve):
    server = serve(FAULTY)
    pid = server.predict(["fine"])
    for instance, status, code in [
        ("bug", 500, "model_error"),
        ("bug", 500, "model_error"),
        ("memory", 500, "out_of_memory"),
        ("bad \x1b]0;title\x07 CUDA error: device-side assert", 400, "bad_input"),
    ]:
        response = server.post([instance])
        assert (response.status_code, response.json()["code"]) == (status, code)
        assert "Traceback" not in response.text
        assert "model.py" not in response.text
    assert server.predict(["fine"]) == pid
    wait_for(lambda: "ValueError: bad" in server.terminal)
    assert server.terminal.count("RuntimeError: a bug") == 1
    assert "\x1b" not in server.terminal


def test_a_model_that_cannot_load_shows_its_own_traceback_once_and_held_callers_see_none(launch, tmp_path):
    server = launch("""
        class Model:
            def load(self, path):
                wait_at("load")
                return {}["secret_weights"]
    """)
    caller = server.send([1])
    wait_for(lambda: server.open_requests() == 1)
    open_gate(tmp_path, "load")
    status, body = read_answer(caller)
    assert (status, body["code"]) == (503, "start_failed")
    assert "secret" not in body["error"]
    terminal = server.fails()
    assert terminal.count("Traceback") == terminal.count("KeyError: 'secret_weights'") == 1
    assert 'model.py", line 5, in load' in terminal
    assert "stoker/worker" not in terminal


@pytest.mark.slow
def test_a_wake_that_fails_backs_off_shows_one_traceback_and_recovers(serve, tmp_path):
    server = serve(BREAKS_ON_DEMAND)
    (tmp_path / "broken").touch()
    os.kill(server.status()["pids"]["replica"], signal.SIGKILL)
    assert "the secret disk is gone" in server.wait_until("failed")["detail"]
    response = server.post([1])
    assert (response.status_code, response.json()["code"]) == (503, "start_failed")
    assert "retry-after" in response.headers
    assert "secret" not in response.text
    wait_for(lambda: (tmp_path / "tries").stat().st_size > 1)
    (tmp_path / "broken").unlink()
    wait_for(lambda: server.post([1]).status_code == 200)
    assert server.terminal.count("Traceback") == 1


def test_replicas_that_keep_dying_unprovoked_are_not_restarted_at_full_speed(serve):
    server = serve("""
        import os, threading

        class Model:
            def to(self, device):
                threading.Timer(0.3, os._exit, [9]).start()

            def predict(self, instances): ...
    """)
    assert "keeps ending soon after it starts" in server.wait_until("failed")["detail"]
    assert server.http.get(f"{server.url}/health").status_code == 503


def test_a_load_that_never_ends_is_given_up(launch):
    server = launch("import time\ntime.sleep(999)\ndef predict(instances): ...", "--start-timeout", "1s")
    assert "not ready after 1 s" in server.fails()


def test_a_process_that_dies_while_loading_says_how(launch):
    assert "crashed (Aborted) while it was starting" in launch("import os\nos.abort()\ndef predict(x): ...").fails()


def test_stopping_lets_a_request_in_flight_finish(serve, tmp_path):
    server = serve(FAULTY)
    caller = server.send(["fine"], gate="work")
    reach(tmp_path, "work")
    server.process.send_signal(signal.SIGINT)
    wait_for(lambda: "stopping" in server.terminal)
    open_gate(tmp_path, "work")
    assert read_answer(caller)[0] == 200
    assert server.process.wait() == 0
    assert "Traceback" not in server.terminal
