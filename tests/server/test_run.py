"""Endpoints that are a command."""

import os
import pty
import socket
import subprocess
from contextlib import suppress

import pytest

from tests.harness import STOKER, is_running, wait_for


def events(stack, name):
    return "\n".join(event.message for event in stack.client.events(name))


@pytest.fixture
def free_port():
    """Above those that Stoker gives out, and below those that the system does."""
    for port in range(30000 + os.getpid() % 2000, 32768):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    pytest.fail("No port is free.")


def test_it_sleeps_and_wakes_at_its_address_with_only_what_it_was_given(stack, app, threads):
    stack.start("--simulate-gpus", "2xL4", env={"AWS_SECRET_ACCESS_KEY": "the server's own"})
    stack.run("secret", "set", "KEY", stdin="hush-hush-hush")
    (stack.project / "weights").mkdir()
    (stack.project / "weights" / "w").write_text("1")
    keys = app(before="echo $KEY $(cat $STOKER_FILES/w); ", secrets=["KEY"], gpu="2GiB", files="weights")
    stack.apply(a=keys | {"sleep_after": "100ms"}, b=app())
    given = stack.get("a", "/about").json()["env"]
    assert (given["STOKER_GPU_MEMORY"], given["CUDA_VISIBLE_DEVICES"]) == (str(2 << 30), "SIM-server-0")
    assert "AWS_SECRET_ACCESS_KEY" not in given
    assert stack.get("b", "/about").json()["env"]["CUDA_VISIBLE_DEVICES"] == ""
    assert stack.client.logs("a").lines[:2] == ["*** 1", "listening"]

    starts = stack.until_state("a", "sleeping").starts
    assert [stack.get("a", route).status_code for route in ("/ready", "")] == [200, 200]
    assert (stack.client.workload("a").state, stack.client.gpus()[0].reserved_bytes) == ("sleeping", 0)
    (stack.folder / "broken ready").touch()
    waiting = [threads.submit(stack.get, "a", "/wait?go") for _ in range(8)]
    stack.until("a", lambda workload: "/ready answers 503" in (workload.detail or ""))
    assert not (stack.folder / "go.reached").exists()
    (stack.folder / "broken ready").unlink()
    stack.reach("go")
    assert stack.client.workload("a").starts == starts + 1
    stack.open("go")
    assert {answer.result().status_code for answer in waiting} == {200}
    assert "no such route" in stack.run("call", "b", "1", "--route", "/other", code=1)


@pytest.mark.parametrize("ending", ["kill -9", "crash", pytest.param("stop", marks=pytest.mark.slow)])
def test_its_whole_tree_goes_with_it(stack, app, ending):
    stack.start().apply(a=app())
    pids = [*map(int, stack.get("a", "/spawn").json()), stack.get("a", "/about").json()["pid"]]
    assert list(map(is_running, pids)) == [True] * 3
    if ending == "kill -9":
        stack.kill()
    elif ending == "crash":
        assert stack.get("a", "/exit").status_code == 502
        stack.until("a", lambda workload: workload.starts == 2)
        assert "exited with code 3; replacing it" in events(stack, "a")
    else:
        stack.run("stop", "a")
        assert not any(map(is_running, pids))
    wait_for(lambda: not any(map(is_running, pids)))


def test_a_server_that_puts_itself_in_the_background_with_no_health_route(stack, app):
    keys = app(health=None)
    stack.start().apply(a=keys | {"run": f"setsid {keys['run']} &"})
    pid = stack.get("a", "/about").json()["pid"]
    stack.run("rm", "a")
    assert not is_running(pid)


def test_a_server_that_hangs_up_on_one_request_serves_the_next(stack, app):
    stack.start().apply(a=app())
    pid = stack.get("a", "/about").json()["pid"]
    assert stack.get("a", "/hang-up").json()["code"] == "bad_answer"
    assert stack.get("a", "/about").json()["pid"] == pid


@pytest.mark.slow
def test_failures_are_put_into_plain_words(stack, app, free_port):
    said = stack.start().apply(
        gpu=app(run="echo 'torch.OutOfMemoryError: CUDA out of memory.'; exit 1"),
        typo=app(run="pyhton app.py"),
        killed=app(run="kill -9 $$"),
        deaf=app({"LISTEN": free_port}, start_timeout="6s"),
        code=1,
    )
    for words in (
        "exited with code 1 while it was starting. It ran out of GPU memory",
        "torch.OutOfMemoryError",
        "Its program was not found",
        "was killed (SIGKILL",
        f"not ready after 6 s: it listens on port {free_port}, not",
    ):
        assert words in said
    assert "`stoker logs deaf` has its output." in said
    assert stack.get("typo", "/about").json()["code"] == "start_failed"


@pytest.mark.slow
def test_a_crash_loop_backs_off_and_shows_its_last_lines(stack, app):
    keys = app(replicas=1)
    # Once told to, each dies as soon as Stoker has taken it for ready.
    dying = f"until rm {stack.folder}/die 2>/dev/null; do sleep 0.01; done; echo 'no kernel image is available'; exit 1"
    stack.start().apply(a=keys | {"run": f"{keys['run']} & {dying}"})
    for starts in (1, 2, 3):
        stack.until("a", lambda workload, starts=starts: workload.starts == starts)
        (stack.folder / "die").touch()
    failed = stack.until("a", lambda workload: workload.state == "failed")
    assert "keeps ending soon after it starts" in failed.detail
    assert "no code for this type of card" in failed.detail
    assert failed.output[-1] == "no kernel image is available"
    refused = stack.get("a", "/about")
    assert (refused.status_code, "retry-after" in refused.headers) == (503, True)
    assert "Its last lines:" in stack.run("show", "a")


