"""Which job goes next."""

from dataclasses import replace

import pytest

from stoker.control.queue.queue import MOST_WITHOUT_CARDS
from stoker.control.queue.stakes import Stake
from stoker.core.gpus.layout import Layout
from stoker.spec.errors import SpecError
from tests.queue.world import GIB, GRACE, HOUR, MINUTE, MONDAY, on_cards


@on_cards(1)
async def test_a_point_of_priority_is_worth_an_hours_wait_and_a_notebook_goes_first(world):
    world.job("first", takes=3 * HOUR)
    world.job("old", takes=1)
    await world.at(1.5 * HOUR)
    late = [world.job(f"plus {points}", takes=1, priority=points) for points in (0, 1, 2)]
    world.notebook("lab", takes=1)
    await world.at(2 * HOUR)
    assert late[1].ticket.waiting_for == (
        "a whole card: held by first (no timeout); next goes to lab; 3 others ahead in the queue"
    )
    await world.at(4 * HOUR)
    assert world.order() == ["first", "lab", "plus 2", "old", "plus 1", "plus 0"]


@on_cards(2)
async def test_only_jobs_that_would_not_delay_a_large_one_go_before_it(world):
    world.job("running", timeout=HOUR)
    large = world.job("large", -2, takes=MINUTE)
    endless, long = world.job("endless", takes=1), world.job("long", timeout=2 * HOUR, takes=1)
    short = world.job("short", timeout=10 * MINUTE)
    meek = world.job("meek", is_preemptible=True, priority=-1)
    await world.at(2 * HOUR)
    assert (short.starts, meek.starts[0], meek.evictions) == ([0], 10 * MINUTE, [(HOUR, "large")])
    assert large.starts == [HOUR + GRACE]
    assert endless.starts == long.starts == [HOUR + GRACE + MINUTE]


@on_cards(1)
async def test_no_job_passes_one_that_may_start_at_any_time(world):
    world.job("running", 16)
    world.job("large", 20)
    small = world.job("small", 4, timeout=MINUTE)
    await world.at(1)
    assert small.ticket.waiting_for.endswith("next goes to large; 1 other ahead in the queue")


@on_cards(1)
async def test_a_share_that_will_fit_beside_the_first_in_the_line_need_not_wait(world):
    world.job("running", 16, timeout=HOUR)
    large, too_much, beside = world.job("large", 20), world.job("too much", 6), world.job("beside", 4)
    await world.at(2 * HOUR)
    assert (large.starts, beside.starts, too_much.starts) == ([HOUR], [0], [])


@on_cards(3)
async def test_jobs_for_other_cards_are_not_held_up_and_have_their_own_first(world):
    world.job("holds 0", on=[0])
    world.job("waits for 0", on=[0])
    world.job("holds 1", on=[1], takes=HOUR)
    pair, small = world.job("pair", -2, on=[1, 2], takes=1), world.job("small", on=[1, 2])
    await world.at(1)
    assert pair.ticket.waiting_for == "2 whole cards: held by holds 1 (no timeout)"
    await world.at(2 * HOUR)
    assert (pair.starts, small.starts) == ([HOUR], [HOUR + 1])


@on_cards(3)
async def test_a_gang_gets_all_of_its_cards_or_none(world):
    one, other = world.job("one", -1, 0, -1, takes=9), world.job("other", -1, -1, takes=9)
    await world.at(1)
    assert (one.cards, other.cards, len(world.room.claims)) == ([[0], [], [1]], [], 2)
    await world.at(20)
    assert other.starts == [9]


@pytest.mark.parametrize(
    ("sizes", "cards"),
    [((8, 8), [0, 1]), ((8, 8, 8, 8), [0, 0, 1, 1]), ((-1, 8, 8), [0, 1, 1]), ((12, 12, 8, 8, 8), [0, 0, 1, 1, 1])],
)
@on_cards(2)
async def test_a_gangs_shares_spread_out_as_far_as_they_fit(world, sizes, cards):
    gang = world.job("gang", *sizes)
    await world.at(1)
    assert sorted(card for each in gang.cards for card in each) == cards


