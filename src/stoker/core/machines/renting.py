"""What to do next about a pool's rented machine."""

import math
from dataclasses import dataclass
from enum import Enum

from stoker.core.holdup import Holdup
from stoker.core.machines.rental import Difference, Rental, Strikes, Tenancy
from stoker.core.machines.vm import Power, Vm

LEASE_SECONDS = 900
LEASE_MARGIN = 600  # after a job's timeout, for its grace and for its output to leave scratch space
RENEWAL_SECONDS = 60
SETTLING_SECONDS = 180  # after `create`, for which a provider may still deny that there is a VM
MOST_STRIKES = 3

_STALE_SECONDS = 60  # after `start`, for which it may still be shown as stopped
_REPEAT_SECONDS = 30  # before an order that has had no effect is given again
_STARTING_SECONDS = 1800
_ADDRESS_SECONDS = 600  # less than its first lease, or it would be started again and again


class Step(Enum):
    PLAN = "plan"  # choose a zone, and record the intent
    CREATE = "create"
    LOOK = "look"
    START = "start"
    FAIL = "fail"  # a start that was accepted has come to nothing
    BOARD = "board"  # connect, and set it up
    STOP = "stop"
    DELETE = "delete"
    FORGET = "forget"  # there is no such VM
    CLEAR = "clear"


@dataclass(frozen=True)
class Wait:
    until: float = math.inf


@dataclass(frozen=True)
class Watch:
    """What this server has asked of the provider, and heard from it."""

    vm: Vm | None = None
    seen_at: float | None = None  # None if that is out of date
    changed_at: float = 0  # the last call that was to change something, or the last change that was seen
    starting_since: float | None = None  # of a start that has not yet led to a running VM
    has_stirred: bool = False  # since then it has been seen in another state than stopped
    ordered_at: float | None = None
    was_deleting: bool = False
    not_before: float = 0  # for any call, after one has failed
    no_start_before: float = 0  # after a start that came to little or nothing


@dataclass(frozen=True)
class Embargo:
    """The machine is not started, whoever asks."""

    holdup: Holdup
    why_it_stops: str = ""  # follows "since". With this, it stops as soon as it has no work


@dataclass(frozen=True)
class Demand:
    is_asked: bool = False  # somebody waits for it to be up
    idle_until: float = math.inf  # when it is to stop
    difference: Difference | None = None  # from the pool as it is now. None if that has been removed
    busy_until: float = 0  # work that began before that difference may go on until then
    is_boarded: bool = False  # it is being set up, or is in use


def next_step(rental: Rental, watch: Watch, demand: Demand, now: float) -> Step | Wait:
    if now < watch.not_before:
        return _while_put_off(rental.tenancy, watch, demand, now)
    if (tenancy := rental.tenancy) is None:
        if rental.settings and (demand.difference is None or demand.difference.of_place):
            return Step.CLEAR
        return _if_asked(Step.PLAN, watch, demand, now)
    is_unwanted = tenancy.order == "delete" or demand.difference is None or bool(demand.difference.keys)
    if tenancy.asked_at is None:
        return Step.CREATE if _is_still_meant(is_unwanted, demand) else Step.FORGET
    if watch.seen_at is None or now >= (next_look := watch.seen_at + _between_looks(watch)):
        return Step.LOOK
    if watch.vm is None:
        step = _while_unknown(tenancy, is_unwanted, watch, demand, now)
    elif watch.vm.power is Power.GONE:
        step = Step.FORGET
    elif is_unwanted and (tenancy.order == "delete" or watch.vm.power is not Power.RUNNING or now >= demand.busy_until):
        step = Wait() if watch.vm.power is Power.DELETING else _order(Step.DELETE, tenancy, watch, now)
    else:
        step = _while_there(tenancy, watch.vm, watch, demand, now)
    return Wait(min(step.until, next_look)) if isinstance(step, Wait) else step


def _while_put_off(tenancy: Tenancy | None, watch: Watch, demand: Demand, now: float) -> Step | Wait:
    """With expired credentials no look ever succeeds. A stop fails too, but it leads to the end of the lease."""
    may_go_on = tenancy is not None and tenancy.order is None and (demand.is_boarded or tenancy.lease_until > now)
    stop_at = _stop_at(demand) if may_go_on else math.inf
    return Step.STOP if now >= stop_at else Wait(min(watch.not_before, stop_at))


