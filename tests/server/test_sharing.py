"""Many models on simulated cards."""

import os
import signal
from collections import Counter

import pytest

from tests.harness import wait_for

CARDS = "os.environ['CUDA_VISIBLE_DEVICES']"
GIB = 2**30


def test_idle_models_make_room_by_priority_and_last_use_but_never_a_guaranteed_one(stack):
    third = {"gpu": "7GiB"}
    stack.start("--simulate-gpus", "1x28GiB")
    stack.apply(kept={**third, "replicas": 1, "priority": -9}, dear={**third, "priority": 1}, old=third, new=third)
    for name in ("dear", "old", "new"):
        stack.predict(name)
    stack.apply(extra=third)
    assert [name for name, state in stack.states().items() if state == "sleeping"] == ["old"]
    [card] = stack.json("gpus")
    assert (card["simulated"], card["memory_bytes"], card["reserved_bytes"]) == (True, 28 * GIB, 28 * GIB)
    assert "(simulated)" in stack.run("gpus")
    assert "(simulated)" in stack.run("ls")
    assert stack.predict("old") == 1
    assert stack.until_state("new", "sleeping").gpus == []


def test_a_request_in_flight_is_answered_before_its_model_makes_room(stack, threads):
    stack.start("--simulate-gpus", "L4").apply(a={"gpu": 1}, b={"gpu": 1, "hold_timeout": "2s"})
    busy = threads.submit(stack.predict, "a", gate="answer")
    stack.reach("answer")
    refused = stack.post("b")
    assert (refused.status_code, "room on a GPU" in refused.text) == (503, True)
    assert stack.client.workload("b").detail == "waiting for a to make room"
    stack.open("answer")
    assert busy.result() == 1
    stack.until_state("b", "running")


@pytest.mark.slow
def test_two_models_that_cannot_fit_together_take_turns(stack):
    stack.start("--simulate-gpus", "L4").apply(a={"gpu": "20GiB"}, b={"gpu": "20GiB", "priority": 5})
    with stack.traffic("a", "a", "b", "b") as answers:
        wait_for(lambda: min(workload.starts for workload in stack.client.workloads()) >= 3)
    assert set(answers) == {("a", 1), ("b", 1)}
    assert len(answers) > 10 * sum(workload.starts for workload in stack.client.workloads())


def test_guarantees_that_overlap_and_cannot_fit_are_refused_with_the_numbers(stack):
    def shifts(second):
        return {"a": {"gpu": "20GiB", "schedule": "daily 08:00-18:00"}, "b": {"gpu": "16GiB", "schedule": second}}

    stack.start("--simulate-gpus", "L4")
    refusal = stack.apply("--dry-run", code=1, **shifts("Sat 17:00-20:00"))
    assert all(words in refusal for words in ("Sat", "22.5 GiB", "a (20.0 GiB of a card)", "b (16.0 GiB of a card)"))
    stack.apply("--dry-run", **shifts("daily 18:00-08:00"))
    stack.apply(kept={"gpu": "20GiB", "replicas": 1})
    assert "late could never start" in stack.apply(late={"gpu": "4GiB"}, code=1)


def test_guaranteed_replicas_take_free_cards_and_disturb_nobody(stack):
    def cards():
        return {workload.name: (*workload.gpus, workload.starts) for workload in stack.client.workloads()}

    stack.start("--simulate-gpus", "3xL4").apply(casual={"gpu": 1})
    stack.apply(kept={"gpu": 1, "replicas": 1})
    stack.run("restart", "kept")
    assert cards() == {"casual": ("SIM-server-0", 1), "kept": ("SIM-server-2", 2)}
    stack.apply(added={"gpu": 1, "replicas": 1})
    assert cards() == {"casual": ("SIM-server-0", 1), "added": ("SIM-server-1", 1), "kept": ("SIM-server-2", 2)}


def test_a_removed_endpoint_that_was_kept_running_is_gone_for_good(stack):
    stack.start("--simulate-gpus", "L4").apply(kept={"gpu": "20GiB", "replicas": 1}, other={"gpu": 0})
    stack.run("rm", "kept")
    assert "is running" in stack.apply(late={"gpu": "20GiB"})
    assert [held.workload for held in stack.client.gpus()[0].reservations] == ["late"]
    assert stack.client.events("kept")[-1].message.startswith("removed by")


