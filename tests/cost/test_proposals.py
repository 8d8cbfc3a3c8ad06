import random
from contextlib import closing
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from ruamel.yaml import YAML

from stoker.core.cost.proposals import propose
from stoker.core.cost.proposals_history import DAYS_KEPT, UNWATCHED, History
from stoker.core.schedules.duty import Mode, duty_at
from stoker.spec.project import parse_endpoint
from stoker.spec.schedules.schedule import parse_schedule
from stoker.store import schema, traffic
from tests.cost.applied import MONDAY, applied, file_with

BEFORE_THE_CLOCKS_CHANGE = datetime.fromisoformat("2026-03-16T00:00Z").timestamp()
KEPT = {"replicas": 1}


def office(wall):
    return wall.weekday() < 5 and 8 <= wall.hour < 18 and wall.hour != 12


def history_of(is_in_use, zone="UTC", days=28):
    walls = (datetime.fromtimestamp(BEFORE_THE_CLOCKS_CHANGE + 900 * at, ZoneInfo(zone)) for at in range(days * 96))
    return History(BEFORE_THE_CLOCKS_CHANGE, [int(is_in_use(wall)) for wall in walls])


def proposed(history, keys=KEPT, zone="UTC"):
    return propose(applied(file_with(endpoints={"web": keys}))[0]["local"].holders[0], history, zone)


@pytest.mark.parametrize(
    ("is_in_use", "zone", "hours"),
    [
        (office, "Europe/Berlin", "Mon-Fri 08:00-18:00"),
        (office, "Asia/Kathmandu", "Mon-Fri 08:00-18:00"),
        (lambda at: at.hour >= 22 or at.hour < 4, "Europe/Berlin", "daily 22:00-04:00"),
        (
            lambda at: (at.weekday() * 24 + at.hour - 22) % 168 < 120 and not 4 <= at.hour < 22,
            "UTC",
            "Mon-Fri 22:00-04:00",
        ),
        (lambda at: at.weekday() < 5 and 1 <= at.hour < 7, "UTC", "Mon-Fri 01:00-07:00"),
        (
            lambda at: office(at) or (at.weekday() == 5 and 10 <= at.hour < 13),
            "UTC",
            "Mon-Fri 08:00-18:00; Sat 10:00-13:00",
        ),
        (lambda at: at.weekday() not in (4, 5) and 9 <= at.hour < 17, "Asia/Jerusalem", "Mon-Thu,Sun 09:00-17:00"),
        (lambda at: at.hour in (6, 7, 19), "UTC", "daily 06:00-08:00,19:00-20:00"),
        (lambda at: at.weekday() < 5, "UTC", "Mon-Fri 00:00-24:00"),
    ],
)
def test_the_hours_are_those_on_the_zones_clocks(is_in_use, zone, hours):
    found = proposed(history_of(is_in_use, zone), zone=zone)
    assert (found.lines[0], found.covered) == (f"schedule: {hours} {zone}", 1)
    assert parse_endpoint({"run": "x", **YAML(typ="safe").load("\n".join(found.lines))}).schedule == found.schedule


def test_strays_a_load_test_and_a_holiday_move_nothing():
    chance = random.Random(1)
    history = history_of(lambda at: chance.random() < (0.5 if office(at) and at.day != 20 else 0.01))
    history.counts[96 * 5 + 10] = 5000
    found = proposed(history)
    assert str(found.schedule) == "Mon-Fri 08:00-18:00 UTC"
    assert found.covered < 0.1


@pytest.mark.parametrize(
    "keys",
    [KEPT, {"sleep_after": "never"}, {"sleep_after": "8h"}, {"schedule": "daily 06:00-22:00 except 2026-12-25"}],
)
def test_the_lines_keep_it_up_in_its_hours_and_let_requests_wake_it_outside(keys):
    history = history_of(office)
    found, skipped = proposed(history, keys), parse_schedule(keys.get("schedule", "daily")).skip
    keys = keys | YAML(typ="safe").load("\n".join(found.lines))
    spec = parse_endpoint({"run": "x", **keys})
    noon, night = (duty_at(spec, None, 0, MONDAY + hour * 3600) for hour in (12, 22))
    assert (noon.floor, night.floor, night.mode, night.sleep_after) == (1, 0, Mode.OFF_HOURS, 600)
    assert spec.schedule.skip == skipped
    assert "free little or nothing" in proposed(history, keys)


def test_what_is_freed_is_counted_in_cards():
    found = proposed(history_of(office), {"replicas": 2, "gpu": "6GiB"})
    assert found.gpu_hours_freed == pytest.approx(730 * (1 - 50 / 168) * 2 / 4)
    assert "From 720 requests in 28 days, 100% of them" in found.note


def test_there_is_none_without_evidence_or_gain():
    chance = random.Random(1)
    assert "So far: 180 requests in 6 days" in proposed(history_of(office, days=6))
    assert "So far: 28 requests" in proposed(history_of(lambda at: (at.hour, at.minute) == (9, 0)))
    assert "never ran" in proposed(history_of(lambda at: office(at) or UNWATCHED * (at.hour < 8)))
    assert "no regular hours" in proposed(history_of(lambda _: chance.random() < 0.04))
    assert "little or nothing" in proposed(history_of(lambda _: True))
    assert "little or nothing" in proposed(history_of(office), {})
    assert "no GPU" in proposed(history_of(office), {"gpu": 0})


def test_the_store_keeps_four_weeks_and_tells_quiet_from_unwatched():
    with closing(schema.connect(None)) as database:
        database.execute("INSERT INTO workloads (name, kind, project, owner) VALUES ('web', 'endpoint', 'p', 'ann')")
        traffic.add(database, MONDAY + 9999 * 86400, {"web": 1})
        for day in range(60):
            traffic.add(database, now := MONDAY + day * 86400 + 3600, {"web": 2, "removed": 1})
        traffic.add(database, now + 899, {"web": 3})
        traffic.add(database, now + 1800, {"web": 0})
        history = traffic.history(database, "web", now + 1800)
        assert (history.counts[-3:], history.requests) == ([5, UNWATCHED, 0], 2 * DAYS_KEPT + 3)
        assert history.week("Europe/Berlin")[59 % 7][3 * 4] == 4 * 2 + 3
        assert database.execute("SELECT count(*) FROM traffic").fetchone() == (DAYS_KEPT + 1,)
        database.execute("DELETE FROM workloads")
        assert traffic.history(database, "web", now).requests == 0
