"""The ledger of a real server, on simulated cards. A card costs 1 a second, so money and time can be compared."""

import asyncio
import math
import subprocess
import time
from types import SimpleNamespace

import pytest

from stoker.control.cost import clock
from stoker.control.cost.meter import Meter
from stoker.control.cost.tab import Tabs
from stoker.control.runs.attempt import Attempt
from stoker.core.cost.bills import Bill, BilledCards, PoolBills
from stoker.core.cost.entries import HOUR, Use
from stoker.core.gpus.layout import Layout
from stoker.store import ledger
from stoker.store.schema import StoreError
from stoker.store.store import Store
from tests.harness import wait_for
from tests.jobs.conftest import Gate

FILE = """
pools:
  local: {price: 3600, simulate_gpus: 3x24GiB}
endpoints:
  half: {model: model.py:Model, gpu: 12GiB, replicas: {min: 1}}
pipelines:
  release:
    steps:
      lint: {run: "true"}
      train: {run: "true", gpu: 1, after: [lint]}
"""


def all_time(stack, **options):
    return stack.client.cost(since="2020-01-01", until="2090-01-01", advice=False, **options)


class Stopwatch:
    """Brackets a moment inside the server."""

    def __init__(self, action):
        self.before, self.result, self.after = time.monotonic(), action(), time.monotonic()


def assert_three_cards_were_billed(first, second):
    spent = second.result.total - first.result.total
    assert 3 * (second.before - first.after) <= spent <= 3 * (second.after - first.before)
    assert second.result.total == pytest.approx(sum(getattr(second.result, use) for use in list(Use)[:4]))


@pytest.mark.slow
def test_the_parts_add_up_through_work_a_kill_and_changes_of_the_clock(stack):

    stack.write(FILE)
    stack.start_at("2031-03-10T12:00:00+00:00").apply()
    first = Stopwatch(lambda: all_time(stack))
    stack.predict("half")
    stack.client.wait_for_run(stack.client.submit("release").id)
    (half,) = (line for line in all_time(stack).workloads if line.name == "half")
    assert min(half.starting, half.busy, half.idle) > 0
    assert [line.name for line in all_time(stack, workload="release", by="step").groups] == ["release.train"]

    later = Stopwatch(lambda: all_time(stack, workload="half").total)
    stack.set_clock("2031-03-09T03:00:00+00:00")
    assert_three_cards_were_billed(first, Stopwatch(lambda: all_time(stack)))
    stack.set_clock("2031-03-12T03:00:00+00:00")
    assert_three_cards_were_billed(first, Stopwatch(lambda: all_time(stack)))
    last = Stopwatch(lambda: all_time(stack, workload="half").total)
    assert (last.before - later.after) / 2 <= last.result - later.result <= (last.after - later.before) / 2
    assert len([day for day in stack.client.cost("2031-03", by="day").groups if day.total]) == 3

    stack.kill()
    stack.start_at("2031-03-20T03:00:00+00:00")
    assert_three_cards_were_billed(first, Stopwatch(lambda: all_time(stack)))


@pytest.mark.slow
def test_jobs_pay_for_the_time_that_they_ran_while_no_server_did(stack):
    stack.write("pools: {local: {price: 3600, simulate_gpus: 3x24GiB}}")
    stack.start().apply()
    lasting, brief = Gate(stack), Gate(stack)
    stack.client.submit([lasting.line], gpu=1, name="lasting")
    began = Stopwatch(lambda: stack.client.submit([brief.line], gpu=1, name="brief"))
    lasting.reach()
    brief.reach()
    first = Stopwatch(lambda: all_time(stack))
    stack.kill()
    brief.open()
    search = ["pgrep", "-f", f"{stack.home}/tasks/run-{began.result.id}-"]
    gone = Stopwatch(lambda: wait_for(lambda: not subprocess.run(search, capture_output=True).stdout))
    stack.start().client.wait_for_run(began.result.id)

    second = Stopwatch(lambda: all_time(stack))
    assert_three_cards_were_billed(first, second)
    spent = {line.name: line for line in second.result.workloads}
    assert 0 < spent["brief"].total <= gone.after - began.before
    assert spent["lasting"].busy >= second.before - first.after


