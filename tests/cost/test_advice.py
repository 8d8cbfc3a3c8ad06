import time
from contextlib import closing

import pytest

from stoker.core.cost.entries import DAY, HOUR, Account, Entry, Payer, Use
from stoker.home import Home
from stoker.store import ledger, schema, traffic


def ask(stack, path, status=200):
    headers = {"Authorization": f"Bearer {stack.address['token']}"}
    answer = stack.http.get(f"{stack.address['url']}/api/v1/{path}", headers=headers)
    assert answer.status_code == status, answer.text
    return answer.json()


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
