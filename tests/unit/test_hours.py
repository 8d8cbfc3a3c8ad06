import json
import math
from datetime import date, datetime, timedelta
from functools import cache
from itertools import groupby
from zoneinfo import ZoneInfo

import jsonschema
import pytest
import typer
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from stoker.cli.schedule import schedule as schedule_command
from stoker.core.schedules.hours import phase_at, windows
from stoker.spec.errors import SpecError
from stoker.spec.schedules.schedule import SCHEDULE_JSON_SCHEMA, parse_schedule

DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
OFFICE = "Mon-Fri 08:00-18:00 Europe/Berlin"


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("value", "meaning"),
    [
        (OFFICE, OFFICE),
        ("mon\N{EN DASH}fri 9am-5:30pm", "Mon-Fri 09:00-17:30 UTC"),
        ("weekdays 9-17", "Mon-Fri 09:00-17:00 UTC"),
        ("daily 22:00-06:00 utc", "daily 22:00-06:00 UTC"),
        ("12:00-10:00", "daily 12:00-10:00 UTC"),
        ("22-6", "daily 22:00-06:00 UTC"),
        ("Sat,Sun 10:00-24:00", "Sat,Sun 10:00-24:00 UTC"),
        ("Fri-Mon", "Mon,Fri-Sun 00:00-24:00 UTC"),
        ("Monday to Friday 9 am to 5 pm", "Mon-Fri 09:00-17:00 UTC"),
        ("9-5pm on Tues and Thurs (america/new_york)", "Tue,Thu 09:00-17:00 America/New_York"),
        ("every day from noon to midnight", "daily 12:00-24:00 UTC"),
        ("12am-12:30pm", "daily 00:00-12:30 UTC"),
        ("10pm-6", "daily 22:00-06:00 UTC"),
        ("Mon/Wed 0900 - 1730", "Mon,Wed 09:00-17:30 UTC"),
        ("Mon-Fri 9-17, Sat 10-14", "Mon-Fri 09:00-17:00; Sat 10:00-14:00 UTC"),
        ("24/7", "daily 00:00-24:00 UTC"),
        (
            "Mon-Fri 08:00-12:00,13:00-17:00; Sat 10:00-14:00 EUROPE/BERLIN",
            "Mon-Fri 08:00-12:00,13:00-17:00; Sat 10:00-14:00 Europe/Berlin",
        ),
        (
            "9-17 except 2026-12-31..2027-01-02, 2026-12-25 and 2027-01-03 Asia/Tokyo",
            "daily 09:00-17:00 Asia/Tokyo except 2026-12-25, 2026-12-31..2027-01-03",
        ),
        ("start 0 8 * * 1-5; stop 0 18 * * 1-5 Europe/Berlin", "start 0 8 * * 1-5; stop 0 18 * * 1-5 Europe/Berlin"),
        ("stop: '0 18 * * fri', start: '0 8 * * mon'", "start 0 8 * * MON; stop 0 18 * * FRI UTC"),
        (["Mon 9-17", "Sat 10-14 Europe/Berlin"], "Mon 09:00-17:00; Sat 10:00-14:00 Europe/Berlin"),
        (
            {"windows": ["Mon-Fri 8-18"], "timezone": "europe/berlin", "skip": ["2026-12-24..2026-12-26"]},
            f"{OFFICE} except 2026-12-24..2026-12-26",
        ),
        (
            {"start": "0 8 1 * *", "stop": "0 8 L * *", "skip": "2027-01-01"},
            "start 0 8 1 * *; stop 0 8 L * * UTC except 2027-01-01",
        ),
    ],
)
def test_schedules_are_read_as_people_type_them(value, meaning):
    schedule = parse_schedule(value)
    assert str(schedule) == meaning
    assert {parse_schedule(meaning)} == {schedule}
    assert jsonschema.Draft202012Validator(SCHEDULE_JSON_SCHEMA).is_valid(value)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("Mon 09:00-09:00", "is empty"),
        ("9-5", "09:00-17:00, or 09:00-05:00"),
        ("9:30-5:30", "09:30-17:30"),
        ("9-12, 1-5", "13:00-17:00"),
        ("9-25", "not a time of day"),
        ("9am-13pm", "not a time of day"),
        ("24:00-06:00", "starts at 24:00"),
        ("Mon 9:00", "start and end"),
        ("Mon 08:00-Fri 18:00", "pair"),
        ("Mon-Frday 9-17", "`Friday`"),
        ("9-17 Berlin", "`Europe/Berlin`"),
        ("9-17 New York", "`America/New_York`"),
        ("9-17 Europe/Berln", "`Europe/Berlin`"),
        ("9-17 EST", "America/New_York"),
        ("9-17 pst", "America/Los_Angeles"),
        ("9-17 CET", "Europe/Berlin"),
        ("9-17 IST", "Asia/Kolkata"),
        ("9-17 UTC+2", "fixed offset"),
        (["Mon UTC", "Tue Asia/Tokyo"], "one time zone"),
        ("9-17 except 2026-02-30", "not in the calendar"),
        ("9-17 except 2027-01-02..2026-12-31", "ends before it starts"),
        ("9-17 except 9999-12-31", "to 2999"),
        ("9-17 except Sun", "takes dates"),
        ("0 8 * * 1-5", "Give a pair"),
        ("start 0 8 * * *", "needs a `stop`"),
        ("start 0 8 30 2 *; stop 0 9 * * *", "never opens"),
        ("start 0 8 * * *; stop 0 9 31 4 *", "never closes"),
        ("start 0 8 * * *; stop 0 8 * * 1", "never closes"),
        ("start 0 25 * * *; stop 0 9 * * *", "bad hour"),
        ({"start": "0 0 8 * * *", "stop": "0 9 * * *"}, "five fields"),
        ({"start": "0 8 * * *"}, "both `start` and `stop`"),
        ({"window": "9-17"}, "`windows`"),
        ({"windows": "9-17", "skip": [20261225]}, "`skip` takes text"),
        ({"timezone": "UTC"}, "no days or hours"),
        ("", "no days or hours"),
        (9, "takes text"),
        ([f"{hour}:{minute}-23:00" for hour in range(13, 23) for minute in range(10, 20)], "limit is 500"),
    ],
)
def test_a_bad_schedule_is_refused_with_its_fix(value, message):
    with pytest.raises(SpecError) as refusal:
        parse_schedule(value)
    assert message in str(refusal.value)


