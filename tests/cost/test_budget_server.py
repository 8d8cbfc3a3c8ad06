"""Budgets on a real server, whose clock is set and whose ledger has a morning's spending in it."""

import json
from contextlib import closing
from datetime import datetime

import pytest

from stoker.core.cost.entries import Account, Entry, Use
from stoker.home import Home
from stoker.store import ledger, schema
from tests.harness import wait_for

MORNING = "2031-05-14T09:30:00Z"
# Its first attempt leaves a checkpoint when it is told to stop.
TRAIN = """
if [ -e "$STOKER_CHECKPOINT/step" ]; then echo resumed; exit; fi
trap 'touch "$STOKER_CHECKPOINT/step"; exit 0' TERM; touch ../train.reached; sleep 1000 & wait
"""


@pytest.fixture
def spent(stack):
    """90 so far today. The cards' own price is too low to add to that."""
    stack.home.mkdir(mode=0o700)
    hour = int(datetime.fromisoformat(MORNING).timestamp()) - 5400
    with closing(schema.connect(Home().database)) as database, database:
        ledger.add(database, [Entry(hour, Account("local", "local"), Use.UNALLOCATED, 3600, 90.0)])
    return stack.start_at(MORNING)


def events(stack, words):
    return [event for event in stack.client.events(limit=1000) if words in event.message]


@pytest.mark.slow
def test_it_warns_then_refuses_new_work_then_stops_work_and_all_resumes_with_the_next_day(spent):
    stack, share = spent, {"model": "model.py:Model", "gpu": "2GiB"}
    endpoints = {"kept": share | {"replicas": 1}}
    jobs = {"train": {"run": TRAIN, "gpu": 1}, "nightly": {"run": "true", "gpu": "1GiB", "cron": "0 10 * * * UTC"}}

    def apply(budget, code=0):
        pools = {"local": {"simulate_gpus": "2xL4", "price": 0.000001, "budget": budget}}
        notebooks = {"scratch": {"gpu": "1GiB"}}
        stack.write(json.dumps({"pools": pools, "endpoints": endpoints, "jobs": jobs, "notebooks": notebooks}))
        return stack.apply(code=code)

    def waits(run):
        return "the budget of pool local" in (stack.client.run(run).detail or "")

    stack.write_model(answer="os._exit(3) if instance == 'crash' else os.getpid()")
    assert "is at least 80% spent" in apply("100 a day")
    assert len(events(stack, "is 90% spent: 90 of 100 a day")) == 1
    pid = stack.predict("kept")
    stack.run("run", "train", "--detach")
    stack.reach("train")
    stack.run("run", "train", "--detach")
    assert events(stack, "train#2 has a note: The budget of pool local is 90% spent")

    endpoints["fresh"] = share
    assert "fresh: revision 1 is stored, but has not started: the budget of pool local" in apply("80 a day", code=1)
    assert (stack.predict("kept"), stack.client.run(1).state) == (pid, "running")
    refused = stack.post("fresh")
    assert (refused.status_code, refused.json()["code"]) == (503, "budget_spent")
    assert (refused.headers["retry-after"], refused.json()["opens_at"]) == ("3600", "2031-05-15T00:00:00+00:00")
    for command in ("run", "train"), ("start", "fresh"), ("notebook", "scratch"):
        assert "an admin can raise `pools.local.budget`" in stack.run(*command, code=1)
    assert "on the CPU" in stack.run("run", "--", "echo", "on the CPU")
    wait_for(lambda: waits(2))
    stack.set_clock("2031-05-14T10:00:01Z")
    wait_for(lambda: events(stack, "could not be submitted: nightly can't start, since the budget"))
    del jobs["nightly"]["cron"]

    assert stack.post("kept", "crash").status_code >= 500
    assert stack.predict("kept") != pid
    stack.write_model(answer="'mended'")
    apply("80 a day", code=1)
    assert stack.predict("kept") == "mended"

    apply({"limit": "80 a day", "stop_work": True}, code=1)
    wait_for(lambda: waits(1))
    assert stack.until_state("kept", "closed").gpus == []

    told = events(stack, "% spent: ") + events(stack, "is spent: ")
    stack.process.terminate()
    stack.process.wait()
    stack.start_at("2031-05-14T10:30:00Z")
    assert stack.post("kept").json()["code"] == "budget_spent"
    wait_for(lambda: waits(1) and waits(2))
    assert (stack.json("cost")["budgets"][0]["state"], stack.client.workload("kept").starts) == ("spent", 0)
    assert events(stack, "% spent: ") + events(stack, "is spent: ") == told

    stack.run("cancel", "train#2")
    stack.set_clock("2031-05-15T00:30:00Z")
    stack.json("cost")  # the meter's next tick would do too
    wait_for(lambda: stack.client.run(1).state == "succeeded")
    assert "resumed" in stack.run("logs", "train#1")
    assert stack.predict("kept") == stack.predict("fresh") == "mended"

    stack.set_clock("2031-05-14T23:30:00Z")
    stack.json("cost")
    stack.until_state("kept", "closed")


def test_only_an_admin_changes_a_budget_and_only_from_the_project_that_has_it(stack):
    stack.start()
    member = {"STOKER_URL": stack.address["url"], "STOKER_TOKEN": stack.client.create_token("m", "member")}

    def apply(project="a", pool=None, code=0, env=None, **keys):
        stack.write(json.dumps({"project": project, "pools": {"local": {"price": 0.000001, "budget": pool}}, **keys}))
        return stack.run("apply", code=code, env=env)

    def limits():
        return {each["pool"]: each["limit"] for each in stack.json("cost")["budgets"]}

    assert "+ create server budget\n      500 a month" in apply(pool=200, budget=500)
    assert "no changes" in apply(pool="200", budget={"limit": "$500"}, env=member)
    refusal = apply(pool=900, budget=900, env=member, code=1)
    assert "only an admin may set or change it" in refusal
    assert "Only an admin may add or change a pool" in refusal
    assert "The server keeps its `budget`" in apply(env=member)
    assert apply("b", pool=900, budget=900, code=1).count("Project a has set") == 2
    assert "no changes" in apply("b")
    one_notebook = {"file": {"project": "a"}, "is_excerpt": True}
    headers = {"Authorization": f"Bearer {stack.address['token']}"}
    assert stack.http.post(f"{stack.address['url']}/api/v1/apply", json=one_notebook, headers=headers).is_success
    assert limits() == {None: 500, "local": 200}

    plan = apply()
    assert "- remove server budget\n      was: 500 a month" in plan
    assert "~ update pool local\n      budget was: 200 a month" in plan
    assert limits() == {}
