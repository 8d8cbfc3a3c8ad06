import csv
import io
import itertools
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from stoker.cli import cost_csv
from stoker.cli.cost_table import amount
from stoker.cli.cost_text import describe
from stoker.core.cost.entries import HOUR, Account, Entry, Payer, Use
from stoker.core.cost.periods import Grain, Period, Span, parse_period
from stoker.core.cost.report import Reading, _line, report, widened
from stoker.spec.errors import SpecError
from stoker.views.cost import Budget, Proposal, Savings, Waste


def at(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp())


NOW = at("2026-01-15T14:20")  # a Thursday
JANUARY = Period(at("2026-01-01"), at("2026-02-01"))
VM = Account("burst", "burst", "burst/0")
CHAT = VM._replace(payer=Payer("chat", "endpoint", "shop", "ops"))
TRAIN = Account("local", "local", "SIM-0", Payer("release", "pipeline", "shop", "ci", "train"), is_simulated=True)


def entry(account, use, hours, cost, when="1970-01-01"):
    return Entry(at(when), account, use, hours * HOUR, cost)


PRICED = [
    entry(CHAT, Use.BUSY, 10, 8),
    entry(CHAT, Use.IDLE, 30, 24),
    entry(VM, Use.STARTING, 0.001, 0.0008),
    entry(VM, Use.UNALLOCATED, 10, 8),
    entry(CHAT, Use.FREED, 300, None),
    entry(VM, Use.STOPPED, 150, 120),
]
UNPRICED = [entry(TRAIN, Use.BUSY, 12, None)]


def cost_of(entries, by="workload", period=JANUARY, rolled_up=(), **options):
    return report(Reading(period, False, entries, entries, rolled_up), by, NOW, **options)


@pytest.mark.parametrize(
    ("period", "since", "until", "start", "end"),
    [
        (None, None, None, "2026-01-01", "2026-02-01"),
        ("today", None, None, "2026-01-15", "2026-01-16"),
        ("yesterday", None, None, "2026-01-14", "2026-01-15"),
        ("week", None, None, "2026-01-12", "2026-01-19"),
        ("last-month", None, None, "2025-12-01", "2026-01-01"),
        ("year", None, None, "2026-01-01", "2027-01-01"),
        ("7d", None, None, "2026-01-09", "2026-01-16"),
        ("24h", None, None, "2026-01-14T15:00", "2026-01-15T15:00"),
        ("2024-02", None, None, "2024-02-01", "2024-03-01"),
        (None, "2025-11-03", "2025-11-30", "2025-11-03", "2025-12-01"),
        (None, "2025-11", None, "2025-11-01", "2026-01-15T15:00"),
        (None, None, "2025", "1970-01-01", "2026-01-01"),
        (None, "2026-01-02T09:40+05:30", "2026-01-02T12:00Z", "2026-01-02T04:00", "2026-01-02T12:00"),
        (None, "2026-01-02 09:00", "2026-01-02T09:01", "2026-01-02T09:00", "2026-01-02T10:00"),
    ],
)
def test_periods(period, since, until, start, end):
    assert parse_period(period, since, until, NOW) == (at(start), at(end))


@pytest.mark.parametrize(
    ("period", "since", "until", "words"),
    [
        ("mnth", None, None, "Did you mean `month`"),
        ("2026-13", None, None, "not a period"),
        ("0d", None, None, "not a period"),
        ("week", "2026-01-01", None, "either"),
        (None, "2026-02-30", None, "not a date"),
        (None, None, "9999-12-31T23:00-12:00", "not a date"),
        (None, "2026-03", None, "in the future"),
        (None, "2026-01-05", "2026-01-04", "not before"),
    ],
)
def test_bad_periods(period, since, until, words):
    with pytest.raises(SpecError, match=words):
        parse_period(period, since, until, NOW)


def test_a_period_is_widened_only_where_it_cuts_what_was_rolled_up():
    rolled_up = [Span(Grain.MONTH, at("2024-03-01")), Span(Grain.DAY, at("2025-12-20"))]

    assert widened(Period(at("2024-03-10"), at("2025-12-20T01:00")), rolled_up) == (at("2024-03-01"), at("2025-12-21"))
    assert widened(whole := Period(at("2024-04-01"), at("2025-12-20")), rolled_up) == whole


