"""Batching of users' own models, end to end. The choice of sizes is in unit/test_batching.py."""

import json

import pytest

from tests.harness import open_gate, reach, read_answer, wait_for

RECORDS = """
import json, time

class Model:
    batch = 8

    def predict(self, instances, **parameters):
        if "gate" in parameters:
            wait_at(parameters["gate"])
            return instances
        with open("calls", "a") as calls:
            print(json.dumps([instances, parameters]), file=calls)
        time.sleep(0.02)  # a cost for each call, so that sharing one pays
        results = [object() if item == "odd" else f"{item}{parameters.get('suffix', '')}" for item in instances]
        spoiled = "bad" in instances
        instances.clear()
        if spoiled:
            raise ValueError("that is bad")
        return results
"""


@pytest.fixture
def server(serve):
    return serve(RECORDS)


def calls(folder):
    return [json.loads(line) for line in (folder / "calls").read_text().splitlines()]


def queue_up(server, requests):
    """Send requests in order while the model is busy, so that they wait together."""
    blocker = server.send([0], gate="busy")
    reach(server.folder, "busy")
    callers = []
    for instances, parameters in requests:
        callers.append(server.send(instances, **parameters))
        wait_for(lambda: server.open_requests() == len(callers) + 1)
    return [blocker, *callers]


def answers(server, callers):
    server.open_requests()  # a round trip, after which the gateway has passed on all that it had
    open_gate(server.folder, "busy")
    return [read_answer(caller) for caller in callers][1:]


def test_a_lone_request_is_run_at_once_and_whole(server, tmp_path):
    assert server.predict(["ccc", "a", "bb"]) == ["ccc", "a", "bb"]
    assert calls(tmp_path) == [[["ccc", "a", "bb"], {}]]


def test_a_request_larger_than_the_batch_is_split_by_length_and_answered_in_order(server, tmp_path):
    texts = ["x" * length for length in (40, 1, 41, 2, 42, 3, 43, 4, 44, 5, 45, 6, 46, 7, 47, 8)]
    assert server.predict(texts) == texts
    assert [[len(text) for text in call] for call, _ in calls(tmp_path)] == [list(range(1, 9)), list(range(40, 48))]


def test_only_requests_with_equal_parameters_share_a_call(server, tmp_path):
    kinds = [{"suffix": 1, "a": 0}, {"suffix": True, "a": 0}, {"a": 0, "suffix": 1}, {"suffix": 1.0, "a": 0}]
    requests = [([f"r{number:02}"], kinds[number % 4]) for number in range(48)]
    results = answers(server, queue_up(server, requests))
    assert results == [(200, {"predictions": [f"{text}{given['suffix']}"]}) for [text], given in requests]
    made = [instances for instances, _ in calls(tmp_path)]
    assert max(map(len, made)) <= 8
    assert any({int(text[1:]) % 4 for text in instances} == {0, 2} for instances in made)


def test_one_bad_instance_fails_its_own_request_and_not_its_neighbours(server, tmp_path):
    texts = ["aaa", "bbb", "bad", "ccc", "ddd", "odd", "eee", "fff"]
    results = answers(server, queue_up(server, [([text], {}) for text in texts]))
    assert [status for status, _ in results] == [200, 200, 400, 200, 200, 500, 200, 200]
    assert "that is bad" in results[2][1]["error"]
    assert [body["predictions"][0] for status, body in results if status == 200] == [t for t in texts if t[0] == t[1]]
    assert any("bad" in instances and len(instances) > 1 for instances, _ in calls(tmp_path))


def test_a_caller_that_leaves_is_dropped_from_the_replicas_queue(server, tmp_path):
    blocker, leaves, stays = queue_up(server, [(["leaves"], {}), (["stays"], {})])
    leaves.close()
    wait_for(lambda: server.open_requests() == 2)
    assert answers(server, [blocker, stays]) == [(200, {"predictions": ["stays"]})]
    assert calls(tmp_path) == [[["stays"], {}]]


def test_without_batch_no_two_callers_share_a_call(serve, tmp_path):
    server = serve(RECORDS.replace("batch = 8", ""))
    answers(server, queue_up(server, [([number] * 20, {}) for number in range(6)]))
    assert [instances for instances, _ in calls(tmp_path)] == [[number] * 20 for number in range(6)]
