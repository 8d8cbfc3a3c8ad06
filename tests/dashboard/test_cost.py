"""The cost page, over a ledger that was written beforehand."""

import re
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from stoker.core.cost.entries import DAY, HOUR, Account, Entry, Payer, Use
from stoker.store import ledger, runs, schema
from stoker.store.runs import RunRecord
from tests.dashboard.browser import MARKUP, link_of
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


@pytest.fixture(scope="module")
def spender(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cost")
    (folder / "home").mkdir()
    with closing(schema.connect(folder / "home" / "stoker.db")) as database, database:
        ledger.add(database, entries())
        runs.put(database, [*pipeline_run(1, 0, 3.5), *pipeline_run(3, 3.5, 4 - 1 / HOUR)])
    with shared_stack(folder, "--simulate-gpus", "1xL4") as stack:
        stack.write(PROJECT)
        stack.run("apply")
        yield stack


@pytest.fixture
def viewer(spender, new_tab):
    options = {"permissions": ["clipboard-read", "clipboard-write"], "timezone_id": "America/Los_Angeles"}
    return new_tab(spender.address["url"], **options).sign_in(link_of(spender, "--read-only"))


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
    page = viewer.go("jobs/3")
    expect(page.get_by_label(re.compile(r"^train: succeeded; .*cost 2.00$"))).to_be_visible()
    expect(viewer.region("Details")).to_contain_text("Split by time with its other runs")
