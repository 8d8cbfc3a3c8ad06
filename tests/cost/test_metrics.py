"""What /metrics says, and the Grafana dashboard that reads it."""

import json
import re
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from stoker.control.cost import metrics as of_control
from stoker.core.cost.entries import Account, Entry, Payer, Use
from stoker.gateway.exposition import histograms, series
from stoker.gateway.histograms import STEP_SECONDS, STEPS, Latency
from stoker.gateway.metrics import LATENCY_BOUNDS
from tests.harness import wait_for

ROOT, GIB = Path(__file__).parents[2], 1 << 30
MODEL = """
class Model:
    batch = 8

    def predict(self, instances):
        return instances
"""
PROJECT = """
budget: 50000 a day
pools: {made-up: {kind: local, simulate_gpus: 1xL4, price: 3600}}
endpoints:
  batching: {model: "batching.py:Model", pool: made-up, gpu: {memory: 4GiB}}
  gated: {model: "model.py:Model", gpu: 0}
  napping: {model: "model.py:Model", pool: made-up, gpu: {memory: 1GiB}, sleep_after: 0.1s}
"""


class Scrape:
    def __init__(self, text):
        self.samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def __call__(self, name, **labels):
        """The sum of the series that match, or None if there are none."""
        found = [s.value for s in self.samples if s.name == f"stoker_{name}" and labels.items() <= s.labels.items()]
        return sum(found) if found else None


def test_recent_latency_has_quantiles_and_forgets_what_is_old():
    latency, start = Latency(), 100 * STEP_SECONDS
    for number in range(1, 1001):
        latency.add_span(start - number / 1000, start)
    latency.add_span(start + 2 * STEP_SECONDS - 5, start + 2 * STEP_SECONDS)
    recent = latency.recent(start + 3 * STEP_SECONDS)
    assert recent[:4] == pytest.approx((1001, 0.5, 0.95, 0.99), rel=0.02)
    assert [step.requests for step in recent.steps] == [0] * (STEPS - 4) + [1000, 0, 1, 0]
    assert latency.recent(start + STEPS * STEP_SECONDS)[:2] == (1, pytest.approx(5, rel=0.25))
    assert latency.recent(start + 2 * STEPS * STEP_SECONDS)[:4] == (0, None, None, None)


def test_the_text_is_what_prometheus_reads():
    latency, odd = Latency(), 'a"b\\c\nd%s'
    assert set(LATENCY_BOUNDS) <= set(latency.bounds)
    for seconds in (0.25, 0.26, 5000):
        latency.add_span(0, seconds)
    both = [((odd,), latency), (("unused",), Latency())]
    scrape = Scrape(
        histograms("stoker_h", "H.", ("of",), (0.1, 0.25, 300), both)
        + series("stoker_g", "gauge", "G.", ("of",), [((odd,), 1e-7)])
    )
    assert [scrape("h_bucket", of=odd, le=bound) for bound in ("0.1", "0.25", "300.0", "+Inf")] == [0, 1, 2, 3]
    assert (scrape("h_count"), scrape("h_sum"), scrape("g", of=odd)) == (3, 5000.51, 1e-7)
    assert scrape("h_count", of="unused") is None


def test_spending_has_no_made_up_zero_keeps_savings_apart_and_is_bounded(monkeypatch):
    def entry(pool, workload, use, cost):
        return Entry(0, Account(pool, "m", "c", Payer(workload, owner="ada")), use, 10, cost)

    monkeypatch.setattr(of_control, "MOST_WORKLOADS", 3)
    spending = of_control.Spending()
    spending.add([entry("vm", "a", Use.BUSY, 2), entry("vm", "gone", Use.BUSY, 9), entry("free", "b", Use.IDLE, None)])
    spending.add([entry("vm", "a", Use.BUSY, 1), entry("vm", "a", Use.FREED, None), entry("vm", "", Use.STOPPED, 5)])
    scrape = Scrape(text := "".join(spending.scrape()))
    assert (scrape("gpu_seconds_total"), scrape("cost_total"), scrape("cost_total", pool="free")) == (30, 3, None)
    assert (scrape("gpu_saved_seconds_total", use="freed"), scrape("cost_saved_total")) == (10, 5)
    assert "ada" not in text