def test_time_with_no_price_is_never_a_zero():
    mixed, bare = cost_of(PRICED + UNPRICED), cost_of(UNPRICED)

    assert (mixed.total, mixed.gpu_hours.unpriced, mixed.unpriced_pools) == (pytest.approx(40.0008), 12, ["local"])
    assert [(line.name, line.total, line.starting) for line in mixed.workloads] == [
        ("chat", 32, 0),
        ("release", None, None),
    ]
    assert (bare.total, bare.busy, bare.idle, bare.gpu_hours.busy) == (None, None, None, 12)
    assert bare.savings == Savings(0, 0, None, None)
    assert cost_of([entry(CHAT, Use.BUSY, 1, 0)]).total == 0
    assert cost_of([]).total is None


def test_freed_and_stopped_are_kept_apart_and_out_of_the_total():
    assert cost_of(PRICED).savings == Savings(300, 150, 120, pytest.approx(160.0008))
    assert cost_of(PRICED[:2] + PRICED[4:5], is_of_a_workload=True).savings == Savings(300, 0, None, None)
    assert cost_of(PRICED[5:]).total == 0


@pytest.mark.parametrize(
    ("by", "names"),
    [
        ("workload", ["chat", "release", ""]),
        ("step", ["chat", "release.train", ""]),
        ("owner", ["ops", "ci", ""]),
        ("project", ["shop", ""]),
        ("pool", ["burst", "local"]),
        ("machine", ["burst", "local"]),
        ("card", ["burst/0", "local/SIM-0"]),
    ],
)
def test_each_grouping_adds_up_to_the_total(by, names):
    cost = cost_of(PRICED + UNPRICED, by)

    assert [line.name for line in cost.groups] == names
    assert sum(line.total or 0 for line in cost.groups) == pytest.approx(cost.total)
    assert sum(line.gpu_hours.total for line in cost.groups) == pytest.approx(62.001)


def test_times_have_no_gaps_up_to_now_and_are_coarser_where_rolled_up():
    times = ["2025-12-01", "2026-01-02", "2026-01-02T07:00", "2026-01-04"]
    entries = [entry(CHAT, Use.BUSY, 1, 1, when) for when in times]
    cost = cost_of(entries, "day", Period(at("2025-11-30"), JANUARY.until), [Span(Grain.MONTH, at("2025-12-01"))])

    assert [line.name for line in cost.groups] == ["2025-11-30", "2025-12", *(f"2026-01-{n:02}" for n in range(1, 16))]
    assert [line.total for line in cost.groups[:7]] == [0, 1, 0, 2, 0, 1, 0]
    assert "Older time is no longer kept by the day" in describe(cost, NOW)
    with pytest.raises(SpecError, match="over 10,000 hours"):
        cost_of([], "hour", Period(at("2020-01-01"), NOW))


def test_the_whole_report():
    cost = replace(
        cost_of(PRICED + UNPRICED),
        waste=[
            Waste("chat was idle.", 24, 30, "chat", "burst", "Set this under endpoints.chat.", "sleep_after: 5m", True)
        ],
        proposals=[
            Proposal("chat", "", 0.98, 28, 500, "burst", ["schedule: Mon-Fri 08:00-18:00 UTC"], "From 28 days.")
        ],
        budgets=[
            Budget(None, 500, "money", "month", 40, "ok", False, "2026-02-01T00:00:00+00:00"),
            Budget("local", 10, "gpu_hours", "day", 12, "spent", False, "2026-01-16T00:00:00+00:00"),
        ],
    )

    assert describe(cost, NOW) == WHOLE_REPORT.strip()


def test_the_largest_waste_that_a_line_would_end_is_always_shown():
    lines = [None, None, None, None, "sleep_after: 5m", "gpu: 0"]
    waste = [Waste(f"Waste {at}.", 9 - at, 1, None, "burst", "Fix.", line, False) for at, line in enumerate(lines)]
    text = describe(replace(cost_of(PRICED), waste=waste), NOW)

    assert [at for at in range(6) if f"Waste {at}." in text] == [0, 1, 4]
    assert "--json lists 3 more." in text