@pytest.mark.parametrize("is_gone", [False, True])
def test_the_ledger_waits_for_the_end_of_a_task_that_a_new_server_finds_gone(is_gone):
    tabs, attempt = Tabs(), Attempt([SimpleNamespace(spec=SimpleNamespace(pool="local"))], ticket=None)
    attempt.open_tab(tabs, payer=None)
    attempt.backdate(time.time() - HOUR, Use.BUSY, is_elsewhere=False)
    adopted = tabs.all[0].doubted_until

    attempt.add(0, SimpleNamespace(pid=None, is_gone=is_gone))

    assert (tabs.all[0].doubted_until > adopted + 10) == is_gone


class Yard:
    """A meter on a clock that the test moves, with one rented machine."""

    def __init__(self, monkeypatch):
        self.now, self.bills = 0.0, {}
        monkeypatch.setattr(clock, "steady", lambda: self.now)
        monkeypatch.setattr(clock, "to_wall", lambda: 0)
        self.store, self.tabs = Store(None), Tabs()
        self.room = SimpleNamespace(layout=Layout(), read_cards=lambda: asyncio.sleep(0))
        control = SimpleNamespace(
            store=self.store,
            room=self.room,
            pool=SimpleNamespace(bills=lambda: self.bills),
            registry=SimpleNamespace(endpoints={}),
            notebooks=SimpleNamespace(by_name={}),
        )
        self.meter = Meter(control, self.tabs)

    def report(self, power, until=math.inf):
        self.bills = {"burst": PoolBills((Bill("vm", (BilledCards(),), HOUR, power, ran=((0, until),)),))}

    async def spent_by(self, now):
        self.now = now
        await self.meter.catch_up()
        entries = await self.store.run(ledger.totals, 0, 1e10)
        return sum(entry.cost for entry in entries if entry.use is Use.UNALLOCATED)


def test_a_laptops_sleep_and_a_full_disk_add_and_lose_nothing(monkeypatch):
    async def story(yard):
        yard.report("running")
        running = asyncio.create_task(yard.meter.run())
        await asyncio.sleep(0.01)
        assert await yard.spent_by(10) == pytest.approx(10)
        yard.bills = {}  # it has slept, and its provider has not answered since
        assert await yard.spent_by(8 * HOUR) == pytest.approx(10)
        yard.report("off", until=900)
        await yard.store.run(lambda database: database.execute("PRAGMA query_only=ON"))
        with pytest.raises(StoreError):
            await yard.spent_by(8 * HOUR + 5)
        await yard.store.run(lambda database: database.execute("PRAGMA query_only=OFF"))
        assert await yard.spent_by(8 * HOUR + 10) == pytest.approx(900)
        running.cancel()
        yard.store.close()

    asyncio.run(story(Yard(monkeypatch)))


def test_a_report_waits_for_a_meter_that_is_still_reading_the_cards(monkeypatch):
    async def story(yard):
        has_cards = asyncio.Event()
        yard.room.read_cards = has_cards.wait
        yard.report("running")
        running, report = asyncio.create_task(yard.meter.run()), asyncio.create_task(yard.meter.catch_up())
        await asyncio.sleep(0)
        assert not report.done()
        has_cards.set()
        await report
        running.cancel()
        yard.store.close()

    asyncio.run(story(Yard(monkeypatch)))


def test_a_report_outwaits_a_doubt_though_the_timer_fires_early(monkeypatch):
    async def story(yard):
        async def a_little_early(seconds):  # as uvloop's, which counts whole milliseconds
            yard.now += max(seconds - 0.001, 0.0004)

        yard.report("running")
        running = asyncio.create_task(yard.meter.run())
        await asyncio.sleep(0.01)
        yard.tabs.open(None, "other", list).doubted_until = 10.5
        with monkeypatch.context() as patch:
            patch.setattr(asyncio, "sleep", a_little_early)
            assert await yard.spent_by(10) >= 10.5
        running.cancel()
        yard.store.close()

    asyncio.run(story(Yard(monkeypatch)))
