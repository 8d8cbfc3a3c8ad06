"""Each line is put where its advice says, read by the file's parser, and given to the decisions it is to change."""

import copy
import math
import re
from functools import reduce

import pytest
from ruamel.yaml import YAML

from stoker.core.cost.entries import Account, Entry, Payer, Use
from stoker.core.cost.forecast import monthly
from stoker.core.cost.holders import Holder
from stoker.core.cost.proposals_history import History
from stoker.core.cost.waste import waste
from stoker.core.elsewhere import refusals_of
from stoker.core.endpoints.lifecycle import Replica, Snapshot, Stage, decide
from stoker.core.notebook_activity import Activity, reason_to_end
from stoker.core.pods.objections import Weight
from stoker.core.schedules.duty import duty_at
from stoker.spec.pins import Pins
from stoker.spec.project import parse_definition, parse_project
from tests.cost.applied import GIB, MONDAY, applied, file_with

NOON = MONDAY + 12 * 3600
OFFICE = "Mon-Fri 08:00-18:00 UTC"
STEADY = {"web": History(MONDAY, [100] * 200)}


def spent(pool, label="", price=0.5, **hours):
    workload, _, step = label.partition(".")
    account = Account(pool, "machine", "card", Payer(workload, step=step))
    return [Entry(0, account, Use(use), each * 3600, price and each * price) for use, each in hours.items()]


def advice(document, entries, histories=None, **learnt):
    tenancies, layout = applied(document, **learnt)
    return waste(entries, tenancies, histories or {}, layout)


def followed(document, entries, histories=None, **learnt):
    """The first advice with a line, and the file with that in it, for which it is then no longer given."""
    found = next(each for each in advice(document, entries, histories, **learnt) if each.lines)
    changed, path = copy.deepcopy(document), re.match(r"Set this under ([\w.-]+\w)", found.fix)[1]
    reduce(dict.get, path.split("."), changed).update(YAML(typ="safe").load("\n".join(found.lines)))
    assert found.lines not in [each.lines for each in advice(changed, entries, histories, **learnt)]
    tenancies, _ = applied(changed)
    objections = [o for each in tenancies.values() for h in each.holders for o in refusals_of(h.spec, each.pool)]
    assert Weight.REFUSAL not in [each.weight for each in objections]
    return found, changed


def still_up(document, idle_seconds):
    spec = parse_project(document).endpoints["web"]
    duty, replicas = duty_at(spec, None, 0, NOON), (Replica(Stage.READY),) * max(spec.replicas.min, 1)
    steps = decide(Snapshot(replicas, 0, duty.sleep_after, math.inf, duty.floor), idle_seconds)
    return len(replicas) - len(steps.retire)


def least_hours(document, pool):
    return monthly(applied(document)[0][pool], MONDAY).least.gpu_hours


@pytest.mark.parametrize(
    ("keys", "lines"),
    [
        ({}, ["sleep_after: 2m"]),
        ({"schedule": OFFICE}, ["sleep_after: 2m"]),
        ({"sleep_after": "never"}, ["sleep_after: 2m"]),
        ({"replicas": 2, "sleep_after": "1m"}, ["replicas: {min: 0, max: 2}"]),
        (
            {"replicas": {"min": 1, "max": 3, "target": 7}, "schedule": OFFICE},
            ["replicas: {min: 0, max: 3, target: 7}", "sleep_after: 2m"],
        ),
    ],
)
def test_an_idle_endpoint_is_let_sleep(keys, lines):
    before = file_with(endpoints={"web": keys})
    found, after = followed(before, spent("local", "web", idle=90, busy=10))
    assert (found.lines, found.time.cost, found.stops_the_bill) == (lines, 45, False)
    assert still_up(before, 121) > still_up(after, 121) == 0


