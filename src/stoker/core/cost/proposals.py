"""Working hours for an endpoint, from when its requests have come.

An hour counts as used or not, however many requests it had, so one load test at night moves nothing.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stoker.core.cost.holders import Holder, held_replicas
from stoker.core.cost.proposals_history import HOURS_A_WEEK, QUARTER, History
from stoker.core.wording import counted
from stoker.facts.machines import HOURS_A_MONTH
from stoker.spec.choices import OffHours
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.schedules.rules import Schedule, Shift
from stoker.spec.units import format_duration

LEAST_DAYS = 7
LEAST_REQUESTS = 50
_LEAST_OF_THE_WEEK = 0.9  # of its hours must have been watched
_LEAST_COVERED = 0.75  # of the quarter-hours with requests
_LEAST_FREED = 0.1  # of what it holds now
_USUAL = 1 / 3  # of the days, for an hour to be a usual one; of those hours, for a day
_LONGEST_BREAK = 2  # hours
_LEAST_USED = 4  # hours with a request, in all the weeks, for a window not to be chance


@dataclass(frozen=True)
class Proposed:
    schedule: Schedule
    lines: list[str]
    covered: float
    days_seen: int
    gpu_hours_freed: float
    note: str


def propose(holder: Holder, history: History, zone: str) -> Proposed | str:
    """Or else why there is none."""
    spec, requests = holder.spec, history.requests
    assert isinstance(spec, EndpointSpec)
    if not holder.cards:
        return "It holds no GPU, so a schedule would free none."
    seen = f"{counted(requests, 'request')} in {counted(history.days_seen, 'day')}"
    if history.days_seen < LEAST_DAYS or requests < LEAST_REQUESTS:
        return f"A proposal takes {LEAST_DAYS} days and {LEAST_REQUESTS} requests. So far: {seen}."
    watched, used = history.by_hour(zone)
    if sum(map(bool, watched)) < _LEAST_OF_THE_WEEK * HOURS_A_WEEK:
        return "There are hours of the week at which the server never ran, so their traffic is not known."
    schedule = Schedule(tuple(sorted(_shifts(watched, used))), (), zone, spec.schedule.skip if spec.schedule else ())
    if (
        not schedule.shifts
        or (history.inside(schedule) & history.used).bit_count() < _LEAST_COVERED * history.used.bit_count()
    ):
        return f"Its {seen} keep no regular hours."
    # A long `sleep_after` would let one stray request hold the card all night.
    is_slow_to_sleep = (spec.sleep_after or 0) > spec.usual_sleep_after
    sleep_after = None if is_slow_to_sleep else spec.sleep_after
    changed = spec.model_copy(
        update={"schedule": schedule, "off_hours": OffHours.ON_DEMAND, "sleep_after": sleep_after}
    )
    held = _replayed(spec, history)
    if (freed := held - _replayed(changed, history)) <= _LEAST_FREED * held:
        return f"Going by its {seen}, a schedule would free little or nothing that it does not free already."
    covered = history.requests_inside(schedule) / requests
    note = (
        f"From {seen}, {math.floor(covered * 100)}% of them in these hours. Set this under {holder.path}. "
        "A request at another time waits for it to wake, "
        f"and it sleeps again after {format_duration(sleep_after or spec.usual_sleep_after)}."
    )
    lines = [f"schedule: {schedule}", "off_hours: on_demand", *["sleep_after: null"] * is_slow_to_sleep]
    return Proposed(
        schedule,
        lines,
        covered,
        history.days_seen,
        freed / history.watched.bit_count() * HOURS_A_MONTH * holder.cards,
        note,
    )


def _replayed(spec: EndpointSpec, history: History) -> int:
    """The quarter-hours for which its replicas would have been up under that traffic, without any for load."""
    hours, kept = history.inside(spec.schedule), held_replicas(spec)
    open_ = hours if spec.off_hours is OffHours.CLOSED else history.watched
    awake, reach = history.used & open_, 0
    tail = int(min((spec.sleep_after or spec.usual_sleep_after) / QUARTER, len(history.counts)))
    while step := min(reach + 1, tail - reach):
        awake, reach = awake | awake << step, reach + step
    awake &= open_
    return kept * hours.bit_count() + (awake & ~hours).bit_count() if kept else awake.bit_count()


def _shifts(watched: Sequence[int], used: Sequence[int]) -> Iterator[Shift]:
    """Weekdays share their hours, and so does the weekend. A day is cut where it is quietest, so a night is whole."""
    by_hour = [sum(used[hour::24]) for hour in range(24)]
    cut = min(range(24), key=lambda hour: (sum(by_hour[(hour + near) % 24] for near in range(-2, 2)), hour))
    if 2 * sum(by_hour[:cut]) > sum(by_hour) and by_hour[0] * by_hour[-1] == 0:
        cut -= 24  # most of the work comes before the cut, and belongs to that day
    seen_on, used_on = (_by_day(counts, cut) for counts in (watched, used))
    for group in (range(5), range(5, 7)):
        busiest = max(sum(used_on[day]) for day in group)
        days = [day for day in group if sum(used_on[day]) >= _USUAL * busiest]
        seen, hits = (list(map(sum, zip(*(on[day] for day in days), strict=True))) for on in (seen_on, used_on))
        usual = [hour for hour in range(24) if hits[hour] >= max(2, _USUAL * seen[hour])]
        for first, end in _bridged(usual):
            if sum(hits[first:end]) >= _LEAST_USED:
                for day in days:
                    yield from _shifts_from(day * 24 + cut + first, end - first)


def _by_day(counts: Sequence[int], cut: int) -> list[list[int]]:
    week = [*counts[cut:], *counts[:cut]]
    return [week[day * 24 : day * 24 + 24] for day in range(7)]


def _shifts_from(hour_of_week: int, hours: int) -> list[Shift]:
    day, start = divmod(hour_of_week % HOURS_A_WEEK, 24)
    if hours == 24 and start:  # a window can't end when it starts
        return [Shift(day, start * 60, 24 * 60), Shift((day + 1) % 7, 0, start * 60)]
    return [Shift(day, start * 60, (start + hours) * 60)]


def _bridged(hours: Sequence[int]) -> list[tuple[int, int]]:
    found: list[tuple[int, int]] = []
    for hour in hours:
        if found and hour - found[-1][1] <= _LONGEST_BREAK:
            found[-1] = (found[-1][0], hour + 1)
        else:
            found.append((hour, hour + 1))
    return found