@pytest.mark.slow
def test_an_endpoint_that_made_room_does_not_get_it_back_through_a_waiting_spare(stack):
    stack.start("--simulate-gpus", "L4").apply(b={"gpu": 1})
    stack.apply(a={"gpu": 1, "replicas": {"max": 2, "target": 1}})
    with stack.traffic("a", "a", "a", "a"):
        stack.until("a", lambda workload: "its turn" in (workload.detail or ""))
        stack.predict("b")
        messages = [(event.workload, event.message) for event in stack.client.events()]
    woke = next(at for at, (name, message) in enumerate(messages) if name == "b" and "awake" in message)
    assert messages[:woke].count(("a", "asleep to make room for b")) == 1


@pytest.mark.slow
def test_a_replica_that_dies_beside_another_does_not_keep_that_one_awake(stack, threads):
    stack.start().write_model(moving=f"os.path.exists({str(stack.folder / 'slow')!r}) and wait_at('move')")
    stack.apply(a={"replicas": {"max": 2, "target": 1}, "sleep_after": "300ms"})
    calls = [threads.submit(stack.post, "a", gate="answer") for _ in range(4)]
    both = stack.until("a", lambda workload: workload.replicas == 2)
    (stack.folder / "slow").touch()
    os.kill(both.pids["replica"], signal.SIGKILL)
    stack.reach("move")
    stack.open("answer")
    assert [call.result().status_code for call in calls].count(200) == 3
    stack.until_state("a", "sleeping")


def test_replicas_scale_across_cards_with_load_and_back(stack, threads):
    stack.start("--simulate-gpus", "3xL4").write_model(answer=CARDS)
    stack.apply(a={"gpu": "2GiB", "replicas": {"min": 1, "max": 2, "target": 1}, "sleep_after": "300ms"})
    calls = [threads.submit(stack.predict, "a", gate="answer") for _ in range(4)]
    assert len(stack.until("a", lambda workload: workload.replicas == 2).gpus) == 2
    stack.open("answer")
    assert len(Counter(call.result() for call in calls)) == 2
    stack.until("a", lambda workload: workload.replicas == 1 and workload.is_settled)
    assert stack.client.workload("a").starts == 2


def test_a_pools_cards_limit_where_its_endpoints_run_and_a_change_moves_them(stack):
    file = "pools:\n  local: {{cards: [{}]}}\nendpoints:\n  a: {{model: 'model.py:Model'}}"
    stack.start("--simulate-gpus", "2xL4").write_model(answer=CARDS)
    for card in (1, 0):
        stack.write(file.format(card))
        stack.apply()
        assert [stack.predict("a")] == [gpu.id for gpu in stack.client.gpus()] == [f"SIM-server-{card}"]
    stack.write(file.format(2))
    assert "There is no card 2" in stack.apply(code=1)
    stack.write("project: other\npools:\n  local: {cards: [1]}")
    assert "Project shop has set this pool otherwise" in stack.apply(code=1)


def test_templates_keep_to_their_budget_and_models_share_a_base(stack):
    stack.start("--template-memory", "150MiB").write_model(loading="self.weights = b'1' * 2**26")
    for name in "abc":
        stack.apply(**{name: {"sleep_after": "10ms", "env": {"NAME": name}}})
        stack.until_state(name, "sleeping")
    pids = [workload.pids for workload in stack.client.workloads()]
    assert [bool(each["template"]) for each in pids] == [False, True, True]
    assert len({each["base"] for each in pids}) == 1
    assert stack.predict("a") == 1
    assert (stack.client.workload("a").last_wake.source, stack.client.workload("b").pids["template"]) == ("base", None)


def test_after_a_large_apply_the_models_have_been_tried_and_are_asleep(stack):
    stack.start().apply(**{f"m{number}": {} for number in range(25)})
    assert {(workload.state, workload.starts) for workload in stack.client.workloads()} == {("sleeping", 1)}
