"""`cron`: when a job or a pipeline runs by itself. Its times are worked out in core.schedules.cron."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from stoker.spec.errors import Collector, SpecError, did_you_mean, shown
from stoker.spec.reading import fields, shapes
from stoker.spec.schedules.expressions import FORM, LONGEST, parse_expression
from stoker.spec.schedules.zones import parse_zone

EXAMPLE = "0 3 * * * Europe/Berlin"
CRON_SLIPS = {"cron": "schedule crontab"}
CRON_UNSUPPORTED = dict.fromkeys(("timezone", "time_zone", "tz"), f"Put it after the five fields: `cron: {EXAMPLE}`.")

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


@dataclass(frozen=True)
class Cron:
    expression: str  # five fields
    zone: str = "UTC"

    def __str__(self) -> str:
        return f"{self.expression} {self.zone}"


@lru_cache(maxsize=256)
def parse_cron(text: str) -> Cron:
    if len(text) > LONGEST:
        raise SpecError(f"This is over {LONGEST} characters long. {FORM}")
    words = text.split()
    if words and re.match("(CRON_)?TZ=", words[0]):  # as a crontab or a CronJob has it
        words = [*words[1:], words[0].partition("=")[2]]
    if words and words[0].startswith("@"):
        if words[0].lower() not in _SHORTHANDS:
            hint = did_you_mean(words[0], _SHORTHANDS)
            raise SpecError(f"{shown(words[0])} is not one of {', '.join(_SHORTHANDS)}.{hint} Or write {EXAMPLE}.")
        words = [*_SHORTHANDS[words[0].lower()].split(), *words[1:]]
    times, zone = words[:5], " ".join(words[5:])
    if len(times) < 5 or re.match(r"[\d*?]", zone) or re.search("[a-z]/[a-z]", times[-1], re.IGNORECASE):
        raise SpecError(f"{shown(text)} is not a cron expression of five fields. {FORM} A time zone may follow.")
    return Cron(parse_expression("cron", " ".join(times), "It never runs"), parse_zone(zone) if zone else "UTC")


def check_cron(values: Mapping[str, Any], found: Collector) -> None:
    """`values` are those of a job's or a pipeline's keys."""
    for name, default in values.get("parameters", {}).items() if "cron" in values else ():
        if default is None:
            found.add("A run that `cron` starts is given no values. Give this one a default.", "parameters", name)


CRON = fields.text(parse_cron, f"When it runs by itself, as in {EXAMPLE}. With no zone, in UTC.", shapes.TEXT)
