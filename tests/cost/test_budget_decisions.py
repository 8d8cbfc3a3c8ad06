"""Where budgets stand, what they bar and what they tell, as functions of a ledger and a time."""

import asyncio
from dataclasses import replace
from datetime import datetime

import pytest

from stoker.core.cost.budget_news import Told, cautions, news_of
from stoker.core.cost.budgets import Allotment, Tally, bar_on, standings, units_spent_in, window_at
from stoker.core.cost.entries import Account, Entry, Use
from stoker.core.endpoints.lifecycle import Replica, Snapshot, Stage, decide
from stoker.core.gpus.layout import Layout
from stoker.core.holdup import Holdup
from stoker.core.machines.renting import Embargo
from stoker.spec.budget import Period, read_budget
from stoker.spec.pools import read_pool
from tests.clouds.make_believe import World, in_virtual_time

AWS = {"kind": "aws", "region": "us-east-1", "machine": "g6.xlarge"}


def at(text):
    return int(datetime.fromisoformat(f"{text}Z").timestamp())


NOW = at("2028-02-29T12:00")  # a Tuesday


def entry(cost, when=NOW, pool="a", use=Use.BUSY):
    return Entry(when, Account(pool, "m"), use, 3600, cost)


def tally_of(*entries):
    (tally := Tally()).add(entries)
    return tally


def allotment(pool, budget):
    return Allotment(pool, spec := read_budget(budget), window_at(spec.period, NOW))


def layout_with(pool):
    return Layout(simulated=[("L4", 2**34)] * 2, declared={"p": read_pool(pool)})


@pytest.mark.parametrize(
    ("period", "since", "until"),
    [("day", "02-29", "03-01"), ("week", "02-28", "03-06"), ("month", "02-01", "03-01")],
)
def test_periods_are_utcs(period, since, until):
    since, until = at(f"2028-{since}T00:00"), at(f"2028-{until}T00:00")
    assert {window_at(Period(period), now) for now in (since, NOW, until - 0.001)} == {(since, until)}
    assert window_at(Period(period), until).since == until


def test_a_budget_counts_what_its_pools_have_spent_in_its_period_and_its_unit():
    tally = tally_of(
        *(entry(1, use=use) for use in Use),
        entry(None),
        entry(10, at("2028-02-28T23:00")),
        entry(100, at("2028-01-31T23:00")),
        entry(1000, pool="b"),
    )
    budgets = {"a": read_budget("5 a day"), "b": read_budget("1h"), None: read_budget(2000)}
    found = [(each.allotment.pool, each.spent, each.state) for each in standings(budgets, tally, NOW)]
    assert found == [(None, 1014, "ok"), ("a", 4, "warning"), ("b", 1, "spent")]
    assert [each.spent for each in standings(budgets, tally, at("2028-03-01T00:00"))] == [0, 0, 0]


def test_what_the_store_has_is_not_counted_twice_and_what_it_lacks_is_not_lost():
    tally, day = tally_of(entry(3), entry(3, pool="b")), window_at(Period.DAY, NOW)
    tally.recall({day: [entry(10), entry(2, pool="b")]})
    assert standings({None: read_budget("99/day")}, tally, NOW)[0].spent == 13


def test_it_warns_once_for_each_period_and_limit_and_tells_when_a_bar_begins_and_ends():
    told, tomorrow = Told(), NOW + 86400

    def tell(limit, spent, now=NOW):
        nonlocal told
        found = standings({"a": read_budget(f"{limit} a day")}, tally_of(entry(spent, now)), now)
        news, told = news_of(found, told)
        assert all(each.is_warning == ("spent" in each.text) for each in news)
        return [each.text.partition(":")[0].removeprefix("The budget of pool a ") for each in news]

    assert [tell(10, 7), tell(10, 8), tell(10, 9)] == [[], ["is 80% spent"], []]
    assert [tell(10, 10), tell(10, 11)] == [["is spent"], []]
    assert tell(12, 11) == ["no longer holds work back.", "is 91% spent"]
    assert tell(10, 11) == ["is spent"]
    assert tell(10, 0, tomorrow) == ["no longer holds work back."]
    assert tell(10, 8, tomorrow) == ["is 80% spent"]
    assert tell(12, 11) == []  # the clock has been put back


