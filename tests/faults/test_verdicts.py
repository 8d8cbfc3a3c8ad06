"""The runs' own judgements, with faults planted."""

import json

import pytest

from bench.faults import disk
from bench.faults.answers import ANSWERED, judge
from bench.faults.audit import check_book
from bench.faults.soak import Sample, trend
from bench.results import Failure

OWN, DONE = {"name": "shop", "token": "a"}, {"done": True}
CRASH = {"error": "The model's process was killed.", "code": "model_crashed"}


def events(*values):
    return "".join(f"data: {json.dumps(value)}\n\n" for value in values)


@pytest.mark.parametrize(
    ("route", "status", "body", "verdict"),
    [
        ("predict", 200, json.dumps({"predictions": [OWN]}), ANSWERED),
        ("predict", 502, json.dumps(CRASH), "model_crashed"),
        ("stream", 200, events(*3 * [{"chunk": OWN}], DONE), ANSWERED),
        ("stream", 200, events({"chunk": OWN}, CRASH), "model_crashed"),
    ],
)
def test_an_own_answer_and_a_clear_error_pass(route, status, body, verdict):
    assert judge("shop", route, ["a"], status, body)[0] == verdict


@pytest.mark.parametrize(
    ("route", "status", "body"),
    [
        ("predict", 200, json.dumps({"predictions": [{**OWN, "token": "b"}]})),
        ("predict", 200, json.dumps({"predictions": [{**OWN, "name": "other"}]})),
        ("predict", 200, json.dumps({"predictions": []})),
        ("predict", 502, ""),
        ("predict", 404, json.dumps({**CRASH, "code": "no_such_endpoint"})),
        ("stream", 200, events({"chunk": OWN})),
        ("stream", 200, events({"chunk": OWN}, DONE)),
        ("stream", 200, events({"chunk": {**OWN, "token": "b"}}, CRASH)),
    ],
)
def test_anothers_answer_and_a_silent_end_fail(route, status, body):
    with pytest.raises(Failure, match="shop answered"):
        judge("shop", route, ["a"], status, body)


def test_a_card_may_hold_too_much_only_with_a_container_that_could_not_be_stopped():
    book = f"{9 * 10**9} card.container.{4 * 10**9}.600 card.single.{8 * 10**9}.600"
    check_book(book, 1200, cuts=[])
    check_book(book, 1000, cuts=[(5, 6)])
    for cuts in ([], [(1, 2)], [(10, 11)]):
        with pytest.raises(Failure, match="held 1200 MiB"):
            check_book(book, 1000, cuts)


def test_warming_up_and_work_in_hand_are_flat_and_a_leak_is_not():
    assert trend([Sample(60 + min(at, 20), 50 + at % 7) for at in range(100)]).is_flat
    assert not trend([Sample(60 + at / 20, 50) for at in range(100)]).is_flat
    assert not trend([Sample(60, 50 + at // 50) for at in range(100)]).is_flat


def test_no_other_disk_is_ever_filled(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "open", lambda *_, **__: pytest.fail("it began to write"), raising=False)
    with pytest.raises(Failure, match="not the small disk"):
        disk.fill(tmp_path)