def test_the_benchmark_can_still_cut_the_measuring_out():
    unmetered = runpy.run_path(ROOT / "bench/servers/unmetered.py")
    for module in unmetered["CUTS"]:
        assert compile(unmetered["cut_source"](module), module, "exec")


@pytest.mark.slow
def test_a_server_tells_all_that_the_dashboard_asks(stack, libraries, monkeypatch):
    def scrape(**headers):
        return Scrape(stack.http.get(f"{stack.gateway}/metrics", headers=headers).text)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    (stack.folder / "cards").write_text("0\nGPU-aaaaaaaa-0000 L4 24000 23000\n")
    stack.start(env={"LD_LIBRARY_PATH": str(libraries), "STANDIN_CARDS": str(stack.folder / "cards")})
    (stack.project / "batching.py").write_text(MODEL)
    stack.write(PROJECT)
    stack.apply()
    stack.http.post(f"{stack.gateway}/endpoints/batching/predict", json={"instances": [1]})
    stack.until_state("napping", "sleeping")
    stack.predict("napping")
    stack.until_state("napping", "sleeping")
    with ThreadPoolExecutor() as threads:
        threads.submit(stack.predict, "gated", gate="g")
        stack.reach("g")
        threads.submit(stack.predict, "gated")
        wait_for(lambda: scrape()("held_requests", endpoint="gated") == 1)
        assert scrape()("open_requests") == 2
        stack.open("g")
    wait_for(lambda: stack.json("cost")["idle"] and scrape()("gpu_saved_seconds_total"))

    now = scrape()
    assert now("requests_total", status="200") == now("request_duration_seconds_count") == 4
    assert (now("held_requests"), now("hold_duration_seconds_count")) == (0, 2)
    assert (now("batch_size_count"), now("batch_size_bucket", endpoint="batching", le="1.0")) == (1, 1)
    assert now("wake_duration_seconds_count", endpoint="napping") == now("starts_total", endpoint="napping") == 2
    assert (now("gpu_memory_bytes", simulated="false"), now("gpu_memory_used_bytes")) == (24_000 << 20, 1000 << 20)
    assert now("gpu_memory_reserved_bytes") == 4 * GIB
    assert now("gpu_memory_reserved_bytes", workload="batching", simulated="true") == 4 * GIB
    assert now("cost_total", workload="batching") == pytest.approx(now("gpu_seconds_total", workload="batching"))
    assert now("gpu_seconds_total", pool="local") > 0
    assert now("cost_total", pool="local") is now("cost_hourly_rate", pool="local") is None
    assert (now("cost_hourly_rate"), now("budget_limit", pool="", period="day"), now("runs")) == (3600, 50_000, 0)

    for_a_page = scrape(**{"Sec-Fetch-Site": "same-origin"})
    assert (for_a_page("requests_total"), for_a_page("cost_total"), for_a_page("budget_limit")) == (4, None, None)

    labels_of = {sample.name: {*sample.labels, "instance"} for sample in now.samples}
    dashboard = json.loads((ROOT / "deploy/grafana/stoker.json").read_text())
    targets = [target for panel in dashboard["panels"] for target in panel.get("targets", ())]
    assert len(targets) > 20
    for target in targets:
        query = target["expr"]
        known = set.intersection(*(labels_of[name] for name in re.findall(r"stoker_\w+", query)))
        grouped = re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query)))
        assert {*re.findall(r'(\w+)[=!]~?=?"', query), *grouped} <= known, query
        assert {*re.findall(r"{{(\w+)}}", target["legendFormat"])} <= {*(grouped or known)}, query
