import csv
import json
from contextlib import closing

import pytest

from stoker import Client
from stoker.core.cost.entries import DAY, HOUR, Account, Entry, Payer, Use
from stoker.core.cost.periods import parse_period
from stoker.store import ledger, schema
from tests.harness import Server, write_model

MARCH = parse_period("2020-03", None, None, 0)


def write_march(home):
    """Each day, a workload that has since been removed cost 3, and its machine 1 more."""
    machine = Account("burst", "burst")
    chat = machine._replace(payer=Payer("chat", "endpoint", "shop", "ops"))
    parts = [(chat, Use.BUSY, 1), (chat, Use.IDLE, 2), (machine, Use.UNALLOCATED, 1), (machine, Use.STOPPED, 4)]
    home.mkdir(mode=0o700)
    with closing(schema.connect(home / "stoker.db")) as database, database:
        for day in range(*MARCH, DAY):
            ledger.add(database, [Entry(day + 9 * HOUR, who, use, cost * HOUR, cost) for who, use, cost in parts])


@pytest.mark.slow
def test_past_and_present_costs_are_shown_in_every_form(stack):
    write_march(stack.home)
    stack.start("--simulate-gpus", "1xL4")
    reader = {"STOKER_TOKEN": stack.client.create_token("screen", "read-only")}

    march = json.loads(stack.run("cost", "--period", "2020-03", "--json", env=reader))
    assert [march[part] for part in ("total", "busy", "idle", "starting", "unallocated")] == [124, 31, 62, 0, 31]
    assert [(each["name"], each["total"]) for each in march["workloads"]] == [("chat", 93)]
    assert "Would have cost 248.00. Stopping saved 50% of that." in stack.run("cost", "--until", "2020-03-31")
    days = csv.DictReader(stack.run("cost", "chat", "--period", "2020-03", "--by", "day", "--csv").splitlines())
    assert [float(day["total"]) for day in days] == [3] * 31
    cut = stack.client.cost(since="2020-03-02T12:00", until="2020-03-02T13:00", pool="burst")
    assert (cut.since[:13], cut.until[:13], cut.total, cut.is_widened) == ("2020-03-02T00", "2020-03-03T00", 4, True)

    assert "`pools: {local: {price: 0.40}}`" in stack.run("cost", "--period", "2d")
    assert stack.json("cost", "--period", "2d")["total"] is None
    stack.write("budget: 500\npools: {local: {price: 3600}}\njobs: {tune: {run: 'true', gpu: 1}}")
    stack.apply()
    stack.run("run", "tune")
    priced = stack.client.cost("2d", by="hour")
    assert priced.total > priced.workloads[0].total > 0
    assert priced.total == pytest.approx(sum(hour.total or 0 for hour in priced.groups))
    text = stack.run("cost", "--period", "2d")
    assert "that had no price at the time" in text
    assert "of 500.00 this month" in text

    assert "Did you mean `chat`?" in stack.run("cost", "chatt", code=1)
    assert "No pool is named 'nowhere'" in stack.run("cost", "--pool", "nowhere", code=1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--by days", "Did you mean `day`?"),
        ("--period soon", "is not a period"),
        ("--period week --since 2020", "either --period"),
        ("--csv --json", "either --csv"),
    ],
)
def test_bad_usage_needs_no_server(stack, arguments, words):
    assert words in stack.run("cost", *arguments.split(), code=2)


def test_it_works_under_serve(tmp_path):
    server = Server(tmp_path, write_model(tmp_path, "def predict(instances): return instances"))
    try:
        address = server.ready().api()
        client = Client(address["url"], address["token"])
        cost = client.cost(workload="m")
        assert not client.server().keeps_state
    finally:
        server.stop()

    assert (cost.total, cost.savings.always_on, cost.budgets) == (None, None, [])
