"""What a `cron` means, with no server."""

import json
import random
from datetime import datetime
from itertools import islice, pairwise, takewhile
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim

from stoker.core.schedules.cron import MOST_COUNTED, Due, due, next_time, times
from stoker.spec.errors import SpecError
from stoker.spec.project import parse_job
from stoker.spec.schedules.cron import parse_cron


def at(text):
    return datetime.fromisoformat(text).timestamp()


def coming(text, after, count):
    cron = parse_cron(text)
    found = islice(times(cron, at(after)), count)
    return [datetime.fromtimestamp(each, ZoneInfo(cron.zone)).strftime("%d %H:%M%z")[:-2] for each in found]


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("0  3 * * mon-fri", "0 3 * * MON-FRI UTC"),
        ("@Daily europe/berlin", "0 0 * * * Europe/Berlin"),
        ("CRON_TZ=America/New_York */5 * * * *", "*/5 * * * * America/New_York"),
        ("0 3 * * sun,sat/2 America/Los Angeles", "0 3 * * SUN,SAT/2 America/Los_Angeles"),
    ],
)
def test_spellings(text, meaning):
    assert str(parse_cron(text)) == meaning


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"cron": "0 0 3 * * *"}, "five fields"),
        ({"cron": "0 3 * * Europe/Berlin"}, "five fields"),
        ({"cron": "daily"}, "five fields"),
        ({"cron": ""}, "five fields"),
        ({"cron": "@dayly"}, "Did you mean `@daily`"),
        ({"cron": "0 24 * * *"}, "bad hour"),
        ({"cron": "0 0 30 2 *"}, "never runs"),
        ({"cron": "@daily CET"}, "Europe/Berlin"),
        ({"cron": "@daily", "timezone": "UTC"}, "after the five fields"),
        ({"schedule": "@daily"}, "Did you mean `cron`"),
        ({"cron": "@daily", "parameters": {"rate": None}}, "Give this one a default"),
    ],
)
def test_mistakes(keys, message):
    with pytest.raises(SpecError, match=message):
        parse_job({"run": "true", **keys})


def test_a_time_that_is_skipped_comes_at_the_jump_and_one_that_is_repeated_comes_once():
    nightly = "10,30 2 * * * Europe/Berlin"
    assert coming(nightly, "2027-03-27T12:00Z", 2) == ["28 03:00+02", "29 02:10+02"]
    assert coming(nightly, "2027-10-30T12:00Z", 3) == ["31 02:10+02", "31 02:30+02", "01 02:10+01"]
    assert coming(nightly, "2027-10-31T02:05+01:00", 1) == ["01 02:10+01"]


def test_a_cron_for_every_hour_keeps_its_pace():
    often = "*/30 * * * * Europe/Berlin"
    assert coming(often, "2027-10-31T02:10+02:00", 4) == ["31 02:30+02", "31 02:00+01", "31 02:30+01", "31 03:00+01"]
    assert coming("15 * * * * Europe/Berlin", "2027-03-28T01:00+01:00", 2) == ["28 01:15+01", "28 03:15+02"]


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        *(("Europe/Berlin", "2027-03-28"), ("Europe/Berlin", "2027-10-31"), ("America/Havana", "2027-11-07")),
        *(("Australia/Lord_Howe", "2027-04-03"), ("Antarctica/Troll", "2027-10-31"), ("Pacific/Apia", "2011-12-30")),
    ],
)
@pytest.mark.parametrize("text", ["*/20 * * * *", "45 * * * 0", "30 0-3 * * *"])
def test_each_time_comes_once_wherever_the_server_is_restarted(zone, day, text):
    cron, chance = parse_cron(f"{text} {zone}"), random.Random(0)
    start = at(f"{day}T00:00Z") - 20 * 3600
    whole = list(takewhile(lambda each: each < start + 48 * 3600, times(cron, start)))
    assert whole == sorted(set(whole))
    for before, after in pairwise(whole):
        assert next_time(cron, before) == next_time(cron, chance.uniform(before, after - 0.001)) == after
    if text.split()[1] == "*":  # then it is every minute whose reading on the wall fits
        fields = CronSim(text, datetime(2000, 1, 1))
        walls = {
            each: datetime.fromtimestamp(each, ZoneInfo(zone)) for each in range(int(start), int(start) + 172800, 300)
        }
        fitting = [
            each for each, wall in walls.items() if wall.minute in fields.minutes and fields.match_day(wall.date())
        ]
        assert whole == [each for each in fitting if each > start]


def test_of_the_times_that_have_come_the_latest_gets_a_run():
    nightly, seen_to = parse_cron("0 3 * * *"), at("2027-01-01T03:00Z")
    assert due(nightly, seen_to, at("2027-01-02T02:59Z")) is None
    assert due(nightly, seen_to, at("2026-12-31T04:00Z")) is None
    assert due(nightly, seen_to, at("2027-01-02T03:00Z")) == Due(at("2027-01-02T03:00Z"), 0, is_late=False)
    assert due(nightly, seen_to, at("2027-01-04T09:00Z")) == Due(at("2027-01-04T03:00Z"), 2, is_late=True)
    years_later = due(parse_cron("* 3 * * *"), seen_to, at("2047-01-01T09:00Z"))
    assert years_later == Due(at("2047-01-01T03:59Z"), MOST_COUNTED, is_late=True)


def test_stoker_schedule_shows_a_jobs_times(stack):
    stack.write(
        json.dumps({"jobs": {"nightly": {"run": "a", "cron": "30 2 * * * Europe/Berlin"}, "once": {"run": "a"}}})
    )
    shown = stack.json("schedule", "nightly", "--from", "2027-03-27", "--days", "2")
    assert [each["start"] for each in shown] == ["2027-03-27T02:30:00+01:00", "2027-03-28T03:00:00+02:00"]
    assert "Sun 2027-03-28 03:00 CEST" in stack.run("schedule", "nightly", "--from", "2027-03-27")
    assert "has no `cron`" in stack.run("schedule", "once", code=1)
