"""When replicas start, sleep and multiply. Time is passed in, so nothing waits."""

import math
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker.core.endpoints.lifecycle import Replica, Snapshot, Stage, Steps, backoff, decide
from stoker.core.endpoints.scaling import SAMPLE_SECONDS, Load, observe
from stoker.core.schedules.duty import Mode, Override, duty_at, override_for
from stoker.core.schedules.hours import phase_at
from stoker.spec.project import parse_endpoint

NOW = 1000
READY, LOADING, DRAINING = Replica(Stage.READY), Replica(Stage.LOADING), Replica(Stage.DRAINING, NOW)


def snapshot(*replicas, last_used=0, **facts):
    return Snapshot(replicas, last_used, sleep_after=100, predict_timeout=60, **facts)


@pytest.mark.parametrize(
    ("situation", "expected"),
    [
        (snapshot(), Steps()),
        (snapshot(last_used=NOW), Steps()),
        (snapshot(open_requests=1, held_requests=1), Steps(start=1)),
        (snapshot(READY, last_used=901), Steps(until=1001)),
        (snapshot(READY, last_used=900), Steps(retire=(0,), until=1060)),
        (snapshot(READY, open_requests=1), Steps(until=1060)),
        (snapshot(Replica(Stage.READY, 941)), Steps(until=1001)),
        (snapshot(Replica(Stage.READY, 940)), Steps(hung=(0,))),
        (snapshot(LOADING), Steps(until=1100)),
        (snapshot(is_summoned=True, retry_at=1004), Steps(until=1004)),
        (snapshot(is_summoned=True, retry_at=1000), Steps(start=1)),
        (snapshot(READY, floor=3), Steps(start=2, until=1060)),
        (snapshot(LOADING, READY, READY, for_load=2), Steps(retire=(0,), until=1060)),
        (snapshot(DRAINING, open_requests=2, held_requests=1), Steps(start=1, until=1060)),
        (snapshot(READY, last_used=NOW, is_open=False), Steps(retire=(0,), until=1060)),
        (snapshot(READY, is_open=False, open_requests=1, held_requests=1), Steps(until=1060)),
    ],
)
def test_lifecycle(situation, expected):
    assert decide(situation, NOW) == expected


@given(st.integers(0, NOW), st.integers(0, 3), st.none() | st.integers(0, NOW))
def test_a_busy_replica_never_sleeps_and_no_wait_passes_a_deadline(last_used, open_requests, last_progress):
    steps = decide(snapshot(Replica(Stage.READY, last_progress), last_used=last_used, open_requests=open_requests), NOW)
    if open_requests or last_progress is not None:
        assert not steps.retire
    if not steps.hung:
        assert NOW < steps.until <= NOW + 60


def test_backoff_doubles_up_to_a_minute():
    assert [backoff(failures) for failures in (1, 2, 3, 7, 10_000)] == [1, 2, 4, 60, 60]


def replicas_over_time(open_requests):
    load, counts = Load(), []
    for tick, count in enumerate(open_requests):
        load = observe(load, count, target=2, most=4, sleep_after=600, now=tick * SAMPLE_SECONDS)
        counts.append(load.replicas)
    return counts


def test_replicas_come_within_a_second_and_go_after_a_calm_spell():
    counts = replicas_over_time([6] * 8 + [1] * 130)
    assert (counts[1], counts[3], counts[120], counts[-1]) == (1, 3, 3, 1)
    assert max(replicas_over_time([0, 50, 50, 0, 0, 50, 0, 0])) == 1
    assert set(replicas_over_time(([8] * 4 + [0] * 40) * 9)[3:]) == {4}


@given(st.lists(st.integers(0, 40), max_size=200))
def test_replicas_stay_within_their_limits(open_requests):
    assert set(replicas_over_time(open_requests)) <= {1, 2, 3, 4}


def at(text):
    return datetime.fromisoformat(text).timestamp()


def office(**keys):
    return parse_endpoint({"model": "m.py:f", "schedule": "Mon-Fri 08:00-18:00 Europe/Berlin", **keys})


