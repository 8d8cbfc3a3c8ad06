"""When a workload holds what it runs on in the coming month: at the least, and at the most."""

import math
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from cronsim import CronSim

from stoker.core.cost.entries import HOUR
from stoker.core.cost.holders import Holder, held_replicas
from stoker.core.schedules.hours import moment_of, windows, zone_of
from stoker.facts.machines import HOURS_A_MONTH
from stoker.spec.choices import OffHours
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.runs.job import JobSpec
from stoker.spec.schedules.cron import Cron
from stoker.spec.schedules.schedule import Schedule

MONTH = HOURS_A_MONTH * HOUR

Spans = tuple[tuple[float, float], ...]  # in seconds from the month's start, in order and apart


class Hold(NamedTuple):
    spans: Spans
    copies: int  # replicas, or trials side by side


def holds_of(holder: Holder, now: float) -> tuple[Hold, Hold]:
    """With no requests and runs that end at once, and with all that the file allows."""
    spec, start = holder.spec, month_start(now)
    if isinstance(spec, JobSpec):
        if holder.cron is None:
            return Hold((), 0), Hold((), 0)
        lanes = _lanes(spec, holder.cards)
        return Hold(runs(holder.cron, 0, start), 1), Hold(runs(holder.cron, longest_run(spec) / lanes, start), lanes)
    always: Spans = ((0, MONTH),)
    hours = _hours(spec.schedule, start) if spec.schedule else always
    kept = held_replicas(spec)
    # Each opening wakes it, even if nothing then keeps it awake.
    least = hours if kept else _openings(hours, spec.sleep_after or 0) if spec.schedule else ()
    most = hours if spec.off_hours is OffHours.CLOSED else always
    if holder.expires_at is not None:
        left = round(holder.expires_at - now)
        least, most = (tuple((a, min(b, left)) for a, b in spans if a < left) for spans in (least, most))
    return Hold(least, kept or 1), Hold(most, spec.replicas.max if isinstance(spec, EndpointSpec) else 1)


def month_start(now: float) -> float:
    """On the hour, so that a dry run and the apply after it agree."""
    return now // HOUR * HOUR


def longest_run(spec: JobSpec) -> float:
    """With every attempt of every trial, one after another."""
    return (spec.timeout or math.inf) * (1 + spec.retries) * _trials(spec)


def united(spans: Iterable[tuple[float, float]], tail: float = 0, until: float = MONTH) -> Spans:
    """Each lasts `tail` longer."""
    found: list[tuple[float, float]] = []
    for start, end in sorted(spans):
        end = min(end + tail, until)
        if found and start <= found[-1][1]:
            found[-1] = (found[-1][0], max(end, found[-1][1]))
        else:
            found.append((start, end))
    return tuple(found)


def hours_in(spans: Spans) -> float:
    return sum(end - start for start, end in spans) / HOUR


@lru_cache(maxsize=64)
def runs(cron: Cron, seconds: float, start: float) -> Spans:
    """A run is skipped while the last goes on. It goes by days, since a month has too many minutes to walk through."""
    zone, days = zone_of(cron.zone), " ".join(cron.expression.split()[2:])
    first = datetime.fromtimestamp(start, zone).replace(tzinfo=None) - timedelta(days=1)
    fields = CronSim(cron.expression, first)
    times = [hour * HOUR + minute * 60 for hour in fields.hours for minute in fields.minutes]
    whole_day = united(((at, at) for at in times), seconds, math.inf)
    found: list[tuple[float, float]] = []
    midnights = (moment_of(day, zone) - start for day in CronSim(f"0 0 {days}", first))
    for midnight in takewhile(lambda at: at < MONTH, midnights):
        today = whole_day if midnight >= 0 else [(at, at + seconds) for at in times]
        found += [(midnight + a, midnight + b) for a, b in today if 0 <= midnight + a < MONTH]
    return united(found)


@lru_cache(maxsize=2048)
def _hours(schedule: Schedule, start: float) -> Spans:
    return tuple((each.start - start, each.end - start) for each in windows(schedule, start, start + MONTH))


def _openings(hours: Spans, seconds: float) -> Spans:
    return tuple((start, min(end, start + seconds)) for start, end in hours)


def _trials(spec: JobSpec) -> int:
    return (spec.sweep.trials or spec.sweep.points or 1) if spec.sweep else 1


def _lanes(spec: JobSpec, cards: float) -> int:
    if (sweep := spec.sweep) is None:
        return 1
    fitting = max(1, int(sweep.max_gpus / cards)) if sweep.max_gpus and cards else sweep.parallel or 1
    return min(fitting, sweep.parallel or fitting, _trials(spec))