@on_cards(1)
async def test_runs_with_no_card_have_their_own_places(world):
    jobs = [world.job(f"j{number}", 0, takes=9) for number in range(MOST_WITHOUT_CARDS + 2)]
    await world.at(1)
    urgent, lab = world.job("urgent", 0, priority=1), world.notebook("lab", 0)
    await world.at(2)
    assert (sum(bool(job.starts) for job in jobs), urgent.starts, lab.starts) == (MOST_WITHOUT_CARDS, [], [1])
    assert jobs[-1].ticket.waiting_for == (
        f"one of the {MOST_WITHOUT_CARDS} places for runs with no GPU; 2 others ahead in the queue"
    )
    await world.at(10)
    assert urgent.starts == jobs[-1].starts == [9]


@on_cards(4)
async def test_a_members_runs_wait_at_their_limit_and_hold_up_only_their_own(world):
    world.limits["bo"] = 3
    world.queue.stakes.set("theirs", Stake("bo", world.need(12), 2, None))
    world.job("first", owner="bo", takes=9)
    too_large, pair = world.job("too large", -3, owner="bo"), world.job("pair", -2, owner="bo", takes=9)
    small, others = world.job("small", 1, owner="bo"), world.job("others", takes=1)
    await world.at(1)
    assert pair.ticket.waiting_for == "room within bo's GPU limit of 3, after first"
    assert too_large.ticket.is_blocked
    assert "with their endpoints, it would make 4" in too_large.ticket.waiting_for
    await world.at(20)
    assert (others.starts, pair.starts, small.starts) == ([0], [9], [18])


@on_cards(2)
async def test_what_could_never_start_is_refused(world):
    world.limits["bo"] = 0.5
    world.queue.require_possible(world.request("it", 12, 12, 12, 12), world.room.layout)
    world.queue.require_possible(world.request("it", 12, owner="bo"), world.room.layout)
    with pytest.raises(SpecError, match=r"It needs 3 shares of 13.0 GiB at once, and 2 x simulated L4"):
        world.queue.require_possible(world.request("it", 13, 13, 13), world.room.layout)
    with pytest.raises(SpecError, match=r"bo's limit is 0.5"):
        world.queue.require_possible(world.request("it", 13, owner="bo"), world.room.layout)


@on_cards(2)
async def test_cards_may_go_from_under_those_that_hold_them_or_wait(world):
    held = world.queue.reinstate(world.request("held", -2), (("SIM-gone-0", world.ids[0]),), MONDAY - HOUR)
    pair, single = world.job("pair", -2), world.job("single")
    await world.at(1)
    assert (held.granted.done(), pair.ticket.is_blocked, single.starts) == (True, False, [])
    world.room.layout = replace(Layout(), simulated=[("L4", 24 * GIB)])
    await held.release()
    await held.release()
    await world.at(2)
    assert (pair.ticket.is_blocked, pair.news, single.starts) == (True, 1, [1])
    assert "cards that it was to use are gone" in pair.ticket.waiting_for


@on_cards(2)
async def test_a_long_queue_costs_nothing_while_it_waits_and_hides_nobody(world):
    world.job("running", on=[0], timeout=9 * HOUR)
    tickets = [world.queue.join(world.request(f"j{number}", on=[0])) for number in range(2000)]
    tickets += [world.queue.join(world.request(f"t{n}", on=[0], timeout=HOUR + n)) for n in range(100)]
    elsewhere = world.job("elsewhere", on=[1])
    await world.at(5)
    rounds = world.rounds
    tickets.append(world.queue.join(world.request("late", on=[0])))
    await tickets.pop(500).release()
    await world.at(HOUR)
    assert (elsewhere.starts[0] < 1, world.rounds, world.most_judged < 16) == (True, rounds, True)
    assert tickets[-1].waiting_for == (
        "a whole card: held by running (until Mon 04 Jan 09:00 UTC at the latest); 2,099 others ahead in the queue"
    )