FRIDAY_NOON, FRIDAY_CLOSE = at("2027-03-26T12:00+01:00"), at("2027-03-26T18:00+01:00")
SATURDAY, MONDAY_OPEN = at("2027-03-27T12:00+01:00"), at("2027-03-29T08:00+02:00")  # the clocks change in between


@pytest.mark.parametrize(
    ("spec", "override", "now", "expected"),
    [
        (office(), None, FRIDAY_NOON, (Mode.IN_HOURS, 1, FRIDAY_CLOSE, None)),
        (office(sleep_after="5m"), None, FRIDAY_NOON, (Mode.IN_HOURS, 0, FRIDAY_CLOSE, None)),
        (office(replicas=2), None, SATURDAY, (Mode.CLOSED, 0, MONDAY_OPEN - 30, MONDAY_OPEN)),
        (office(replicas=2), None, MONDAY_OPEN - 30, (Mode.CLOSED, 2, MONDAY_OPEN, MONDAY_OPEN)),
        (office(off_hours="on_demand"), None, SATURDAY, (Mode.OFF_HOURS, 0, MONDAY_OPEN - 30, None)),
        (office(), Override(False, FRIDAY_CLOSE), FRIDAY_NOON, (Mode.STOPPED, 0, FRIDAY_CLOSE, MONDAY_OPEN)),
        (office(), Override(False, FRIDAY_CLOSE), FRIDAY_CLOSE, (Mode.CLOSED, 0, MONDAY_OPEN - 30, MONDAY_OPEN)),
        (office(), Override(True, SATURDAY + 60), SATURDAY, (Mode.IN_HOURS, 1, SATURDAY + 60, None)),
        (office(schedule=None), Override(False, None), SATURDAY, (Mode.STOPPED, 0, math.inf, None)),
        (office(schedule=None), None, SATURDAY, (Mode.IN_HOURS, 0, math.inf, None)),
    ],
)
def test_duty(spec, override, now, expected):
    duty = duty_at(spec, override, 30, now)
    assert (duty.mode, duty.floor, duty.until, duty.opens_at) == expected


def test_a_command_lasts_until_the_next_boundary_or_as_long_as_it_says():
    assert override_for(office(), False, None, FRIDAY_NOON) == Override(False, FRIDAY_CLOSE)
    assert override_for(office(), True, None, SATURDAY) == Override(True, MONDAY_OPEN)
    assert override_for(office(), True, 7200, SATURDAY) == Override(True, SATURDAY + 7200)
    assert override_for(office(schedule=None), False, None, SATURDAY) == Override(False, None)
    assert override_for(office(schedule=None), True, None, SATURDAY) is None


@given(
    st.sampled_from(["Mon-Fri 08:00-18:00", "daily 22:00-02:30", "Sat,Sun 02:15-02:45,03:00-04:00"]),
    st.sampled_from(["Europe/Berlin", "America/New_York", "Australia/Lord_Howe"]),
    st.sampled_from(["2027-03-12", "2027-03-26", "2027-04-02", "2027-10-01", "2027-10-29", "2027-11-05"]),
    st.integers(0, 86_400),
    st.integers(1, 900),
)
def test_waking_only_when_told_to_keeps_every_opening_and_closing(hours, zone, day, offset, lead):
    """A server that starts at any moment, and looks again only at `until`, across the changes of the clocks."""
    spec = office(schedule=f"{hours} {zone}")
    now = start = at(f"{day}T00:00+00:00") + offset
    while now < start + 4 * 86_400:
        duty = duty_at(spec, None, lead, now)
        assert duty.until > now
        for moment in (now, (now + duty.until) / 2, duty.until - 0.001):
            phase = phase_at(spec.schedule, moment)
            assert duty.is_open == phase.is_open
            assert duty.floor == (phase.is_open or phase.until - moment <= lead)
            assert duty.opens_at == (None if phase.is_open else phase.until)
        now = duty.until
