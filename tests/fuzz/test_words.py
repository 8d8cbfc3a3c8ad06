"""The one-line languages: schedules, cron, units, budgets and periods."""

import itertools
import math
from contextlib import contextmanager
from fractions import Fraction

import pytest
from hypothesis import example
from hypothesis import strategies as st

from stoker.core.cost.periods import iso, parse_period
from stoker.core.schedules import cron, hours
from stoker.spec.budget import read_budget
from stoker.spec.errors import SpecError
from stoker.spec.schedules.cron import parse_cron
from stoker.spec.schedules.schedule import parse_schedule
from stoker.spec.units import format_duration, format_size, parse_duration, parse_size
from tests.fuzz.bending import bent_text, noted
from tests.fuzz.effort import DICE, fuzz

DAY = 86_400
NOW = 1_774_656_000  # the day before Europe's clocks go forward
SCHEDULES = [
    "Mon-Fri 08:00-18:00 Europe/Berlin",
    "Mon,Wed 9am-5:30pm; Sat 22:00-02:30 America/Los_Angeles",
    "weekdays 9-17 except 2026-12-25, 2026-12-28..2026-12-31 Australia/Lord_Howe",
    "Fri 18:00-Mon 06:00 UTC",
    "daily 00:00-24:00 Pacific/Apia",
    "start 0 8 * * 1-5; stop 30 18 * * MON-FRI Asia/Kathmandu",
]
CRONS = [
    "0 3 * * * Europe/Berlin",
    "*/15 2-4 1,15 JAN-jun 0",
    "CRON_TZ=Asia/Tehran 30 2 29 2 *",
    "@weekly",
    "0 0 L * 5#2",
]


@contextmanager
def read_or_refused():
    """A refusal is whole sentences that can be sent and printed."""
    try:
        yield
    except SpecError as refusal:
        assert 10 < len(str(refusal).encode()) < 2000  # noqa: PT017


@fuzz(50, dice=DICE)
def test_a_schedule_reads_back_the_same_and_its_windows_agree_with_its_phase(dice):
    with read_or_refused():
        schedule, now = parse_schedule(noted(bent_text(dice, SCHEDULES))), NOW + dice.randrange(400 * DAY)
        assert same(parse_schedule, str(schedule)) == schedule
        windows = list(hours.windows(schedule, now, now + 9 * DAY))
        edges = list(itertools.chain.from_iterable(windows))
        assert edges == sorted(set(edges))
        assert hours.phase_at(schedule, now).is_open == any(start <= now < end for start, end in windows)


@fuzz(50, dice=DICE)
def test_a_cron_reads_back_the_same_and_only_moves_forward(dice):
    with read_or_refused():
        read = parse_cron(noted(bent_text(dice, CRONS)))
        assert same(parse_cron, str(read)) == read
        times = [NOW, *itertools.islice(cron.times(read, NOW), 4)]
        assert len(times) > 1
        assert times == sorted(set(times))


@fuzz(30, dice=DICE)
def test_a_duration_or_a_size_is_above_nothing_and_is_shown_in_a_form_that_reads_back(dice):
    text = noted(bent_text(dice, ["1h30m", "90 s", "2.5 days", "250ms", "never", "2GiB", "1.5 G", "512Mi", "3 TB"]))
    with read_or_refused():
        seconds = parse_duration(text)
        assert seconds > 0
        assert same(parse_duration, format_duration(seconds)) == pytest.approx(seconds, rel=0.05, abs=0.0005)
    with read_or_refused():
        size = parse_size(text)
        assert size > 0
        assert size < 1024 or same(parse_size, format_size(size)) == pytest.approx(size, rel=0.5)


@example(hundredths=107, unit="G", is_binary=False)
@fuzz(20, hundredths=st.integers(1, 99_999), unit=st.sampled_from("KMGT"), is_binary=st.booleans())
def test_a_size_is_exact(hundredths, unit, is_binary):
    scale = (1024 if is_binary else 1000) ** ("KMGT".index(unit) + 1)
    text = f"{hundredths // 100}.{hundredths % 100:02}{unit}{'i' * is_binary}B"
    assert parse_size(text) == math.ceil(Fraction(hundredths, 100) * scale)


@fuzz(30, dice=DICE)
def test_a_budget_is_shown_in_a_form_that_reads_back(dice):
    samples = ["500", "$1,500.50 a month", "200 GPU-hours per week", "2.5k USD/day", "0.05 daily"]
    with read_or_refused():
        budget = read_budget(noted(bent_text(dice, samples)))
        again = same(read_budget, str(budget))
        assert (again.unit, again.period) == (budget.unit, budget.period)
        assert again.limit == pytest.approx(budget.limit, rel=0.05)


@fuzz(30, dice=DICE)
def test_a_period_is_whole_hours_and_its_edges_read_back(dice):
    samples = ["last-month", "24h", "7d", "2026-11", "9998", "2026-02-28", "2025-11-03T14:30:00+05:30", "1970-01-01"]
    first, second = bent_text(dice, samples), bent_text(dice, samples)
    for given in noted([(first, None, None), (None, first, None), (None, None, first), (None, first, second)]):
        with read_or_refused():
            since, until = period = parse_period(*given, NOW)
            assert 0 <= since < until
            assert since % 3600 == until % 3600 == 0
            assert iso(since) < iso(until)
            assert until > 2 * NOW or same(parse_period, None, iso(since), iso(until), NOW) == period


def test_a_cron_field_with_more_digits_than_python_reads_is_refused():
    with pytest.raises(SpecError, match="`start` is over 500 characters"):
        parse_schedule({"start": f"{'9' * 5000} 8 * * *", "stop": "0 18 * * *"})


def same(parse, *written):
    """What Stoker has written itself may not be refused."""
    try:
        return parse(*written)
    except SpecError as refusal:
        raise AssertionError(written) from refusal
