"""How machines' time is split."""

import math
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker.core.cost.bills import Bill, BilledCards, PoolBills, Seat
from stoker.core.cost.entries import HOUR, SPENT, Payer, Use
from stoker.core.cost.freeing import Sleeper, freed_by
from stoker.core.cost.local import local_bills
from stoker.core.cost.marks import Marks, carried_over
from stoker.core.cost.settling import Stay, settle, stretches_of
from stoker.core.gpus.cards import Card
from stoker.core.gpus.layout import Layout
from stoker.spec.project import parse_pool

GIB = 1 << 30
TWO_CARDS = (BilledCards("a", 1, 24 * GIB), BilledCards("b", 1, 24 * GIB))


def stay(name, use, start, end, pool="p", **seat):
    return Stay(Payer(name), pool, Seat(**seat), use, start * HOUR, end * HOUR)


def settled(before, now, stays, hours=1, to_wall=0):
    before = before if before is None else PoolBills(tuple(before))
    return settle(stretches_of("p", before, PoolBills(tuple(now)), (0, hours * HOUR), stays, to_wall), stays, to_wall)


def sums(entries, of=lambda entry: entry.cost):
    found = Counter()
    for entry in entries:
        found[entry.account.payer.workload, entry.use] += of(entry)
    return pytest.approx(dict(found))


def card_hours(entry):
    return entry.card_seconds / HOUR


def test_a_shared_card_is_split_by_memory_and_the_rest_is_unallocated():
    bills = [Bill("m", TWO_CARDS, 4.8)]
    stays = [
        stay("small", Use.BUSY, 0, 0.25, card="a", memory_bytes=2 * GIB),
        stay("small", Use.IDLE, 0.25, 1, card="a", memory_bytes=2 * GIB),
        stay("whole", Use.STARTING, 0.5, 1, card="b"),
    ]
    assert sums(settled(bills, bills, stays)) == {
        ("small", Use.BUSY): 0.05,
        ("small", Use.IDLE): 0.15,
        ("whole", Use.STARTING): 1.2,
        ("", Use.UNALLOCATED): 2.2 + 1.2,
    }


def test_with_no_price_there_are_hours_and_no_cost():
    bills = [Bill("m", TWO_CARDS, None)]
    entries = settled(bills, bills, [stay("job", Use.BUSY, 0, 1, card="a")])
    assert {entry.cost for entry in entries} == {None}
    assert sums(entries, card_hours) == {("job", Use.BUSY): 1, ("", Use.UNALLOCATED): 1}


def test_a_machine_bills_while_it_boots_and_only_its_disk_does_while_it_is_off():
    booting, off = ([Bill("m", TWO_CARDS, 2, power, upkeep=0.01)] for power in ("starting", "off"))
    assert sums(settled(booting, booting, [])) == {("", Use.STARTING): 2, ("", Use.UNALLOCATED): 0.01}
    assert sums(settled(off, off, [])) == {("", Use.STOPPED): 2, ("", Use.UNALLOCATED): 0.01}


def test_a_new_price_holds_only_from_when_it_was_seen():
    assert sums(settled([Bill("m", TWO_CARDS, 2)], [Bill("m", TWO_CARDS, 50)], [])) == {("", Use.UNALLOCATED): 2}


def test_unwatched_time_is_billed_in_the_hours_in_which_the_machine_ran():
    wall = 1000 * HOUR
    now = [Bill("m", TWO_CARDS, 2, "off", ran=((wall - HOUR, wall + 1.5 * HOUR),))]
    entries = settled(None, now, [stay("job", Use.BUSY, -5, 10, card="a")], hours=3, to_wall=wall)
    assert sums(entries) == {("job", Use.BUSY): 1.5, ("", Use.UNALLOCATED): 1.5, ("", Use.STOPPED): 3}
    assert [(each.hour - wall, each.cost) for each in entries if each.use is Use.BUSY] == [(0, 1), (HOUR, 0.5)]


def test_a_node_that_has_just_come_is_billed_from_its_first_pod():
    node = Bill("node", (BilledCards(count=4),), 4, is_lasting=False)
    entries = settled([], [node], [stay("job", Use.BUSY, 0.5, 1, machine="node", count=3)])
    assert sums(entries) == {("job", Use.BUSY): 1.5, ("", Use.UNALLOCATED): 0.5}


