"""What a workload's hours, and a person's start or stop, ask of it at one time. Times are POSIX seconds."""

import math
from dataclasses import dataclass
from enum import Enum, auto

from stoker.core.schedules.hours import Phase, phase_at
from stoker.spec.choices import OffHours
from stoker.spec.hours import HoursKeys
from stoker.spec.units import unless_never


class Mode(Enum):
    IN_HOURS = auto()
    OFF_HOURS = auto()  # and woken by requests
    CLOSED = auto()
    STOPPED = auto()


@dataclass(frozen=True)
class Override:
    is_start: bool
    until: float | None  # None: until the next command


@dataclass(frozen=True)
class Duty:
    mode: Mode
    floor: int  # the replicas that are kept running
    sleep_after: float
    until: float  # when this may change
    is_guaranteed: bool = False  # whether apply has set the floor's room aside
    opens_at: float | None = None

    @property
    def is_open(self) -> bool:
        return self.mode in (Mode.IN_HOURS, Mode.OFF_HOURS)


def kept_replicas(spec: HoursKeys) -> int:
    """During its hours."""
    return max(spec.least_replicas, 1 if spec.schedule and spec.sleep_after is None else 0)


def lead_time(cold_start_seconds: float) -> float:
    return 1.5 * cold_start_seconds + 5


def override_for(spec: HoursKeys, is_start: bool, seconds: float | None, now: float) -> Override | None:
    if seconds is not None:
        return Override(is_start, unless_never(now + seconds))
    if spec.schedule is None and is_start:
        return None
    boundary = _phase(spec, now).until
    return Override(is_start, unless_never(boundary))


def duty_at(spec: HoursKeys, override: Override | None, lead: float, now: float) -> Duty:
    phase, kept = _phase(spec, now), kept_replicas(spec)
    sleep_after = spec.sleep_after or spec.usual_sleep_after
    ends = (math.inf if override.until is None else override.until) if override else now
    if override and now < ends:
        if not override.is_start:
            return _shut(spec, Mode.STOPPED, ends, lead, now)
        floor = kept if spec.schedule else max(kept, 1)
        return Duty(Mode.IN_HOURS, floor, sleep_after, min(ends, phase.until), phase.is_open and floor == kept)
    if phase.is_open:
        return Duty(Mode.IN_HOURS, kept, sleep_after, phase.until, is_guaranteed=True)
    if spec.off_hours is OffHours.CLOSED:
        return _shut(spec, Mode.CLOSED, now, lead, now)
    if now < phase.until - lead:
        return Duty(Mode.OFF_HOURS, 0, sleep_after, phase.until - lead)
    return Duty(Mode.OFF_HOURS, max(kept, 1), sleep_after, phase.until)


def _shut(spec: HoursKeys, mode: Mode, ends: float, lead: float, now: float) -> Duty:
    """No request is taken until `ends`, nor after that until its hours allow."""
    sleep_after = spec.sleep_after or spec.usual_sleep_after
    if math.isinf(ends):
        return Duty(mode, 0, sleep_after, ends)
    then = _phase(spec, ends)
    window = ends if then.is_open else then.until
    opens_at = window if spec.off_hours is OffHours.CLOSED else ends
    # A person who stops it wants the card now, so it is not started ahead for the end of that.
    starts_at = window - lead if mode is Mode.CLOSED else math.inf
    is_ahead = now >= starts_at
    changes = [at for at in (ends, starts_at, opens_at) if at > now]
    floor = max(kept_replicas(spec), 1) if is_ahead else 0
    return Duty(mode, floor, sleep_after, min(changes), opens_at=unless_never(opens_at))


def _phase(spec: HoursKeys, now: float) -> Phase:
    return phase_at(spec.schedule, now) if spec.schedule else Phase(True, math.inf)
