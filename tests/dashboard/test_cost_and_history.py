"""Cost and a long history of runs, from a store that was written beforehand. One tab serves all, to save time."""

import re
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from stoker.core.cost.entries import DAY, HOUR, Account, Entry, Payer, Use
from stoker.store import ledger, runs, schema
from stoker.store.runs import RunRecord
from tests.dashboard.browser import MARKUP, Tab, link_of
from tests.server.stack import shared_stack

pytestmark = [pytest.mark.browser, pytest.mark.slow]

MONTH = (datetime.now(UTC) - timedelta(days=70)).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
PERIOD, START = f"{MONTH:%Y-%m}", int(MONTH.timestamp())
PROJECT = """
    budget: 100000 GPU-hours a month
    notebooks: {scratch: {gpu: 1, sleep_after: 8h}}
"""


def entries():
    def hours(day, account, use, count, price):
        return [Entry(START + day * DAY + n * HOUR, account, use, HOUR, price) for n in range(count)]

    scratch = Account("local", "local", "0", Payer("scratch", "notebook", "shop", "ana"), is_simulated=True)
    train = Account("burst", "burst", "0", Payer("release", "pipeline", "shop", MARKUP, "train"))
    return [
        *hours(0, scratch, Use.IDLE, 20, 1.0),
        *hours(0, scratch, Use.FREED, 4, None),
        *hours(0, Account("burst", "burst"), Use.STOPPED, 10, 4.0),
        *hours(1, train, Use.BUSY, 4, 4.0),
        *hours(1, train._replace(card="1"), Use.STARTING, 1, 4.0),
        *hours(1, Account("local", "local", "0"), Use.UNALLOCATED, 10, 1.0),
        *hours(2, Account("lab", "node", "0", Payer("ocr", "endpoint", "shop", "ana")), Use.BUSY, 6, None),
    ]


def pipeline_run(number, first_hour, last_hour):
    since, until = (START + DAY + hour * HOUR for hour in (first_hour, last_hour))
    ended = {"state": "succeeded", "started_at": since, "ended_at": until}
    step = {"run": "true", "gpu": 1}
    return [
        RunRecord(number, "release", "pipeline", "shop", "ana", {"steps": {"train": step}}, since, **ended),
        RunRecord(
            number + 1, "release", "job", "shop", "ana", step, since, parent=number, part="train", cards=("0",), **ended
        ),
    ]


def job_run(number):
    at, state = START + number, "failed" if number % 100 == 0 else "succeeded"
    made = (number, f"job-{number % 7}", "job", "shop", "ana" if number > 1 else "bo", {"run": "true"}, at)
    return RunRecord(*made, state=state, started_at=at, ended_at=at + 1)


