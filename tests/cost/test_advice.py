import asyncio
import time
from contextlib import closing
from types import SimpleNamespace as Just

import pytest

from stoker.control.cost.advising import advise
from stoker.core.cost.entries import DAY, HOUR, Account, Entry, Payer, Use
from stoker.core.cost.periods import Period
from stoker.home import Home
from stoker.store import ledger, schema, traffic
from stoker.store.store import Store
from tests.cost.applied import MONDAY, file_with, stored


def ask(stack, path, status=200):
    headers = {"Authorization": f"Bearer {stack.address['token']}"}
    answer = stack.http.get(f"{stack.address['url']}/api/v1/{path}", headers=headers)
    assert answer.status_code == status, answer.text
    return answer.json()


@pytest.mark.parametrize(
    ("pool", "workload", "expected"),
    [
        (None, None, [("cpu", 30), ("web", 20), (None, 10)]),
        ("local", None, [("web", 20), (None, 10)]),
        (None, "web", [("web", 20)]),
        (None, "cpu", [("cpu", 30)]),  # for time that is the pool's, and not its own
        ("local", "cpu", []),
        ("removed", None, []),
    ],
)
def test_advice_for_one_pool_or_workload_is_its_part_of_the_whole(pool, workload, expected):
    versions, _, layout = stored(file_with(endpoints={"web": {}, "cpu": {"pool": "vm", "gpu": 0, "replicas": 1}}))
    endpoints = {each.record.workload: Just(rollout=Just(newest=Just(version=each))) for each in versions}
    entries = [
        Entry(int(MONDAY), Account("vm", "vm"), Use.UNALLOCATED, HOUR, 30),
        Entry(int(MONDAY), Account("local", "local", "card", Payer("web")), Use.IDLE, HOUR, 20),
        Entry(int(MONDAY), Account("local", "local"), Use.UNALLOCATED, HOUR, 10),
    ]

    async def advice(store):
        registry, period = Just(endpoints=endpoints, definitions={}), Period(MONDAY, MONDAY + DAY)
        control = Just(registry=registry, room=Just(layout=layout), meter=Just(bills={}), store=store)
        await store.run(ledger.add, entries)
        totals = await store.run(ledger.totals, *period, pool=pool, workload=workload)
        return await advise(control, period, totals, pool, workload)

    with closing(Store(None)) as store:
        waste, _ = asyncio.run(advice(store))
    assert [(each.workload, each.cost) for each in waste] == expected


@pytest.mark.slow
def test_from_an_estimate_through_traffic_to_advice_that_is_followed(stack):
    def write(**keys):
        web = f"{{model: model.py:Model, gpu: 1, replicas: 1, {', '.join(f'{k}: {v!r}' for k, v in keys.items())}}}"
        stack.write(f"pools: {{local: {{price: 0.5}}}}\nendpoints:\n  web: {web}")

    stack.start("--simulate-gpus", "2xL4", env={"TZ": "Asia/Tokyo"})
    stack.write("jobs: {lint: {run: 'true', cron: 0 3 * * *}}")
    assert stack.json("apply", "--dry-run")["estimates"] == []
    write()
    assert "A month, estimated: 365 (730 GPU-hours). Before: nothing." in stack.apply()
    assert stack.apply() == "Project shop: no changes.\n"

    stack.predict("web")
    stack.run("stop", "web")
    assert stack.post("web").status_code == 503
    stack.http.get(f"{stack.gateway}/endpoints/web/health")
    ask(stack, "workloads/nobody/traffic", 404)
    stack.process.terminate()
    stack.process.wait()

    today = int(time.time() // DAY) * DAY
    with closing(schema.connect(Home().database)) as database, database:
        assert traffic.history(database, "web", time.time()).requests == 2
        for at in range(today - 15 * DAY, today - DAY, HOUR // 4):
            traffic.add(database, at, {"web": int(at % DAY < 8 * HOUR)})
        account = Account("local", "machine", "card", Payer("web", "endpoint"))
        ledger.add(database, [Entry(today - 2 * DAY, account, Use.IDLE, 100 * HOUR, 50)])
    stack.start("--simulate-gpus", "2xL4", env={"TZ": "Asia/Tokyo"})
    seen, cost = ask(stack, "workloads/web/traffic"), ask(stack, "cost?period=7d")
    assert seen["requests"] == sum(map(sum, seen["week"])) == 2 + 14 * 32
    assert cost["proposals"] == [seen["proposal"]]
    assert seen["proposal"]["schedule"] == "daily 09:00-17:00 Asia/Tokyo"
    assert cost["waste"][0]["line"].startswith("replicas: {min: 0, max: 1}")

    write(**dict(line.split(": ") for line in seen["proposal"]["lines"]))
    (estimate,) = stack.json("apply")["estimates"]
    assert (estimate["before"]["least"], estimate["after"]["most"]) == (365, 365)
    assert 240 <= estimate["after"]["least_gpu_hours"] <= 248
    assert ask(stack, "cost?period=7d")["proposals"] == []