def test_steady_requests_would_defeat_sleep():
    entries = spent("local", "web", idle=90, busy=10)
    (found,) = advice(file_with(endpoints={"web": {}}), entries, STEADY)
    assert not found.lines
    found, after = followed(file_with(endpoints={"web": {"replicas": 3}}), entries, STEADY)
    assert (found.time.cost, still_up(after, 9999)) == (pytest.approx(30), 1)


@pytest.mark.parametrize(
    ("pools", "others", "stops"),
    [
        ({}, {"sleeper": {"pool": "vm"}}, True),
        ({}, {"keeper": {"pool": "vm", "replicas": 1}}, False),
        ({"vm": {"stop_after": "never"}}, {}, False),
    ],
)
def test_a_vms_bill_stops_only_if_nothing_else_keeps_it_up(pools, others, stops):
    before = file_with(pools, endpoints={"web": {"pool": "vm", "replicas": 1}, **others})
    found, after = followed(before, spent("vm", "web", idle=90, busy=10))
    assert found.stops_the_bill == stops == (least_hours(after, "vm") < least_hours(before, "vm"))


@pytest.mark.parametrize("pool", ["local", "lab"])
def test_a_share_is_proposed_with_room_above_the_peak(pool):
    before = file_with(endpoints={"web": {"pool": pool, "sleep_after": "1m"}})
    entries = spent(pool, "web", idle=12, busy=12)
    found, after = followed(before, entries, peak=2 * GIB)
    need = applied(after)[1].need(parse_project(after).endpoints["web"], Pins(), None)
    assert (need.memory, found.time.seconds, found.stops_the_bill) == (3 * GIB, 21 * 3600, False)
    assert advice(before, entries, peak=15 * GIB) == advice(before, entries) == []


def test_a_share_keeps_its_type_and_no_time_is_counted_twice():
    before = file_with(endpoints={"web": {"pool": "vm", "gpu": "L4", "sleep_after": "1m"}})
    entries = spent("vm", "web", idle=12, busy=12)
    assert parse_project(followed(before, entries, peak=GIB)[1]).endpoints["web"].gpu.types == ("L4",)
    found = advice(file_with(endpoints={"web": {"pool": "vm", "replicas": 1}}), entries, peak=GIB)
    assert len(found) == 2
    assert sum(each.time.seconds for each in found) < 24 * 3600


def test_a_platforms_machine_with_no_cards_and_no_price_is_not_said_to_start_again_and_again():
    document = file_with(endpoints={"web": {"pool": "vertex", "gpu": 0}})
    document["pools"]["vertex"] = {"kind": "vertex", "project": "acme-ml", "region": "us-central1"}
    assert advice(document, spent("vertex", "web", price=None, starting=0, idle=0), cold_start=600) == []


def test_repeated_starts_lead_to_a_sleep_that_idleness_does_not_undo():
    before, entries = file_with(endpoints={"web": {"sleep_after": "10s"}}), spent("local", "web", starting=9, idle=1)
    found, after = followed(before, entries, cold_start=40)
    assert (found.lines, still_up(before, 599), still_up(after, 599)) == (["sleep_after: 10m"], 0, 1)
    assert advice(after, spent("local", "web", idle=9), cold_start=40) == []
    _, after = followed(file_with(endpoints={"web": {"wake": "spawn"}}), entries, cold_start=40)
    assert parse_project(after).endpoints["web"].wake == "fork"


@pytest.mark.parametrize(("pool", "stops"), [("local", False), ("lab", False), ("vm", True), ("maker", True)])
def test_an_idle_notebook(pool, stops):
    before = file_with(notebooks={"book": {"pool": pool, "schedule": OFFICE}})
    found, after = followed(before, spent(pool, "book", idle=9, busy=1))
    duties = [duty_at(parse_project(each).notebooks["book"], None, 0, NOON) for each in (before, after)]
    assert [bool(reason_to_end(Activity(NOON - 900), duty, 0, 0, NOON)) for duty in duties] == [False, True]
    assert found.stops_the_bill == stops


