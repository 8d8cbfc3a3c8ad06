"""Whose the work and the memory on a card are."""

import pytest

from stoker.core.gpus.cards import Activity, Card
from stoker.core.gpus.usage import Occupant, foreign_memory, is_computing

GIB, OWN, OTHER, UNKNOWN = 2**30, 1, 2, 3


@pytest.mark.parametrize(
    ("percent", "busy", "listed", "neighbours", "expected"),
    [
        (0, {OWN}, [OWN], [OTHER], True),  # a burst that is over
        (90, {OTHER}, [OWN], [OTHER], False),
        (90, {UNKNOWN}, [OWN], [], False),
        (90, {OTHER}, [], [OTHER], False),
        (90, {UNKNOWN}, [], [], True),  # in a container, the driver names processes by the host's pids
        (90, {UNKNOWN}, [], [OTHER], None),
        (90, None, [OWN], [], True),
        (90, None, [OWN], [OTHER], None),
        (0, None, [], [OTHER], False),
        (None, None, [OWN], [], None),
    ],
)
def test_work_is_a_tasks_own_only_if_that_can_be_told(percent, busy, listed, neighbours, expected):
    card = Card("A", "L4", GIB, processes=dict.fromkeys(listed, 1), activity=Activity(percent, busy))
    assert is_computing(OWN, card, neighbours) is expected


@pytest.mark.parametrize(
    ("used", "own", "foreign"), [(6, None, 6), (9, None, 6), (12, None, 8), (1, None, 1), (9, 2, 7)]
)
def test_room_that_a_task_has_not_taken_up_hides_no_other_program(used, own, foreign):
    card = Card("A", "L4", 24 * GIB, used_bytes=used * GIB, processes={OWN: own * GIB} if own else {})
    assert foreign_memory(card, [Occupant(OWN, 4 * GIB, 6 * GIB, foreign_before=6 * GIB)]) == foreign * GIB
