"""What fits: guarantees on cards, templates in host memory, folders on disk."""

import itertools
from datetime import UTC, datetime

from hypothesis import given
from hypothesis import strategies as st

from stoker.core import pruning
from stoker.core.gpus.cards import Card
from stoker.core.gpus.footprint import Need
from stoker.core.models import templates
from stoker.core.room.guarantees import Conflict, Promise, assign_homes, find_homes
from stoker.spec.schedules.schedule import parse_schedule

CARDS = [Card("A", "L4", 24), Card("B", "L4", 24)]
NOW = datetime(2027, 1, 4, tzinfo=UTC).timestamp()
DAY, NIGHT = parse_schedule("daily 08:00-18:00"), parse_schedule("daily 18:00-08:00")


def promise(name, size, schedule=None, replicas=1):
    return Promise(name, Need(frozenset("AB"), 1, size), replicas, schedule)


def holds(promises, homes):
    return all(
        sum(p.need.memory or 24 for p in promises if p.schedule in (None, hours) and homes[p.name] == ((card,),)) <= 24
        for card in "AB"
        for hours in (DAY, NIGHT)
    )


@given(st.lists(st.tuples(st.none() | st.integers(1, 24), st.sampled_from([None, DAY, NIGHT])), max_size=6))
def test_guarantees_are_accepted_just_when_some_choice_of_cards_holds_them(wanted):
    promises = [promise(str(at), *each) for at, each in enumerate(wanted)]
    choices = itertools.product("AB", repeat=len(promises))
    is_possible = any(holds(promises, {str(at): ((card,),) for at, card in enumerate(each)}) for each in choices)
    homes = find_homes(promises, CARDS, {}, NOW)
    assert isinstance(homes, Conflict) != is_possible
    assert not is_possible or holds(promises, homes)


def test_like_cards_are_not_tried_in_every_combination():
    cards = [Card(str(at), "L4", 24) for at in range(64)]
    halves = [Promise(name, Need(frozenset(card.id for card in cards), 32), 1) for name in "abc"]
    assert find_homes(halves, cards, {}, NOW) == Conflict(halves, None)
    assert len({card for (home,) in find_homes(halves[:2], cards, {}, NOW).values() for card in home}) == 64


def test_hours_that_overlap_only_while_one_zone_has_changed_its_clocks_are_found():
    london, new_york = parse_schedule("daily 08:00-14:00 Europe/London"), parse_schedule("daily 09:00-17:00 US/Eastern")
    conflict = find_homes([promise("a", 20, london), promise("b", 20, new_york)], CARDS[:1], {}, NOW)
    assert datetime.fromtimestamp(conflict.at, UTC) == datetime(2027, 3, 14, 13, tzinfo=UTC)


def test_a_newcomer_does_not_take_anothers_home_and_replicas_spread_out():
    promises = [promise("new", None), promise("old", 4)]
    assert find_homes(promises, CARDS, {"old": (("A",),)}, NOW) == {"old": (("A",),), "new": (("B",),)}
    assert find_homes([promise("a", 4, replicas=2)], CARDS, {}, NOW) == {"a": (("A",), ("B",))}
    assert assign_homes([("A",), ("B",)], [None, ("A",), ("A",)]) == [("B",), ("A",), None]


@given(st.lists(st.builds(templates.Template, st.integers(1, 60), st.floats(0, 9), st.booleans())), st.integers(0, 99))
def test_templates_end_up_within_their_budget_and_none_goes_needlessly(found, budget):
    leaving = templates.over_budget(dict(enumerate(found)), budget)
    kept = sum(template.size for at, template in enumerate(found) if at not in leaving)
    assert kept <= budget
    assert not leaving or kept + found[leaving[-1]].size > budget


def test_the_disk_loses_what_is_unused_before_what_a_rollback_needs_and_never_what_is_in_use():
    entries = [
        pruning.Entry("snapshot", "live", 10, "in use", 0),
        pruning.Entry("snapshot", "older", 10, "rollback", 1),
        pruning.Entry("snapshot", "newer", 10, "rollback", 2),
        pruning.Entry("snapshot", "spare", 10, "unused", 3),
        pruning.Entry("snapshot", "just uploaded", 10, "unused", 0, uploaded_at=999),
    ]
    assert [entry.key for entry in pruning.over_budget(entries, 30, 1000)] == ["spare", "older"]
    assert [entry.key for entry in pruning.over_budget(entries, 0, 1000)] == ["spare", "older", "newer"]
