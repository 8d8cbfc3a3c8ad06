import random
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime

import pytest

from stoker.core.cost.entries import DAY, HOUR, Account, Entry, Payer, Use
from stoker.core.cost.periods import Grain, span_at
from stoker.store import ledger, ledger_spans, schema

CHAT = Account("lab", "node-1", "GPU-0", Payer("chat", "endpoint", "shop", "ops"))
TRAIN = Account("burst", "burst", "burst/0", Payer("release", "pipeline", "shop", "ci", "train"), is_simulated=True)
ALWAYS = (0, float("inf"))


def at(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp())


@pytest.fixture
def database():
    with closing(schema.connect(None)) as database:
        yield database


def summed(entries, key=lambda entry: (entry.account.payer, entry.use, entry.cost is None)):
    """The tests' amounts are whole numbers, so these are exact."""
    sums = Counter()
    for entry in entries:
        sums[key(entry), "seconds"] += entry.card_seconds
        sums[key(entry), "cost"] += entry.cost or 0
    return sums


def spend(database, first, days, every=1, account=CHAT):
    for day in range(0, days, every):
        ledger.add(database, [Entry(at(first) + day * DAY + 9 * HOUR, account, Use.BUSY, 60, 1)])


def cost(database, since, until):
    return sum(entry.cost for entry in ledger.totals(database, at(since), at(until)))


def test_entries_add_up_and_time_with_no_price_stays_apart(database):
    nine, ten = at("2026-11-03T09:00"), at("2026-11-03T10:00")
    for hour in (nine, nine, ten):
        ledger.add(database, [Entry(hour, CHAT, Use.IDLE, 5, 2), Entry(hour, CHAT, Use.IDLE, 7, None)])
        ledger.add(database, [Entry(hour, TRAIN, Use.BUSY, 1, 0)])
        ledger.add(database, [])

    assert set(ledger.totals(database, *ALWAYS)) == {
        Entry(0, CHAT, Use.IDLE, 15, 6),
        Entry(0, CHAT, Use.IDLE, 21, None),
        Entry(0, TRAIN, Use.BUSY, 3, 0),
    }
    for only in ({"pool": "burst"}, {"workload": "release"}):
        assert ledger.totals(database, nine, ten, **only) == [Entry(0, TRAIN, Use.BUSY, 2, 0)]
        hours = ledger.over_time(database, *ALWAYS, Grain.HOUR, **only)
        assert [(each.hour, each.card_seconds) for each in hours] == [(nine, 2), (ten, 1)]
    assert ledger.totals(database, *ALWAYS, pool="lab", workload="release") == []
    assert ledger.totals(database, *ALWAYS, workload="' OR 1 --") == []
    assert ledger.names(database) == ({"lab", "burst"}, {"chat", "release"})


@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_lost_or_counted_twice_however_the_clock_jumps(database, seed):
    chance, now, written, rolled_up = random.Random(seed), at("2026-11-03"), [], set()
    for _ in range(250):
        now += chance.choice([0, HOUR, 5 * HOUR, DAY, DAY, -DAY, 20 * DAY, -20 * DAY, 50 * DAY, -50 * DAY])
        now += chance.choices([0, 800 * DAY, -800 * DAY], [40, 1, 1])[0]
        entries = [
            Entry(now - chance.choice([0, 0, HOUR, 40 * DAY]), account, chance.choice(list(Use)), 3, price)
            for account in (CHAT, TRAIN)
            for price in (None, chance.randrange(9))
        ]
        ledger.add(database, entries)
        written += entries
        rolled_up |= {span.grain for span in ledger_spans.rolled_up(database)}
        assert (
            summed(ledger.totals(database, now, now + HOUR)).total()
            >= summed(entry for entry in entries if entry.hour == now).total()
        )

    assert rolled_up == {Grain.DAY, Grain.MONTH, Grain.YEAR}
    assert summed(ledger.totals(database, *ALWAYS)) == summed(written)
    for year in {span_at(Grain.YEAR, entry.hour) for entry in written}:
        its_own = [entry for entry in written if year.start <= entry.hour < year.end]
        assert summed(ledger.totals(database, year.start, year.end)) == summed(its_own)
    for cut in (entry.hour for entry in chance.sample(written, 5)):
        before, after = ledger.totals(database, 0, cut), ledger.totals(database, cut, float("inf"))
        assert summed(before + after) == summed(written)
        for grain in (Grain.HOUR, Grain.DAY, Grain.MONTH):
            by_use = summed(before, lambda entry: entry.use)
            assert summed(ledger.over_time(database, 0, cut, grain), lambda entry: entry.use) == by_use


def detailed_hours(database, since, until):
    """What has been rolled up counts at midnight."""
    return [each.hour for each in ledger.over_time(database, since, until, Grain.HOUR) if each.hour % 86400]


def test_detail_goes_with_age_and_what_is_rolled_up_counts_at_its_start(database):
    spend(database, "2023-01-01", 1400, every=10)
    spend(database, "2026-11-01", 30)

    assert detailed_hours(database, *ALWAYS)[0] == at("2026-11-16T09:00")
    assert cost(database, "2026-11-16T09:00", "2026-11-16T10:00") == 1
    assert (cost(database, "2026-11-15", "2026-11-15T01:00"), cost(database, "2026-11-15T01:00", "2026-11-16")) == (
        1,
        0,
    )
    assert (cost(database, "2025-09-01", "2025-09-02"), cost(database, "2025-09-02", "2025-10-01")) == (3, 0)
    assert (cost(database, "2025-10-01", "2025-10-02"), cost(database, "2025-10-02", "2025-11-01")) == (0, 3)
    unplaced = CHAT._replace(machine="", card="")
    assert ledger.totals(database, 0, at("2023-02-01")) == [Entry(0, unplaced, Use.BUSY, 37 * 60, 37)]


def test_a_clock_that_was_years_ahead_costs_no_detail(database):
    spend(database, "2026-11-01", 3)
    spend(database, "2037-01-01", 1)
    spend(database, "2026-11-04", 1)

    assert len(detailed_hours(database, at("2026-11-01"), at("2026-12-01"))) == 4


def test_time_that_was_rolled_up_gets_detail_again_when_the_clock_comes_back(database):
    spend(database, "2026-11-01", 1500, every=30)
    spend(database, "2026-11-04", 2)

    assert cost(database, "2026-11-04T09:00", "2026-11-04T10:00") == 1
    assert cost(database, "2026-11-01", "2026-12-01") == 2
    assert cost(database, "2026-01-01", "2027-01-01") == 3 + 2


def test_a_further_year_adds_a_few_rows_though_every_node_is_new(database):
    def rows_after(year):
        for day in range(0, 360, 10):
            spend(
                database,
                f"{year}-{day // 30 + 1:02}-{day % 30 + 1:02}",
                1,
                account=CHAT._replace(machine=f"{year}-{day}"),
            )
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'ledger%'")
        return sum(database.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for (name,) in tables.fetchall())

    *_, fourth, fifth = map(rows_after, range(2026, 2031))

    assert fifth - fourth == 3  # the year, its sum for the workload, and that for the pool