def has_a_needless_lease(tenancy: Tenancy | None, now: float) -> bool:
    """It is meant to be off, and its lease would keep it on. After a job, that may be for days."""
    return bool(tenancy and tenancy.order and tenancy.address and tenancy.lease_until > now)


def is_at_rest(tenancy: Tenancy | None, watch: Watch) -> bool:
    """It is off, or will be with nothing more from this server."""
    if tenancy is None or tenancy.asked_at is None or watch.ordered_at is not None:
        return True
    is_known = watch.seen_at is not None and watch.starting_since is None
    return bool(is_known and watch.vm and watch.vm.power not in (Power.STARTING, Power.RUNNING))


def _is_still_meant(is_unwanted: bool, demand: Demand) -> bool:
    return demand.is_asked and not is_unwanted and not (demand.difference and demand.difference.of_type)


def _while_unknown(tenancy: Tenancy, is_unwanted: bool, watch: Watch, demand: Demand, now: float) -> Step | Wait:
    assert tenancy.asked_at is not None
    if watch.was_deleting or (watch.seen_at or 0) >= tenancy.asked_at + SETTLING_SECONDS:
        return Step.FORGET
    if tenancy.id is None and _is_still_meant(is_unwanted, demand):
        return _if_asked(Step.CREATE, watch, demand, now)
    return Wait()


def _while_there(tenancy: Tenancy, vm: Vm, watch: Watch, demand: Demand, now: float) -> Step | Wait:
    if vm.power is Power.STOPPED:
        if watch.starting_since is None:
            return _if_asked(Step.START, watch, demand, now)
        # A failure that is shown at once may be that of the start before.
        patience = 0 if watch.has_stirred else _STALE_SECONDS / 6 if vm.failure else _STALE_SECONDS
        return Step.FAIL if (watch.seen_at or 0) >= watch.starting_since + patience else Wait()
    if vm.power in (Power.STOPPING, Power.DELETING):
        return Wait()
    if tenancy.order == "stop":
        return _order(Step.STOP, tenancy, watch, now)
    if now >= (stop_at := _stop_at(demand)):
        return Step.STOP
    if vm.power is Power.STARTING or not vm.address:
        patience = _STARTING_SECONDS if vm.power is Power.STARTING else _ADDRESS_SECONDS
        return Step.FAIL if now >= watch.changed_at + patience and not tenancy.stretched_until else Wait(stop_at)
    return Wait(stop_at) if demand.is_boarded else Step.BOARD


def _stop_at(demand: Demand) -> float:
    is_outdated = demand.difference is None or demand.difference.keys or demand.difference.of_type
    return min(demand.idle_until, demand.busy_until) if is_outdated else demand.idle_until


def _if_asked(step: Step, watch: Watch, demand: Demand, now: float) -> Step | Wait:
    if not demand.is_asked or demand.difference is None:
        return Wait()
    return step if now >= watch.no_start_before else Wait(watch.no_start_before)


def _order(step: Step, tenancy: Tenancy, watch: Watch, now: float) -> Step | Wait:
    if tenancy.order == step.value and watch.ordered_at is not None and now < watch.ordered_at + _REPEAT_SECONDS:
        return Wait(watch.ordered_at + _REPEAT_SECONDS)
    return step


def _between_looks(watch: Watch) -> float:
    """Often while something is under way, and ever less often while nothing changes."""
    quiet = (watch.seen_at or 0) - watch.changed_at
    is_under_way = watch.starting_since is not None or watch.ordered_at is not None
    power = watch.vm.power if watch.vm and not is_under_way else None
    if power is Power.STOPPED:
        return min(max(quiet, 10), 600)
    if power is Power.RUNNING:
        return min(max(quiet, 5), 60)
    return min(max(quiet / 8, 1), 15)


def pause_after(failures: int, first: float, longest: float) -> float:
    return float(min(first * 2 ** min(failures - 1, 20), longest)) if failures > 0 else 0


def barred_until(strikes: Strikes) -> float:
    """Until when no further machine is tried. Each that fails after the bound doubles the wait, up to a day."""
    return strikes.at + pause_after(strikes.count - MOST_STRIKES + 1, 3600, 86_400) if strikes.count else 0


def lease_end(stretched_until: float, now: float) -> float:
    return max(now + LEASE_SECONDS, stretched_until + LEASE_MARGIN)