@pytest.mark.slow
def test_only_a_failing_health_route_gets_it_replaced_not_a_long_request(stack, app, threads):
    stack.start().apply(a=app(predict_timeout="300ms"))
    pid = stack.get("a", "/about").json()["pid"]
    waiting = threads.submit(stack.get, "a", "/wait?go")
    stack.reach("go")
    cursor = stack.client.logs("a").cursor
    wait_for(lambda: len(stack.client.logs("a", after=cursor).lines) > 8)  # probes, for twice the limit
    assert is_running(pid)
    (stack.folder / "broken ready").touch()
    assert waiting.result().json()["code"] == "model_hung"
    assert "(/ready answers 503); replacing it" in events(stack, "a")
    (stack.folder / "broken ready").unlink()
    assert stack.get("a", "/about").json()["pid"] != pid


@pytest.mark.parametrize("is_fixed", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_no_request_is_lost_between_revisions_of_any_sort(stack, app, free_port, is_fixed):
    port = {"port": free_port} if is_fixed else {}
    stack.write_model(answer="'python'")
    stack.start().apply(a=app({"VERSION": "one"}, **port))
    with stack.traffic("a", "a", "a") as answers:
        wait_for(lambda: ("a", "one") in answers)
        stack.apply(a=app(run="exit 1", **port), code=1)
        for version, keys in (("two", app({"VERSION": "two"}, **port)), ("python", {}), ("3", app({"VERSION": "3"}))):
            stack.apply(a=keys)
            wait_for(lambda version=version: ("a", version) in answers)
    assert {answer for _, answer in answers} == {"one", "two", "python", "3"}


def test_what_cannot_be_shared_is_refused(stack, app, free_port):
    stack.start().apply(a=app(port=free_port, aliases=["gpt-4o", "c"]))
    said = stack.apply(
        a=app(port=free_port, aliases=["gpt-4o", "c"]), b=app(port=free_port, aliases="gpt-4o"), c={}, code=1
    )
    for words in ("a has this port", "gpt-4o already leads to a"):
        assert words in said
    assert "c already leads to c" in said
    assert "Both revisions need port" in stack.apply("--canary", "10", a=app({"A": 1}, port=free_port), code=1)
    assert "the other a server" in stack.apply("--canary", "10", a={}, code=1)


def test_a_request_that_never_ends_does_not_hold_a_replica_for_good(stack, app, threads):
    stack.start().apply(a=app(drain_timeout="100ms"))
    waiting = threads.submit(stack.get, "a", "/wait?never")
    stack.reach("never")
    stack.run("stop", "a")
    assert waiting.result().json()["code"] == "drain_timeout"


@pytest.mark.slow
def test_replicas_follow_the_load(stack, app, threads):
    stack.start("--simulate-gpus", "2xL4").apply(a=app(gpu=1, replicas={"max": 2, "target": 1}))
    waiting = [threads.submit(stack.get, "a", "/wait?go") for _ in range(4)]
    assert len(stack.until("a", lambda workload: workload.replicas == 2).gpus) == 2
    stack.open("go")
    assert {answer.result().status_code for answer in waiting} == {200}


@pytest.mark.slow
def test_exec(stack, app):
    stack.start().apply(a=app({"VERSION": "seven"}, sleep_after="50ms"), model={})
    stack.until_state("a", "sleeping")

    def execute(*arguments, token=""):
        environment = os.environ | {"STOKER_TOKEN": token}
        done = subprocess.run([*STOKER, "exec", *arguments], input=typed, capture_output=True, env=environment)
        return done.returncode, done.stdout, done.stderr.decode()

    typed = os.urandom(3 << 20)
    line = "cat; sleep 0.3; ls app.py >&2; echo $VERSION >&2; exit 7"
    assert execute("a", "--", "sh", "-c", line) == (7, typed, "Waking a.\napp.py\nseven\n")
    assert execute("a", "nothing")[0] == 127
    assert "is a Python model" in execute("model")[2]
    assert "belongs to" in execute("a", token=stack.client.create_token("colleague", "member"))[2]
    assert "may not run" in execute("a", token=stack.client.create_token("viewer", "read-only"))[2]

    terminal, theirs = pty.openpty()
    line = "trap 'exit 5' INT; sleep 600 & tty; echo $! >" + str(stack.folder / "pid") + "; wait"
    with subprocess.Popen([*STOKER, "exec", "a", "--", "sh", "-c", line], stdin=theirs, stdout=theirs) as process:
        assert b"/dev/pts/" in os.read(terminal, 100)
        pid = int(wait_for(lambda: (stack.folder / "pid").exists() and (stack.folder / "pid").read_text()))
        os.write(terminal, b"\x03")
    assert (process.returncode, is_running(pid)) == (5, False)
    os.close(terminal)
    os.close(theirs)
