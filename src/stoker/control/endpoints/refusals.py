"""What callers are told when an endpoint can't take their request."""

import time
from datetime import UTC, datetime

from stoker.control.endpoints.fleet import Fleet
from stoker.core.cost.budgets import Allotment
from stoker.core.elsewhere import what_starts
from stoker.core.endpoints.lifecycle import Stage
from stoker.core.schedules.duty import Duty, Mode
from stoker.core.schedules.hours import zone_of
from stoker.gateway.answers import error
from stoker.gateway.route import Refusal
from stoker.pools.interface import ScheduledBuild
from stoker.spec.schedules.cron import Cron
from stoker.spec.schedules.schedule import Schedule

_RETRY_STOPPED_SECONDS = 300
_RETRY_SPENT_SECONDS = 3600  # at most, since the limit may be raised
MODE_WORDS = {Mode.IN_HOURS: "open", Mode.OFF_HOURS: "on demand", Mode.CLOSED: "closed", Mode.STOPPED: "stopped"}


def when_shut(name: str, duty: Duty, schedule: Schedule | None) -> Refusal | None:
    if duty.is_open:
        return None
    code, opens_at = "stopped" if duty.mode is Mode.STOPPED else "closed", duty.opens_at
    if opens_at is None:
        message = f"{name} is {code} until its owner runs `stoker start {name}`."
        return lambda: error(503, code, message, _RETRY_STOPPED_SECONDS)
    shown = iso_time(opens_at, schedule)
    return lambda: error(503, code, f"{name} is {code}. It opens at {shown}.", opens_at - time.time(), opens_at=shown)


def when_spent(name: str, bar: Allotment | None) -> Refusal | None:
    """Callers are not told the amounts."""
    if bar is None:
        return None
    ends, shown = bar.window.until, iso_time(bar.window.until)
    message = f"{name} is closed, since a budget is spent. It opens at {shown}, or when an admin raises the budget."
    return lambda: error(503, "budget_spent", message, min(ends - time.time(), _RETRY_SPENT_SECONDS), opens_at=shown)


def when_failed(name: str, retry_at: float) -> Refusal:
    message = f"{name} can't start. Its owner can see why with `stoker ls` and `stoker logs {name}`."
    return lambda: error(503, "start_failed", message, retry_at - time.monotonic())


def when_removed(name: str) -> Refusal:
    return lambda: error(404, "no_such_endpoint", f"{name} has been removed.")


def when_stopping() -> Refusal:
    return lambda: error(503, "stopping", "The server is stopping.", 1)


def waiting_for(fleet: Fleet, is_for_callers: bool = False) -> str:
    """Callers are not told what else runs on the cards."""
    start = f"{what_starts(fleet.pool)} to start"
    if fleet.build is None and not any(slot.stage is Stage.LOADING for slot in fleet.slots):
        return "its image" if fleet.version.spec.is_in_containers else f"the {fleet.noun}'s files to be fetched"
    for slot in fleet.slots:
        if slot.holdup:
            return start if is_for_callers else str(slot.holdup)
        if slot.stage is Stage.WAITING and slot.waiting:
            return "room on a GPU" if is_for_callers else slot.waiting.reason
    if isinstance(fleet.build, ScheduledBuild) and not any(slot.berth for slot in fleet.slots if slot.stage.is_live):
        return start
    return "its server to be ready" if fleet.version.spec.is_server else "the model to load"


def iso_time(seconds: float, schedule: Schedule | Cron | None = None, timespec: str = "seconds") -> str:
    """In the schedule's zone, or else in UTC."""
    latest = datetime(9999, 1, 1, tzinfo=UTC).timestamp()
    zone = zone_of(schedule.zone) if schedule else UTC
    return datetime.fromtimestamp(min(seconds, latest), zone).isoformat(timespec=timespec)