@pytest.mark.parametrize(
    ("pool", "takes_cards", "has_a_price", "units"),
    [
        ({"price": 1}, True, False, {"money", "gpu_hours"}),
        ({"price": 1}, False, True, set()),
        ({}, True, False, {"gpu_hours"}),
        ({"kind": "kubernetes"}, True, True, {"money", "gpu_hours"}),
        (AWS, False, False, {"money", "gpu_hours"}),  # a CPU job starts the machine too
        (AWS | {"price": 0}, True, False, {"gpu_hours"}),
        (
            {"kind": "sagemaker", "region": "us-east-1", "role": "arn:aws:iam::123456789012:role/r"},
            False,
            False,
            {"money"},
        ),
    ],
)
def test_work_is_barred_only_by_what_it_would_spend(pool, takes_cards, has_a_price, units):
    assert units_spent_in(layout_with(pool), "p", takes_cards, has_a_price) == units


def test_of_several_spent_budgets_the_one_that_matters_most_is_named():
    daily, whole = allotment("a", "1 a day"), allotment(None, "1 a week")
    hard, money = allotment("b", {"limit": "1 a day", "stop_work": True}), [daily.budget.unit]
    assert [bar_on([daily, whole, hard], pool, money) for pool in "abc"] == [whole, hard, whole]
    assert bar_on([daily, hard], "c", money) is None
    assert bar_on([allotment(None, "1h")], "a", money) is None


def test_whoever_sets_one_is_told_what_it_misses_and_what_it_counts_anyway():
    def said(pool, budget, keys, priced=()):
        return " ".join(cautions(allotment(pool, budget), layout_with(keys), priced))

    assert "it is never reached" in said("p", 5, {"kind": "kubernetes"})
    assert "Free cards on any node" in said("p", "5h", {"kind": "kubernetes"})
    assert said("p", 5, {"kind": "kubernetes", "node_selector": "team=ml"}, ["p"]) == said("p", 5, AWS) == ""
    assert "for local, and time with none is left out" in said(None, 5, AWS)
    assert "That alone is 48 GPU-hours in a whole day" in said(None, "50h a day", {})


def test_an_endpoint_keeps_the_replicas_that_it_had_until_they_sleep():
    ready = (Replica(Stage.READY),) * 2
    busy = Snapshot(ready, last_used=0, sleep_after=60, predict_timeout=60, for_load=4, most=2)

    def steps(now=1, **changes):
        decided = decide(replace(busy, **changes), now)
        return decided.start, len(decided.retire), decided.most

    assert (steps(most=None), steps()) == ((2, 0, None), (0, 0, 2))
    assert steps(replicas=(), is_summoned=True) == (1, 0, 1)  # after a crash
    assert (steps(for_load=1), steps(now=61)) == ((0, 1, 1), (0, 2, 0))
    assert steps(replicas=(), most=0, floor=1, held_requests=1) == (0, 0, 0)


def test_a_rented_machine_is_not_started_whoever_asks_and_stops_early_only_if_that_was_chosen():
    async def story():
        machine, holdup = (world := World(stop_after="never")).start_server(), Holdup("a budget", is_blocked=True)
        machine.set_embargo(Embargo(holdup))
        using = asyncio.create_task(world.use())
        await asyncio.sleep(3600)
        assert (world.instances, world.holdups) == ([], [holdup])

        machine.set_embargo(None)
        (await using)[0].release()
        machine.set_embargo(Embargo(holdup))
        await asyncio.sleep(3600)
        hold, _ = await world.use()
        machine.set_embargo(Embargo(holdup, "it is spent"))
        await asyncio.sleep(600)
        assert world.powers == ["running"]

        hold.release()
        await asyncio.sleep(120)
        assert world.said("stopping its machine, since it is spent")
        using = asyncio.create_task(world.use())
        await asyncio.sleep(3600)
        assert (world.powers, world.alive[0].boots, using.done()) == (["stopped"], 1, False)

    in_virtual_time(story())
