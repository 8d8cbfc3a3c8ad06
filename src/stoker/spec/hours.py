"""The keys that say when an endpoint or a notebook is open, when it sleeps, and when it goes."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import InstanceOf

from stoker.spec.choices import OffHours
from stoker.spec.errors import Collector
from stoker.spec.reading import fields
from stoker.spec.reading.keys import Key, Keys
from stoker.spec.reading.section import Section
from stoker.spec.schedules.schedule import SCHEDULE_JSON_SCHEMA, Schedule, parse_schedule


class HoursKeys(Section):
    usual_sleep_after: ClassVar[float] = 600

    schedule: Annotated[
        InstanceOf[Schedule] | None,
        Key(
            parse_schedule,
            SCHEDULE_JSON_SCHEMA,
            "Working hours, such as Mon-Fri 08:00-18:00 Europe/Berlin. By default, it is always open.",
        ),
    ] = None
    off_hours: Annotated[
        OffHours, fields.choice(OffHours, "What it does outside its `schedule`: on_demand wakes for requests.")
    ] = OffHours.CLOSED
    sleep_after: Annotated[
        float | None,
        fields.duration(
            "Idle time before it sleeps. By default 10m, or 30m for a notebook, but never inside a schedule's windows."
        ),
    ] = None
    expires: Annotated[
        float | None, fields.limit("Removes it this long after the last apply that changed it. By default, never.")
    ] = None

    @property
    def least_replicas(self) -> int:
        return 0


HOURS_SLIPS = {
    "schedule": "hours cron timezone",
    "sleep_after": "sleep idle_timeout scale_to_zero scaledown_window",
    "expires": "ttl expires_after",
}


def check_hours(keys: Keys, entries: Mapping[str, Any], found: Collector) -> None:
    if "off_hours" in entries and keys.lacks(entries, "schedule"):
        found.add("With no `schedule` there are no off hours. Add a schedule, or leave this out.", "off_hours")
