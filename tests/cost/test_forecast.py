from types import SimpleNamespace as Bag

import pytest

from stoker.cli.apply import _costs
from stoker.control.apply.pools_elsewhere import prices_of
from stoker.control.cost.estimating import estimates
from stoker.control.registry import Update
from stoker.core.cost.forecast import Range, monthly, one_run
from stoker.core.cost.forecast_spans import MONTH, runs
from stoker.core.cost.forecast_words import by_hand, describe
from stoker.core.schedules.cron import times
from stoker.facts.machines import disk_price, machine_named
from stoker.spec.schedules.cron import parse_cron
from stoker.views import Plan
from tests.cost.applied import GIB, MONDAY, applied, file_with, stored

OFFICE = "Mon-Fri 08:00-18:00 UTC"
OFFICE_HOURS = 22 * 10 + 2  # June has 22 weekdays, and 730 hours end at 10:00 on 1 July
NIGHTS = 31
G6 = machine_named("g6.xlarge").price
DISK = disk_price("aws", 200 * GIB) * 730


def pool_of(name, pools=None, **sections):
    on_it = {part: {each: {"pool": name, **keys} for each, keys in named.items()} for part, named in sections.items()}
    return applied(file_with(pools, **on_it))[0][name]


def hours_of(tenancy):
    return pytest.approx(tuple(each.gpu_hours for each in monthly(tenancy, MONDAY)))


@pytest.mark.parametrize(
    ("keys", "hours"),
    [
        ({}, (0, 730)),
        ({"gpu": 0, "replicas": 2}, (0, 0)),
        ({"sleep_after": "never"}, (730, 730)),
        ({"replicas": {"min": 1, "max": 3}}, (730, 3 * 730)),
        ({"replicas": {"max": 9}}, (0, 4 * 730)),
        ({"gpu": "6GiB", "replicas": 1}, (730 / 4, 730 / 4)),
        ({"schedule": OFFICE}, (OFFICE_HOURS, OFFICE_HOURS)),
        ({"schedule": OFFICE, "off_hours": "on_demand"}, (OFFICE_HOURS, 730)),
        ({"schedule": OFFICE, "sleep_after": "30m"}, (23 / 2, OFFICE_HOURS)),
        ({"schedule": OFFICE, "expires": "36h", "gpu": 2}, (28, 28)),
    ],
)
def test_an_endpoint_on_owned_cards(keys, hours):
    local = pool_of("local", endpoints={"web": keys})
    assert hours == hours_of(local)
    assert monthly(local, MONDAY).most.money == pytest.approx(hours[1] * 0.5)


@pytest.mark.parametrize(
    ("keys", "most"),
    [
        ({"timeout": "2h"}, 0),
        ({"cron": "0 3 * * *", "timeout": "2h"}, NIGHTS * 2),
        ({"cron": "0 3 * * *", "timeout": "1h", "retries": 2, "distributed": {"ranks": 2}}, NIGHTS * 6),
        ({"cron": "0 3 * * *"}, 727),
        ({"cron": "* * * * *", "timeout": "1h"}, 730),
        (
            {
                "cron": "0 3 * * *",
                "timeout": "1h",
                "sweep": {"space": {"a": [1, 2, 3, 4]}, "minimize": "loss", "parallel": 2},
            },
            NIGHTS * 4,
        ),
    ],
)
def test_a_job_may_take_its_timeout_whenever_it_is_due(keys, most):
    assert hours_of(pool_of("local", jobs={"train": keys})) == (0, most)


@pytest.mark.parametrize("text", ["15,45 9-11 * * 1-5 Asia/Kolkata", "30 23 L * *", "0 1 1,15 * Sun America/Chicago"])
def test_runs_start_when_the_server_would_start_them(text):
    cron, start, due = parse_cron(text), MONDAY + 5 * 3600, []
    for at in times(cron, start - 1):
        if at >= start + MONTH:
            break
        due.append(at - start)
    assert [at for at, _ in runs(cron, 60, start)] == due


def test_a_vm_is_billed_whole_and_once_for_all_that_is_on_it():
    share = {"gpu": "1GiB", "schedule": OFFICE}
    alone = pool_of("vm", endpoints={"a": share})
    hours = OFFICE_HOURS + 22 / 6
    assert monthly(alone, MONDAY).least == pytest.approx((hours, hours * G6 + DISK))
    assert monthly(pool_of("vm", endpoints={"a": share, "b": share}), MONDAY) == monthly(alone, MONDAY)
    assert hours_of(pool_of("vm", endpoints={"a": share, "cpu": {"gpu": 0, "replicas": 1}})) == (730, 730)
    assert hours_of(pool_of("vm", {"vm": {"stop_after": "never"}}, endpoints={"a": share})) == (730, 730)
    assert monthly(pool_of("vm"), MONDAY) == Range()