WORDS = "mon Fri. 9 17 09:00 24:00 930 5pm a.m. noon h - .. to , ; / * start stop except 2026-12-25 UTC \u017fun \u0663"


@settings(max_examples=150)
@given(st.lists(st.sampled_from([*WORDS.split(), " ", " ", "-"]), max_size=8).map("".join))
def test_any_text_is_refused_or_reads_back_the_same(text):
    try:
        schedule = parse_schedule(text)
    except SpecError:
        return
    assert parse_schedule(str(schedule)) == schedule


@pytest.mark.parametrize(
    ("text", "day", "expected"),
    [
        ("Sun 02:30-04:00 Europe/Berlin", "2026-03-29", [("03:00+02:00", "04:00+02:00")]),
        ("Sun 01:00-02:30 Europe/Berlin", "2026-03-29", [("01:00+01:00", "03:00+02:00")]),
        ("Sun 02:10-02:50 Europe/Berlin", "2026-03-29", []),
        ("Sun 02:10-02:50 Europe/Berlin", "2026-10-25", [("02:10+02:00", "02:50+02:00")]),
        ("Sun 02:30-03:00 Europe/Berlin", "2026-10-25", [("02:30+02:00", "03:00+01:00")]),
        ("start 30 2 * * 0; stop 0 4 * * 0 Europe/Berlin", "2026-03-29", [("03:00+02:00", "04:00+02:00")]),
        ("Sun 02:15-03:00 Australia/Lord_Howe", "2026-10-04", [("02:30+11:00", "03:00+11:00")]),
        ("Sun 01:45-02:00 Australia/Lord_Howe", "2026-04-05", [("01:45+11:00", "02:00+10:30")]),
        ("Sun 00:00-08:00 America/Santiago", "2024-09-08", [("01:00-03:00", "08:00-03:00")]),
        ("Sun 00:30-01:00 America/Havana", "2024-11-03", [("00:30-04:00", "01:00-05:00")]),
    ],
)
def test_a_missing_time_means_the_jump_and_a_repeated_one_its_first_coming(text, day, expected):
    noon = at(f"{day}T12:00Z")
    found = list(windows(parse_schedule(text), noon - 2 * 86400, noon + 2 * 86400))
    assert found == [(at(f"{day}T{start}"), at(f"{day}T{end}")) for start, end in expected]


