"""Where a rented machine stands, in words."""

from typing import Literal

from stoker.core.holdup import Holdup
from stoker.core.machines.rental import Difference, Rental
from stoker.core.machines.renting import Demand, Embargo, Watch
from stoker.core.machines.vm import Power, Vm
from stoker.core.wording import listed, one
from stoker.spec.units import format_duration

TAKEN_BACK = "was taken back by the cloud"

State = Literal["none", "unknown", "starting", "running", "stopping", "stopped", "deleting"]

_STATES: dict[Power, State] = {
    Power.STARTING: "starting",
    Power.RUNNING: "running",
    Power.STOPPING: "stopping",
    Power.STOPPED: "stopped",
    Power.DELETING: "deleting",
    Power.GONE: "none",
}


def state_of(rental: Rental, watch: Watch, is_up: bool) -> State:
    if (tenancy := rental.tenancy) is None or tenancy.asked_at is None:
        return "none"
    if is_up:
        return "running"
    if tenancy.order == "delete":
        return "deleting"
    if tenancy.order == "stop":
        return "stopping"
    if watch.vm is None:
        return "unknown" if tenancy.id else "starting"
    is_starting = watch.vm.power is Power.RUNNING or (watch.vm.power is Power.STOPPED and watch.starting_since)
    return "starting" if is_starting else _STATES[watch.vm.power]


def holdup_of(
    machine: str,
    rental: Rental,
    watch: Watch,
    demand: Demand,
    now: float,
    *,
    trouble: str | None,
    shortage: str | None,
    setting_up: Holdup | None,
) -> Holdup:
    """What somebody who needs it now has to wait for."""
    state = state_of(rental, watch, is_up=False)
    if setting_up:
        return setting_up
    if demand.difference != Difference() and now < demand.busy_until:
        why = "The pool has changed so that its machine has to be stopped, and a job is still running there."
        return Holdup("a job on its old machine to end", why)
    if demand.is_boarded:
        return Holdup("its machine to answer", trouble or "")
    if trouble:
        return Holdup("another try at the cloud", trouble)
    if shortage and state != "starting":
        return Holdup(f"the cloud to have {one(machine)} free", shortage)
    if state == "stopping":
        return Holdup("its machine to stop, so that it can be started again")
    if state == "deleting" or (state == "none" and demand.difference and demand.difference.of_place):
        return Holdup("its old machine to be deleted")
    if now < watch.no_start_before:
        return Holdup("a pause after its machine's last start, which came to nothing", rental.strikes.reason)
    if rental.tenancy and rental.tenancy.id:
        return Holdup(f"its {machine} to start")
    return Holdup(f"{one(machine)} to be created")


def why_it_stops(differs: Difference | None, is_leaving: bool, embargo: Embargo | None, stop_after: float) -> str:
    """It follows "since"."""
    if differs is None:
        return "its pool was removed"
    if differs != Difference():
        return f"the pool's {listed([f'`{key}`' for key in differs.keys or ['machine']])} changed"
    if is_leaving:
        return "the server is stopping"
    return (embargo and embargo.why_it_stops) or f"it has had no work for {format_duration(stop_after)}"


def departure_of(vm: Vm | None, has_notice: bool) -> tuple[Literal["stopped", "preempted", "lost"], str]:
    """For one that Stoker has not told to stop."""
    if vm and vm.power in (Power.STARTING, Power.RUNNING):
        return "lost", "has been started afresh"
    if has_notice or (vm and vm.is_preempted):
        return "preempted", TAKEN_BACK
    if vm is None or vm.power in (Power.DELETING, Power.GONE):
        return "stopped", "was deleted, and not by Stoker"
    return "stopped", "was stopped by a person or the cloud, or because its lease ran out"
