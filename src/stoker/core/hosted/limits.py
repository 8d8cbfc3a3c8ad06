"""When a platform is to stop a notebook. It keeps to that itself, so it holds while there is no server."""

import math
from typing import NamedTuple

from stoker.core.schedules.duty import Mode, Override, duty_at
from stoker.spec.hours import HoursKeys
from stoker.spec.units import unless_never


class Limits(NamedTuple):
    idle: float | None  # in seconds. None while its hours keep it running
    ends_at: float | None


def limits_at(spec: HoursKeys, override: Override | None, expires_at: float | None, now: float) -> Limits:
    duty = duty_at(spec, override, 0, now)
    is_in_hours, ends = duty.mode is Mode.IN_HOURS, math.inf
    if is_in_hours:
        ends = duty.until
        # A start by hand may outlast its hours, or lead into them. Nothing has to stop at that seam.
        while override and ends <= (override.until or 0):
            then = duty_at(spec, override, 0, ends)
            if (then.mode, then.floor) != (duty.mode, duty.floor):
                break
            ends = then.until
    idle = None if duty.floor and is_in_hours else unless_never(duty.sleep_after)
    return Limits(idle, unless_never(min(ends, expires_at or math.inf)))