def test_a_pipelines_steps_take_turns_on_a_vm():
    steps = {"prepare": {"run": "x", "timeout": "1h"}, "train": {"run": "x", "gpu": 1, "timeout": "2h"}}
    vm = pool_of("vm", {"vm": {"stop_after": "30m"}}, pipelines={"release": {"cron": "0 3 * * *", "steps": steps}})
    assert hours_of(vm) == (NIGHTS / 2, NIGHTS * 4)
    assert one_run(vm, "release") == pytest.approx((4, 4 * G6))


def test_in_a_cluster_shares_take_whole_cards_together():
    share = {"gpu": "10GiB", "replicas": 1}
    assert hours_of(pool_of("lab", endpoints={"a": share, "b": share})) == (730, 730)
    lab = pool_of("lab", endpoints={"a": share, "b": share, "c": share, "whole": {}})
    assert hours_of(lab) == (2 * 730, 3 * 730)
    assert describe(Range(), None, monthly(lab, MONDAY), lab) == [
        "A month, estimated: 1,460 to 2,190 GPU-hours. Before: nothing."
    ]
    selector = {"node_selector": {"node.kubernetes.io/instance-type": "g6.xlarge"}}
    assert monthly(pool_of("lab", {"lab": selector}, endpoints={"a": {}}), MONDAY).most.money == pytest.approx(730 * G6)


def test_on_a_platform_each_has_its_own_machine():
    book = {"gpu": "L4", "schedule": OFFICE}
    found = monthly(pool_of("maker", notebooks={"a": book, "b": book}), MONDAY)
    assert found.least == pytest.approx((2 * OFFICE_HOURS, 2 * OFFICE_HOURS * G6))


def test_only_list_prices_have_a_currency_and_runs_by_hand_are_told_apart():
    local = pool_of("local", endpoints={"web": {}}, jobs={"a": {"timeout": "3h"}, "b": {}})
    vm = pool_of("vm", endpoints={"web": {"replicas": 1}})
    said = describe(monthly(vm, MONDAY), vm.pool, monthly(local, MONDAY), local)[0]
    assert said == f"A month, estimated: 0 to 365 (0 to 730 GPU-hours). Before: ${730 * G6 + DISK:.0f} (730 GPU-hours)."
    assert by_hand(local, ["a", "b"]).endswith("a (up to 1.50) and b (no `timeout`, so no limit).")
    assert describe(Range(), None, monthly(local, MONDAY), local)[1].endswith("cards cost 1,460 a month.")


def said_of(before, after):
    """By `stoker apply`, when all of the endpoints and definitions in `after` are new or changed."""
    (old, _, was), (versions, defined, layout) = stored(before), stored(after)
    endpoints = {each.record.workload: Bag(rollout=Bag(newest=Bag(version=each))) for each in old}
    registry = Bag(endpoints=endpoints, definitions={}, services=Bag(room=Bag(layout=was)))
    update = Update(versions=versions, definitions=defined)
    return _costs(Plan("p", [], [], prices_of(update, layout), estimates(registry, update, layout, {}, MONDAY)))


def test_each_pool_is_told_once_with_its_price_and_all_who_use_it():
    before = file_with(endpoints={"web": {}, "other": {"pool": "vm", "gpu": 0, "replicas": 1}})
    after = file_with(endpoints={"web": {"pool": "vm", "schedule": OFFICE}}, notebooks={"book": {"pool": "maker"}})
    said = said_of(before, after)
    assert [line.split(":")[0] for line in said if line[0] != " "] == ["Pool local", "Pool maker", "Pool vm"]
    assert said[1] == "  A month, estimated: nothing. Before: 0 to 365 (0 to 730 GPU-hours)."
    assert said[3].startswith("  book: ml.")
    assert said[-3].endswith("It is kept running round the clock, for other.")
    assert said[-2].endswith("(730 GPU-hours), as before.")


def test_a_change_that_bears_on_no_cost_gets_no_estimate():
    assert said_of(file_with(endpoints={"web": {}}), file_with(endpoints={"web": {"env": {"A": "1"}}})) == []
