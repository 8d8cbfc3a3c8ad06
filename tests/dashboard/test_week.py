from datetime import datetime

import pytest

from stoker.core.schedules.week import week_at
from stoker.spec.schedules.schedule import parse_schedule


@pytest.mark.parametrize(
    ("schedule", "days"),
    [
        (None, {day: [(0, 1440)] for day in range(7)}),
        ("Mon-Tue 08:00-18:30 Europe/Berlin", {0: [(480, 1110)], 1: [(480, 1110)]}),
        ("Sun 22:00-02:00 Europe/Berlin", {0: [(0, 120)], 6: [(1320, 1440)]}),
        ("Sun 01:00-09:00 Europe/Berlin", {6: [(60, 540)]}),  # its clocks go forward that night
        ({"windows": "Mon-Tue 08:00-09:00", "skip": "2026-03-24"}, {0: [(480, 540)]}),
    ],
)
def test_the_week_is_on_the_schedules_wall_clock(schedule, days):
    week = week_at(schedule and parse_schedule(schedule), datetime.fromisoformat("2026-03-25T12:00Z").timestamp())

    assert week.days == [days.get(day, []) for day in range(7)]


def test_now_is_in_the_schedules_zone():
    week = week_at(
        parse_schedule("Mon 08:00-09:00 Asia/Tokyo"), datetime.fromisoformat("2026-03-22T20:00Z").timestamp()
    )

    assert (week.zone, week.today, week.minute) == ("Asia/Tokyo", 0, 300)