@pytest.fixture(scope="module")
def spender(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cost")
    (folder / "home").mkdir()
    with closing(schema.connect(folder / "home" / "stoker.db")) as database, database:
        ledger.add(database, entries())
        runs.put(
            database,
            [*map(job_run, range(1, 1011)), *pipeline_run(2001, 0, 3.5), *pipeline_run(2003, 3.5, 4 - 1 / HOUR)],
        )
    with shared_stack(folder, "--simulate-gpus", "1xL4") as stack:
        stack.write(PROJECT)
        stack.run("apply")
        yield stack


@pytest.fixture(scope="module")
def _shared_tab(spender, browser):
    options = {"permissions": ["clipboard-read", "clipboard-write"], "timezone_id": "America/Los_Angeles"}
    tab = Tab(browser, spender.address["url"], **options)
    with closing(tab.context):
        yield tab.sign_in(link_of(spender, "--read-only"))


@pytest.fixture
def viewer(_shared_tab):
    _shared_tab.page.set_viewport_size({"width": 1280, "height": 800})
    yield _shared_tab
    assert _shared_tab.faults() == []


def test_a_month_is_totalled_charted_and_broken_down(spender, viewer):
    page = viewer.go(f"cost?period={PERIOD}")
    totals = page.locator(".stat .value")
    expect(totals).to_have_text(["50.00", "16.00", "20.00", "4.00", "10.00"])
    expect(page.locator(".heading .tag")).to_have_text(["list-price estimate", "simulated cards"])
    expect(page.get_by_text("leaves out 6 GPU-hours that had no price")).to_be_visible()
    expect(viewer.region("Savings").locator(".amount")).to_have_text(["4 GPU-h", "40.00", "90.00"])
    expect(page.get_by_role("meter", name="Whole server")).to_have_attribute("aria-valuemax", "100000")
    page.get_by_role("button", name="Copy the line for scratch").click()
    expect(page.get_by_text("Copied.")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == spender.client.cost(PERIOD).waste[0].line

    chart = viewer.region("Over time")
    idle, unallocated = (chart.locator(f"rect.use-{use}").bounding_box()["height"] for use in ("idle", "unallocated"))
    assert idle == pytest.approx(2 * unallocated, abs=0.1)
    chart.get_by_role("application").focus()
    page.keyboard.press("Home")
    page.keyboard.press("ArrowRight")
    day = r" 2 \w+Busy 16.00Idle 0.00Starting 4.00Unallocated 10.00Total 30.00$"
    expect(chart.get_by_role("status")).to_have_text(re.compile(day))
    chart.get_by_role("button", name="Table").click()
    expect(chart.get_by_role("row").last.get_by_role("cell").last).to_have_text("20.00")

    breakdown = viewer.region("Breakdown")
    expect(breakdown.get_by_role("row", name="ocr").get_by_role("cell").last).to_have_text("6 GPU-h")
    breakdown.get_by_role("button", name="Owner").click()
    page.get_by_role("button", name="GPU-hours").click()
    page.set_viewport_size({"width": 360, "height": 740})
    page.reload()
    expect(totals.first).to_have_text("41 GPU-h")
    expect(breakdown.locator("td:first-child")).to_contain_text(["ana", "No workload", MARKUP])
    assert (page.locator("main img, main b").count(), viewer.is_wider_than_its_window()) == (0, False)


def test_no_price_no_spending_and_no_such_period(viewer):
    page = viewer.go(f"cost?period={PERIOD}&workload=ocr")
    expect(page.locator(".stat .value").first).to_have_text("6 GPU-h")
    assert "0.00" not in page.locator("main").inner_text()
    page.get_by_role("button", name="Remove the filter").click()
    expect(page.locator(".stat .value").first).to_have_text("50.00")

    expect(viewer.go("cost?period=2019").get_by_text("Nothing was spent in this period")).to_be_visible()
    viewer.allow("status of 4")
    expect(viewer.go("cost?period=fortnight").get_by_role("alert")).to_contain_text("'fortnight' is not a period")
    page.get_by_role("button", name="Last month").click()
    expect(viewer.region("Budgets")).to_be_visible()
    assert page.url.endswith("#/cost?period=last-month")


def test_runs_that_share_an_hour_share_its_cost(viewer):
    page = viewer.go("jobs/2003")
    expect(page.get_by_label(re.compile(r"^train: succeeded; .*cost 2.00$"))).to_be_visible()
    expect(viewer.region("Details")).to_contain_text("Split by time with its other runs")


def test_a_long_history_is_filtered_and_not_asked_for_again(viewer):
    page, listed = viewer.go("jobs"), viewer.region("Runs")
    expect(viewer.region("Jobs and pipelines")).to_contain_text("No jobs or pipelines")
    expect(listed).to_contain_text("50 of 1,000")
    expect(listed.locator("td a").nth(2)).to_have_text("job-2#1010")
    listed.locator("button", has_text="Failed 10").click()
    expect(listed.locator("td a")).to_have_count(10)
    listed.locator("button", has_text="All 1,000").click()
    page.get_by_role("searchbox").fill("bo")
    expect(listed).to_contain_text("No run matches")
    listed.locator("button", has_text="Look further back").click()
    expect(listed.locator("td a")).to_have_text(["job-1#1"])

    asked = []
    page.on("request", lambda request: "limit=7" in request.url and asked.append(request.url))
    script = """async () => {
        const { loadHistory } = await import("./web/pages/runs-history.js");
        const before = { ...(await loadHistory(null, 700)), readAt: Infinity };
        const same = await loadHistory(null, 700, before);
        before.runs.at(-1).state = "running";
        return [same.runs.length, (await loadHistory(null, 700, before)).runs.at(-1).state];
    }"""
    assert page.evaluate(script) == [700, "succeeded"]
    assert len(asked) == 2  # at first, and when an old run had ended


def test_a_graphs_layout_untangles_and_never_overlaps(viewer):
    def laid_out(graph):
        script = """async (steps) => {
            const { arrange, crossings, spread } = await import("./web/pages/pipeline-layout.js");
            const { layers, edges } = arrange(steps);
            const { places } = spread(layers, 30, 8);
            const placed = (layer) => layer.filter(({ name }) => name).map((point) => [point.name, places.get(point)]);
            return [layers.map(placed), edges.map(({ from, to }) => [from, to]), crossings(layers)];
        }"""
        return viewer.page.evaluate(script, [{"name": name, "after": after} for name, after in graph.items()])

    assert laid_out({"only": []}) == [[[["only", 15]]], [], 0]
    assert laid_out({"a": [], "b": ["a"], "c": ["a", "b"]})[1] == [["a", "b"], ["b", "c"]]
    assert laid_out({"a": [], "b": [], "c": ["a", "b"], "d": ["a", "b"]})[2] == 1

    # Ten chains of ten steps, and each layer is written in another order.
    chains = {
        f"s{d}-{n}": [f"s{d - 1}-{n}"] * (d > 0) for d in range(10) for n in ((i * 3 + d * 7) % 10 for i in range(10))
    }
    layers, edges, crossings = laid_out(chains | {"end": ["s9-0", "s2-5"]})
    depths = {name: depth for depth, layer in enumerate(layers) for name, _ in layer}
    assert (len(depths), len(edges), crossings) == (101, 92, 0)
    assert all(depths[earlier] < depths[later] for earlier, later in edges)
    assert all(b[1] - a[1] > 37.9 for layer in layers for a, b in pairwise(layer))