@pytest.mark.parametrize(
    ("text", "is_open", "until"),
    [
        ("Mon-Fri 8-18", True, "2026-06-10T18:00Z"),
        ("Mon-Fri", True, "2026-06-13T00:00Z"),
        ("Mon-Fri 8-12", False, "2026-06-11T08:00Z"),
        ("12-13", True, "2026-06-10T13:00Z"),
        ("daily except 2900-01-01", True, "2900-01-01T00:00Z"),
        ("daily except 2026-01-01..2900-01-01", False, "2900-01-02T00:00Z"),
        ("start 0 0 1 1 *; stop 0 0 29 2 *", True, "2028-02-29T00:00Z"),
        ("start 0 8 * * 1; stop 0 18 * * 5 except 2026-06-08", False, "2026-06-15T08:00Z"),
        ("always", True, None),
        ("06:00-18:00,18:00-06:00 Europe/Berlin except 2020-01-01", True, None),
        ("06:00-18:00; start 0 18 * * *; stop 0 6 * * *", True, None),
    ],
)
def test_the_phase_on_a_wednesday_at_noon(text, is_open, until):
    assert phase_at(parse_schedule(text), at("2026-06-10T12:00Z")) == (is_open, at(until) if until else math.inf)


CHANGES = [
    ("UTC", "2026-12-31"),
    ("Europe/Berlin", "2026-03-29"),
    ("Europe/Berlin", "2026-10-25"),
    ("Australia/Lord_Howe", "2026-04-05"),
    ("Australia/Lord_Howe", "2026-10-04"),
    ("America/Santiago", "2024-04-07"),
    ("America/Santiago", "2024-09-08"),
    ("America/Havana", "2024-11-03"),
    ("America/Nuuk", "2025-03-29"),
    ("Pacific/Apia", "2011-12-30"),  # a day that never came
]
hours = st.sampled_from([0, 1, 2, 3, 23]) | st.integers(0, 23)
clock_times = st.tuples(hours, st.sampled_from([0, 30]) | st.integers(0, 59))
weekdays = st.just(set(range(7))) | st.sets(st.integers(0, 6), min_size=1)
rules = st.tuples(weekdays, clock_times, clock_times)


@cache
def minutes_around(zone, day):
    """Each minute of two weeks around the day, with the wall times that the clock reaches then for the first time."""
    moments = [at(f"{day}T00:00Z") + minute * 60 for minute in range(-11 * 1440, 4 * 1440)]
    walls = [datetime.fromtimestamp(moment, ZoneInfo(zone)).replace(tzinfo=None) for moment in moments]
    result, latest = [], walls[0]
    for moment, wall in zip(moments, walls, strict=True):
        reached = []
        while latest < wall:
            latest += timedelta(minutes=1)
            reached.append((latest, latest.weekday(), (latest.hour, latest.minute)))
        result.append((moment, reached))
    return result


def walk(change, weekly, cron, skipped):
    """The oracle: switches on and off as the clock reaches each time."""
    closes, cron_is_open = set(), False
    starts = {rule[1] for rule in [*weekly, *(cron or ())]}
    for moment, reached in minutes_around(*change):
        for wall, weekday, time in reached:
            closes.discard(time)
            if cron and time == cron[1][1] and weekday in cron[1][0]:
                cron_is_open = False
            if time in starts and wall.date() not in skipped:
                closes.update(end for days, start, end in weekly if time == start and weekday in days)
                cron_is_open |= bool(cron and time == cron[0][1] and weekday in cron[0][0])
        yield moment, bool(closes) or cron_is_open