def test_with_no_price_the_table_is_in_hours():
    text = describe(cost_of(UNPRICED), NOW)

    assert "In GPU-hours, as there is no price. It includes simulated cards." in text
    assert "release   12.00  12.00" in text
    assert "`pools: {local: {price: 0.40}}`" in text
    assert "Always on" not in text


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("sleep_after: 2m", "Pass this to `stoker serve`. It helps. --sleep-after 2m"),
        ("gpu: {memory: 2GiB}", "Pass this to `stoker serve`. It helps. --gpu 2GiB"),
        (
            "replicas: 0",
            "endpoints.m in a stoker.yaml, and apply that in place of `stoker serve`. It helps. replicas: 0",
        ),
    ],
)
def test_under_serve_advice_names_its_options(line, said):
    waste = Waste("m was idle.", None, 1, "m", "local", "Set this under endpoints.m. It helps.", line, False)

    text = " ".join(describe(replace(cost_of(UNPRICED), waste=[waste]), NOW, is_under_serve=True).split())

    assert said in text
    assert "For money, use `stoker server`" in text
    assert "give a card-hour's price" not in text


def test_long_names_fit_and_stay_text():
    names = [f"\x1b]0;{'long-' * 12}{end}" for end in "ab"]
    text = describe(cost_of([entry(VM._replace(payer=Payer(name)), Use.BUSY, 9000, 7200) for name in names]), NOW)

    assert max(map(len, text.splitlines())) == 80
    assert "\x1b" not in text
    assert "long-a  " in text
    assert "long-b  " in text


def test_tiny_amounts_do_not_look_like_nothing():
    assert [amount(each) for each in (0, 1e-9, 0.0042, 0.4, 1234.5)] == [
        "0.00",
        "<0.0001",
        "0.0042",
        "0.40",
        "1,234.50",
    ]
    assert (amount(0.004, 2), amount(0.4, 0)) == ("<0.01", "<1")


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("+1", "'+1"),
        ("-1", "'-1"),
        ("\t@SUM(A1)", "'@SUM(A1)"),
        ("a;=1+1", "a;'=1+1"),
        ('one, "two"\nthree', 'one, "two" three'),
        ("my-model", "my-model"),
    ],
)
def test_csv_holds_no_formula_and_numbers_stay_numbers(name, cell):
    entries = [entry(VM._replace(payer=Payer(owner=name)), Use.BUSY, 1200, 2e-7), *UNPRICED]
    cost_csv.write(cost_of(entries, "owner"), stream := io.StringIO())
    first, second = csv.DictReader(io.StringIO(stream.getvalue()))

    assert (first["owner"], first["total"], first["idle"], first["gpu_hours"]) == (cell, "0.0000002", "0", "1200")
    assert (second["total"], second["unpriced_gpu_hours"], second["simulated"]) == ("", "12", "true")


WHOLE_REPORT = """
Cost, January 2026 so far (UTC)
List-price estimates, not a bill.

WORKLOAD        TOTAL     BUSY   IDLE  STARTING  UNALLOC.  GPU-HRS
chat            32.00     8.00  24.00         -         -    40.00
release *      12.00h   12.00h      -         -         -    12.00
(no workload)    8.00        -      -     <0.01      8.00    10.00
------------------------------------------------------------------
Total           40.00+    8.00  24.00     <0.01      8.00    62.00

* Includes simulated cards.
+ Leaves out 12.00 GPU-hours (h) with no price, in local.
To see money from now on, give a card-hour's price in stoker.yaml, as in
`pools: {local: {price: 0.40}}`.

GPU freed      300.00 GPU-hours, by sleeping. That alone saves no money.
Bill stopped   120.00 (150.00 GPU-hours), not billed since machines were off.
Always on      Would have cost 160.00. Stopping saved 75% of that.

Largest waste  24.00 (30.00 GPU-hours). chat was idle.
               Set this under endpoints.chat.
                 sleep_after: 5m

Schedule       For chat, this would free 500.00 GPU-hours a month. From 28 days.
                 schedule: Mon-Fri 08:00-18:00 UTC

Budget         Whole server: 40.00 of 500.00 this month (8%).
               local: 12.00 of 10.00 GPU-hours today (120%). Spent. New work is
               refused until 2026-01-16.
"""


def test_with_no_price_the_unpriced_hours_are_exactly_all_in_whatever_order_they_come():
    seconds = {Use.BUSY: 0.1, Use.IDLE: 0.2, Use.STARTING: 0.3, Use.UNALLOCATED: 0.7}
    for order in itertools.permutations(seconds):
        hours = _line("all", [Entry(0, CHAT, use, seconds[use], None) for use in order], False).gpu_hours
        assert hours.unpriced == hours.total