@pytest.mark.parametrize(
    ("label", "sections"),
    [
        ("etl", {"jobs": {"etl": {}}}),
        ("book", {"notebooks": {"book": {"sleep_after": "5m"}}}),
        ("release.lint", {"pipelines": {"release": {"steps": {"lint": {"run": "x", "gpu": 1}}}}}),
    ],
)
def test_a_card_that_is_never_computed_on_is_given_up(label, sections):
    before = file_with(**sections)
    _, after = followed(before, spent("local", label, idle=5))
    assert [applied(each)[0]["local"].holders[0].cards for each in (before, after)] == [1, 0]
    assert advice(before, spent("local", label, idle=0.1)) == []
    assert not any(each.lines for each in advice(before, spent("local", label, idle=5, busy=1)))


def test_a_command_is_told_which_flag_to_leave_out():
    def fixes(gpu, **hours):
        command = Holder("train", parse_definition("job", {"run": "x", "gpu": gpu}), gpu, is_command=True)
        tenancies, layout = applied(file_with())
        found = waste(spent("local", "train", **hours), tenancies, {}, layout, [command])
        return [(each.fix.partition(". ")[0], list(each.lines)) for each in found]

    assert fixes(1, idle=5) == [("Run it without `--gpu`", [])]
    assert fixes(1, idle=5, busy=1) == [("Move what it does on the CPU to a command of its own, with no `--gpu`.", [])]
    assert fixes(1, busy=5) == fixes(0, idle=5) == []


def test_a_vm_that_runs_empty():
    entries = spent("vm", unallocated=30) + spent("vm", "etl", busy=10)
    before = file_with({"vm": {"stop_after": "never"}}, jobs={"etl": {"pool": "vm", "timeout": "1h"}})
    found, after = followed(before, entries)
    assert (found.time.cost, found.stops_the_bill, least_hours(after, "vm")) == (15, True, 0)
    assert parse_project(after).pools["vm"].stop_after == 300

    before = file_with(endpoints={"web": {"pool": "vm", "gpu": 0, "replicas": 1}})
    found, after = followed(before, entries)
    assert (found.workload, found.stops_the_bill) == ("web", True)
    assert (least_hours(before, "vm"), least_hours(after, "vm")) == (730, 0)

    found, after = followed(file_with({"vm": {"stop_after": "10s"}}), spent("vm", starting=9, unallocated=1))
    assert (found.stops_the_bill, parse_project(after).pools["vm"].stop_after) == (False, 300)


def test_the_rest_of_a_shared_card_is_not_blamed_on_stop_after():
    document = file_with(endpoints={"web": {"pool": "vm", "gpu": "6GiB"}})
    part = applied(document)[0]["vm"].holders[0].cards
    (found,) = advice(document, spent("vm", "web", busy=100 * part) + spent("vm", unallocated=100 * (1 - part)))
    assert ("room to spare" in found.what, found.lines) == (True, ())


def test_a_stopped_vms_disk():
    free, stopped = spent("vm", unallocated=10, stopped=90)
    empty, disk = advice(file_with(), [free, stopped, free._replace(card_seconds=0, cost=2)])
    assert (empty.time.cost, disk.time.cost) == pytest.approx((5, 1.8))
    assert (disk.lines, disk.stops_the_bill, "--prune" in disk.fix) == ((), True, True)


def test_money_comes_first_and_what_has_gone_or_moved_gets_no_advice():
    entries = spent("lab", price=None, unallocated=900) + spent("local", unallocated=1) + spent("local", "web", idle=5)
    entries += spent("local", "removed", idle=99) + spent("local", "moved", idle=99) + spent("gone", unallocated=99)
    found = advice(file_with(endpoints={"web": {}, "moved": {"pool": "vm"}}), entries)
    assert [(each.workload, each.time.cost) for each in found] == [("web", 2.5), (None, 0.5), (None, None)]
    assert all("No line stops this bill" in each.fix and not each.stops_the_bill for each in found[1:])
