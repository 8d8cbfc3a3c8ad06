"""Servers' memory on a stand-in card, awake and asleep."""

import pytest

from tests.harness import is_running, wait_for
from tests.server.conftest import MIB

ROUTES = {"sleep_route": "/sleep?level=1", "wake_route": "/wake_up"}


@pytest.fixture
def engine(carded, app):
    def keys(awake, asleep=None, **more):
        use = {"AWAKE": awake, "ASLEEP": asleep or 0, **carded.keys["env"]}
        return app(use, **{"gpu": f"{awake}MiB", **(ROUTES if asleep else {}), **more})

    return keys


def reserved(stack):
    return {each.workload: each.memory_bytes // MIB for each in stack.client.gpus()[0].reservations}


def about(stack, name):
    answer = stack.get(name, "/about").json()
    assert not answer["asleep"]
    return answer["pid"]


def test_an_overrun_is_counted_and_reported_wherever_in_the_tree_it_is(carded, engine):
    carded.start_with_card().apply(a=engine(2000, before="setsid "))
    assert (reserved(carded), carded.client.gpus()[0].foreign_bytes) == ({"a": 2000}, 0)
    carded.get("a", "/use?5000")
    wait_for(lambda: reserved(carded) == {"a": 5000})
    assert "over its share" in carded.run("events", "a")


@pytest.mark.slow
def test_two_servers_take_turns_on_a_card_without_being_restarted(carded, engine):
    carded.start_with_card().apply(a=engine(20_000, 700), b=engine(20_000, 900))
    pids = {name: about(carded, name) for name in "ab"}
    assert reserved(carded) == {"a": 700, "b": 20_000}
    assert about(carded, "a") == pids["a"]
    assert (reserved(carded), carded.client.gpus()[0].foreign_bytes) == ({"a": 20_000, "b": 900}, 0)
    asleep = carded.until_state("b", "sleeping")
    assert (len(asleep.gpus), carded.client.workload("a").last_wake.source) == (1, "sleep")
    for route in ("/sleep", "/wake_up", "/x/..//sleep/", "/%73leep?level=2"):
        assert carded.http.post(f"{carded.gateway}/endpoints/a{route}").json()["code"] == "no_such_route"
    assert about(carded, "b") == pids["b"]


@pytest.mark.slow
def test_what_is_left_counts_and_is_given_up_for_room(carded, engine):
    a = engine(20_000, 3000, sleep_after="50ms")
    carded.start_with_card().apply(a=a)
    pid = about(carded, "a")
    carded.until_state("a", "sleeping")
    carded.apply(a=a, b=engine(21_000))
    assert reserved(carded) == {"a": 3000, "b": 21_000}
    carded.apply(a=a, b=engine(21_001))
    assert (reserved(carded), is_running(pid)) == ({"b": 21_001}, False)
    assert about(carded, "a") != pid


@pytest.mark.slow
def test_a_whole_card_wakes_beside_its_own_remains_and_lets_go_when_stopped(carded, engine):
    carded.start_with_card().apply(a=engine(20_000, 3000, gpu=1, sleep_after="50ms"))
    pid = about(carded, "a")
    carded.until_state("a", "sleeping")
    assert about(carded, "a") == pid
    carded.until_state("a", "sleeping")
    carded.run("stop", "a")
    assert (reserved(carded), is_running(pid)) == ({}, False)


@pytest.mark.slow
@pytest.mark.parametrize("broken", ["sleep", "wake_up"])
def test_one_that_cannot_sleep_or_wake_is_replaced_with_no_error(stack, app, broken):
    (stack.folder / f"broken {broken}").touch()
    stack.start("--simulate-gpus", "L4").apply(a=app(gpu="8GiB", sleep_after="50ms", **ROUTES))
    pid = about(stack, "a")
    stack.until_state("a", "sleeping")
    assert about(stack, "a") != pid
    assert "answered 503" in stack.run("events", "a")
