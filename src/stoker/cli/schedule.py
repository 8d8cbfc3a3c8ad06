"""`stoker schedule`."""

import json
import math
import re
import sys
import time
from contextlib import suppress
from datetime import date, datetime, timedelta, tzinfo
from itertools import islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stoker.cli.options import misused
from stoker.cli.text import fail
from stoker.spec.errors import SpecError, did_you_mean
from stoker.spec.schedules.rules import DAY_MINUTES, Schedule, format_hours

if TYPE_CHECKING:
    from stoker.spec.schedules.cron import Cron

_MOST_DAYS = 3660
_CELL_MINUTES = 30
_MOST_TIMES = 50


def schedule(
    text: Annotated[
        list[str],
        typer.Argument(metavar="TEXT", help='Such as "Mon-Fri 9-17 Europe/Berlin", or a name in ./stoker.yaml.'),
    ],
    since: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="An ISO date or time. The default is now.")
    ] = None,
    days: Annotated[int, typer.Option(metavar="N", help="How many days to show.")] = 7,
    as_json: Annotated[bool, typer.Option("--json", help="Print the windows as JSON.")] = False,
) -> None:
    """Show the hours that a schedule means, or the times of a job's cron."""
    from stoker.core.schedules.hours import moment_of, whole_windows, zone_of

    if not 1 <= days <= _MOST_DAYS:
        misused(f"--days takes a number from 1 to {_MOST_DAYS}.")
    try:
        found = _find(" ".join(text))
        start = int(time.time()) if since is None else _parse_time(since, found)
    except SpecError as error:
        fail(error)
    zone = zone_of(found.zone)
    wall = datetime.fromtimestamp(start, zone).replace(tzinfo=None)
    if not isinstance(found, Schedule):
        _print_times(found, start, moment_of(wall + timedelta(days), zone), as_json)
    elif as_json:
        shown = whole_windows(found, start, moment_of(wall + timedelta(days), zone))
        rows = [{"start": _iso(opens, zone), "end": _iso(closes, zone)} for opens, closes in shown]
        print(json.dumps(rows, indent=2))
    else:
        print(found, "", *_drawing(found, wall.date(), days), sep="\n")
        if since is None:
            print(_present(found, start))


def _print_times(cron: "Cron", start: float, end: float, as_json: bool) -> None:
    from stoker.core.schedules.cron import times
    from stoker.core.schedules.hours import zone_of

    zone, coming = zone_of(cron.zone), list(takewhile(lambda at: at < end, times(cron, start - 0.5)))
    if as_json:
        print(json.dumps([dict.fromkeys(("start", "end"), _iso(at, zone)) for at in coming], indent=2))
        return
    shown = coming[:_MOST_TIMES] or islice(times(cron, start), 1)
    print(cron, "", *(f"{datetime.fromtimestamp(at, zone):%a %Y-%m-%d %H:%M %Z}" for at in shown), sep="\n")
    if len(coming) > _MOST_TIMES:
        print(f"and {len(coming) - _MOST_TIMES:,} more")


def _find(text: str) -> "Schedule | Cron":
    from stoker.spec.schedules.schedule import parse_schedule

    file = Path("stoker.yaml")
    if not re.fullmatch(r"[a-z0-9-]+", text) or not file.is_file():
        return parse_schedule(text)
    from stoker.spec.file import read_project
    from stoker.spec.hours import HoursKeys

    try:
        project = read_project(file).project
    except SpecError as error:
        with suppress(SpecError):
            return parse_schedule(text)
        raise SpecError(f"{text!r} is not a schedule, and {file} can't be read to look it up:\n{error}") from None
    specs = project.endpoints | {name: spec for _, name, spec in project.defined()}
    if text not in specs:
        try:
            return parse_schedule(text)
        except SpecError as error:
            raise SpecError(f"{error}\nNor is it a name in {file}.{did_you_mean(text, specs)}") from None
    if not isinstance(spec := specs[text], HoursKeys):
        if spec.cron:
            return spec.cron
        raise SpecError(f"{text} has no `cron` in {file}, so it runs only with `stoker run {text}`.")
    if found := spec.schedule:
        return found
    raise SpecError(f"{text} has no `schedule` in {file}, so it is always open.")


def _parse_time(text: str, found: "Schedule | Cron") -> float:
    from stoker.core.schedules.hours import moment_of, zone_of

    with suppress(ValueError):
        given = datetime.fromisoformat(text.strip())
        if 1970 <= given.year < 3000:
            return given.timestamp() if given.tzinfo else moment_of(given, zone_of(found.zone))
    return misused(f"--from takes a date or time from 1970 to 2999, as in 2026-03-27 or 2026-03-27T08:00: {text!r}")


def _drawing(found: Schedule, first: date, days: int) -> list[str]:
    from stoker.core.schedules.hours import moment_of, windows, zone_of

    zone = zone_of(found.zone)
    midnights = [datetime(first.year, first.month, first.day) + timedelta(later) for later in range(days + 1)]
    moments = [moment_of(midnight, zone) for midnight in midnights]
    lines = [" " * 16 + "".join(f"{hour:<{180 // _CELL_MINUTES}}" for hour in range(0, 24, 3)).rstrip()]
    open_seconds = 0.0
    for midnight, start, end in zip(midnights, moments, moments[1:], strict=False):
        today = list(windows(found, start, end))
        open_seconds += sum(closes - opens for opens, closes in today)
        spans = [
            (_minute(opens, zone), _minute(closes, zone) if closes < end else DAY_MINUTES) for opens, closes in today
        ]
        words = ", ".join(format_hours(*span) for span in spans) or "closed"
        if any(dates.first <= midnight.date() <= dates.last for dates in found.skip):
            words += " (skipped)"
        if end - start != DAY_MINUTES * 60:
            words += f" (clocks change: a day of {(end - start) / 3600:g} hours)"
        lines.append(f"{midnight:%a %Y-%m-%d}  {_bar(spans)}  {words}")
    whole = moments[-1] - moments[0]
    share = open_seconds / whole if whole else 0
    return [*lines, "", f"Open {round(open_seconds / 3600, 2):g} of {whole / 3600:g} hours ({share:.0%})."]


def _bar(spans: list[tuple[int, int]]) -> str:
    closed, opened = "·█" if "utf" in sys.stdout.encoding.lower() else ".#"
    cells = range(0, DAY_MINUTES, _CELL_MINUTES)
    return "".join(opened if any(start - _CELL_MINUTES < at < end for start, end in spans) else closed for at in cells)


def _present(found: Schedule, now: float) -> str:
    from stoker.core.schedules.hours import phase_at, zone_of

    is_open, until = phase_at(found, now)
    if until == math.inf:
        return "It is open now, and never closes." if is_open else "It is closed now, and never opens."
    boundary = datetime.fromtimestamp(until, zone_of(found.zone))
    return f"It is {'open' if is_open else 'closed'} now, until {boundary:%a %Y-%m-%d %H:%M}."


def _minute(moment: float, zone: tzinfo) -> int:
    wall = datetime.fromtimestamp(moment, zone)
    return wall.hour * 60 + wall.minute


def _iso(moment: float, zone: tzinfo) -> str:
    return datetime.fromtimestamp(moment, zone).isoformat(timespec="seconds")