@settings(max_examples=50)
@given(
    change=st.sampled_from(CHANGES),
    weekly=st.lists(rules, max_size=3),
    cron=st.none() | st.tuples(st.tuples(weekdays, clock_times), st.tuples(weekdays, clock_times)),
    fills_the_week=st.booleans(),
    skips=st.sets(st.integers(-2, 3), max_size=3),
    probes=st.lists(st.integers(-200, 200), min_size=4, max_size=4),
)
def test_windows_agree_with_a_walk_along_the_clock(change, weekly, cron, fills_the_week, skips, probes):
    weekly = [rule for rule in weekly if rule[1] != rule[2]]
    if cron and cron[0][1] == cron[1][1] and cron[1][0] <= cron[0][0]:
        cron = None  # it would never close
    if not weekly and not cron:
        weekly = [(set(range(7)), (22, 0), (2, 30))]
    if fills_the_week and len(weekly) == 1:
        weekly = [(set(range(7)), *weekly[0][1:]), (set(range(7)), *weekly[0][:0:-1])]
    skipped = {date.fromisoformat(change[1]) + timedelta(days) for days in skips}
    texts = [
        "{} {:02}:{:02}-{:02}:{:02}".format(",".join(DAYS[day] for day in days), *start, *end)
        for days, start, end in weekly
    ]
    if cron:
        fields = [f"{minute} {hour} * * {','.join(str(day + 1) for day in days)}" for days, (hour, minute) in cron]
        texts.append("start {}; stop {}".format(*fields))
    schedule = parse_schedule({"windows": texts, "timezone": change[0], "skip": [str(day) for day in skipped]})

    middle = at(f"{change[1]}T00:00Z")
    start, end = middle - 3 * 86400, middle + 4 * 86400
    steps = [step for step in walk(change, weekly, cron, skipped) if start <= step[0] < end]
    runs = [(is_open, [moment for moment, _ in run]) for is_open, run in groupby(steps, lambda step: step[1])]
    runs = [(is_open, moments[0], moments[-1] + 60) for is_open, moments in runs]
    assert list(windows(schedule, start, end)) == [run[1:] for run in runs if run[0]]
    for now in (middle + probe * 900 + (probe % 2) * 0.5 for probe in probes):
        is_open, _, until = next(run for run in runs if run[1] <= now < run[2])
        phase = phase_at(schedule, now)
        assert (phase.is_open, min(phase.until, end)) == (is_open, until)


def run(*arguments):
    app = typer.Typer()
    app.command()(schedule_command)
    return CliRunner().invoke(app, arguments)


def test_the_command_draws_the_week():
    lines = run(f"{OFFICE} except 2026-03-25", "--from", "2026-03-23").stdout.splitlines()
    assert lines[3] == f"Mon 2026-03-23  {'·' * 16}{'█' * 20}{'·' * 12}  08:00-18:00"
    assert lines[5].endswith("closed (skipped)")
    assert lines[9].endswith("a day of 23 hours)")
    assert lines[-1] == "Open 40 of 167 hours (24%)."


@pytest.mark.parametrize(
    ("text", "since", "expected"),
    [
        (
            "22:00-06:00 Europe/Berlin",
            "2026-03-28T23:00",
            [
                "2026-03-28T22:00:00+01:00",
                "2026-03-29T06:00:00+02:00",
                "2026-03-29T22:00:00+02:00",
                "2026-03-30T06:00:00+02:00",
            ],
        ),
        ("start 0 0 1 1 *; stop 0 0 1 7 *", "2026-03-28", ["2026-01-01T00:00:00+00:00", "2026-07-01T00:00:00+00:00"]),
        ("always Asia/Tokyo", "2026-03-28T00:00Z", ["2026-03-28T09:00:00+09:00", "2026-03-29T09:00:00+09:00"]),
        ("Mon 9-17", "2026-03-23T17:00", []),
    ],
)
def test_json_gives_windows_their_own_start_and_end(text, since, expected):
    found = json.loads(run(text, "--from", since, "--days", "1", "--json").stdout)
    assert [window[key] for window in found for key in ("start", "end")] == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["9-5"], "09:00-17:00"), (["9-17", "--from", "soon"], "--from takes"), (["9-17", "--days", "0"], "--days takes")],
)
def test_the_command_refuses_bad_input(arguments, message):
    result = run(*arguments)
    assert (result.exit_code, result.stdout) == (2 if message.startswith("--") else 1, "")
    assert message in result.stderr


def test_the_command_finds_an_endpoints_schedule(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = tmp_path / "stoker.yaml"
    file.write_text(f"endpoints:\n  office: {{model: 'hf:a/b', schedule: '{OFFICE}'}}\n  plain: {{model: 'hf:a/b'}}\n")
    assert run("office").stdout.startswith(OFFICE)
    assert "always open" in run("plain").stderr
    assert "`office`" in run("ofice").stderr
    file.write_text("endpoints: [")
    assert run("weekdays").stdout.startswith("Mon-Fri 00:00-24:00 UTC")
    assert "stoker.yaml can't be read" in run("office").stderr
