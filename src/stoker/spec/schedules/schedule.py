"""`schedule`: a text, a list of texts, or a mapping. What it means in time is worked out in core.schedules.hours."""

from datetime import date
from typing import Any

from stoker.spec.errors import SpecError, did_you_mean, shown
from stoker.spec.reading.values import refuse_too_many
from stoker.spec.schedules.expressions import parse_pair
from stoker.spec.schedules.rules import Dates, Schedule, joined
from stoker.spec.schedules.text import EXAMPLE, Draft
from stoker.spec.schedules.times import parse_dates
from stoker.spec.schedules.zones import parse_zone

__all__ = ["SCHEDULE_JSON_SCHEMA", "Schedule", "parse_schedule"]

_MOST_CHARACTERS = 10_000
_MOST_SHIFTS = 500
_MOST_CRONS = 10
_MOST_SKIPS = 1000

_TEXTS: dict[str, Any] = {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]}
_KEYS: dict[str, Any] = {
    "windows": {**_TEXTS, "description": "Days and hours, such as Mon-Fri 08:00-18:00."},
    "start": {"type": "string", "description": "A cron expression for when it opens, such as 0 8 * * 1-5."},
    "stop": {"type": "string", "description": "A cron expression for when it closes, such as 0 18 * * 1-5."},
    "timezone": {"type": "string", "description": "Such as Europe/Berlin. The default is UTC."},
    "skip": {**_TEXTS, "description": "Dates on which no window starts: 2026-12-25, or 2026-12-24..2027-01-01."},
}
SCHEDULE_JSON_SCHEMA: dict[str, Any] = {
    "description": f"When the endpoint is open, such as {EXAMPLE}.",
    "anyOf": [
        {"type": "string"},
        {"type": "array", "items": {"type": "string"}, "minItems": 1},
        {
            "type": "object",
            "properties": _KEYS,
            "additionalProperties": False,
            "anyOf": [{"required": ["windows"]}, {"required": ["start", "stop"]}],
        },
    ],
}


def parse_schedule(value: object) -> Schedule:
    draft = Draft()
    if isinstance(value, dict):
        _read_mapping(value, draft)
    else:
        for text in _texts(value, "schedule", EXAMPLE):
            draft.read(text)
            _check_counts(draft)
    if not draft.shifts and not draft.crons:
        raise SpecError(f"The schedule names no days or hours. Write it like this: {EXAMPLE}")
    if len(draft.zones) > 1:
        raise SpecError(f"A schedule has one time zone, but this names {' and '.join(sorted(draft.zones))}. Keep one.")
    skip = joined((first.toordinal(), last.toordinal() + 1) for first, last in draft.skip)
    return Schedule(
        tuple(sorted(draft.shifts)),
        tuple(sorted(draft.crons)),
        min(draft.zones, default="UTC"),
        tuple(Dates(date.fromordinal(start), date.fromordinal(end - 1)) for start, end in skip),
    )


def _check_counts(draft: Draft) -> None:
    """After each text, so that the rest of a long list is not read in vain."""
    for found, most, what in [
        (len(draft.shifts), _MOST_SHIFTS, "windows a week"),
        (len(draft.crons), _MOST_CRONS, "cron pairs"),
        (len(draft.skip), _MOST_SKIPS, "dates or ranges to skip"),
    ]:
        if found > most:
            raise SpecError(f"The schedule has at least {found:,} {what}, and the limit is {most:,}. Join some.")


def _read_mapping(value: dict[Any, Any], draft: Draft) -> None:
    for key in value:
        if key not in _KEYS:
            hint = " Did you mean `timezone`?" if key in ("tz", "zone") else did_you_mean(str(key), _KEYS)
            raise SpecError(f"A schedule has no `{key}`.{hint} Its keys are {', '.join(_KEYS)}.")
    given = {key: item for key, item in value.items() if item is not None}
    for text in _texts(given.get("windows", []), "windows", "Mon-Fri 08:00-18:00"):
        draft.read(text)
        _check_counts(draft)
    if ("start" in given) != ("stop" in given):
        raise SpecError("Give both `start` and `stop`, as cron expressions such as 0 8 * * 1-5 and 0 18 * * 1-5.")
    if "start" in given:
        draft.crons.add(parse_pair(*(_text(given[key], key, "0 8 * * 1-5") for key in ("start", "stop"))))
        _check_counts(draft)
    if "timezone" in given:
        draft.zones.add(parse_zone(_text(given["timezone"], "timezone", "Europe/Berlin")))
    for text in _texts(given.get("skip", []), "skip", "2026-12-25"):
        draft.skip.update(map(parse_dates, text.split(",")))
        _check_counts(draft)


def _texts(value: object, key: str, example: str) -> list[str]:
    """Each once: with aliases, a small file can repeat a long one many times."""
    items = value if isinstance(value, list) else [value]
    refuse_too_many(len(items))
    return list(dict.fromkeys(_text(item, key, example) for item in items))


def _text(value: object, key: str, example: str) -> str:
    if not isinstance(value, str):
        raise SpecError(f"{shown(value)} won't do: `{key}` takes text such as {example}.")
    if len(value) > _MOST_CHARACTERS:
        raise SpecError(f"`{key}` is over {_MOST_CHARACTERS:,} characters long. Split it into a list.")
    return value