def test_a_machine_with_no_cards_is_shared_equally_and_has_no_gpu_hours():
    bills = [Bill("m", (), 3)]
    entries = settled(bills, bills, [stay(name, Use.IDLE, 0, 1, count=0) for name in "xy"])
    assert sums(entries) == {("x", Use.IDLE): 1.5, ("y", Use.IDLE): 1.5}
    assert not any(entry.card_seconds for entry in entries)


def test_work_with_no_card_pays_nothing_of_a_machine_that_has_some():
    bills = [Bill("m", TWO_CARDS, 2)]
    assert sums(settled(bills, bills, [stay("cpu", Use.BUSY, 0, 1, count=0)])) == {("", Use.UNALLOCATED): 2}


TIMES = st.floats(-1, 4)
STAYS = st.builds(
    stay,
    *(st.sampled_from("xyz"), st.sampled_from(SPENT[:3]), TIMES, TIMES),
    card=st.sampled_from(["a", "b", "gone"]),
    memory_bytes=st.none() | st.integers(1, 40 * GIB),
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(STAYS, max_size=8), st.floats(0, 3), st.floats(0, 2e9))
def test_the_parts_add_up_to_the_machines_cost_whatever_is_claimed(stays, ran_for, wall):
    now = [Bill("m", TWO_CARDS, 7, ran=((wall, wall + ran_for * HOUR), (wall, wall + ran_for * HOUR / 2)))]
    entries = settled(None, now, stays, hours=3, to_wall=wall)
    assert all(entry.cost > 0 and entry.hour % HOUR == 0 for entry in entries)
    assert sum(entry.cost for entry in entries if entry.use in SPENT) == pytest.approx(7 * ran_for, abs=1e-6)
    assert sum(entry.cost for entry in entries) == pytest.approx(7 * 3)


def freed(bills, sleepers, stays=(), card_price=None):
    spent = settled(bills, bills, stays)
    return list(freed_by("p", PoolBills(tuple(bills), card_price), sleepers, (0, HOUR), stays, spent, 0))


def test_sleep_on_a_machine_that_stays_on_frees_the_gpu_and_stops_no_bill():
    bills, awake = [Bill("m", TWO_CARDS, 2)], [stay("x", Use.IDLE, 0, 0.25, card="a")]
    assert sums(freed(bills, [Sleeper(Payer("x"), 1)], awake), card_hours) == {("x", Use.FREED): 0.75}
    crowd = freed(bills, [Sleeper(Payer(str(at)), 1) for at in range(50)])
    assert sum(map(card_hours, crowd)) == pytest.approx(2)


def test_sleep_in_a_cluster_stops_the_bill_only_as_far_as_the_nodes_have_gone():
    sleepers, node = [Sleeper(Payer("x"), 4)], Bill("node", (BilledCards(count=1),), 1, is_lasting=False)
    assert sums(freed([node], sleepers), card_hours) == {("x", Use.FREED): 4, ("x", Use.STOPPED): 3}
    assert [each.cost for each in freed([], sleepers, card_price=0.5) if each.use is Use.STOPPED] == [2]
    assert [each.cost for each in freed([], sleepers) if each.use is Use.STOPPED] == [None]


def test_a_card_in_two_pools_is_billed_once_and_a_broken_driver_is_not_a_free_machine():
    cards = [Card(f"GPU-{at}", "L4", GIB, at) for at in range(3)]
    declared = {"local": parse_pool({"price": 1}), "fast": parse_pool({"cards": [2], "price": 5})}
    found = local_bills(Layout(cards, declared=declared), 0)
    assert {pool: [(bill.price, len(bill.cards)) for bill in each.bills] for pool, each in found.items()} == {
        "local": [(2, 2)],
        "fast": [(5, 1)],
    }
    assert found["local"].bills[0].ran == ((0, math.inf),)
    assert local_bills(Layout((), "The driver is broken.", declared=declared), 0) == {}


@pytest.mark.parametrize(
    ("boot", "to_wall", "now", "gap"),
    [
        ("same", 1_000 + 99_999, 560, 60),  # the clock was set meanwhile, which is no time
        ("same", 1_000 - 99_999, 560, 60),
        ("next", 1_700, 30, 230),
        ("next", 200, 30, 0),  # it has come up with a clock that is behind
    ],
)
def test_the_time_since_the_last_server(boot, to_wall, now, gap):
    assert now - carried_over(Marks("same", 1_000, {"p": 500}), boot, to_wall, now)["p"] == gap
