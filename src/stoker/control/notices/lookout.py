"""Reads off control what may be worth a notice."""

import math
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from stoker.control.apply.shipping import original_of
from stoker.control.endpoints.endpoint import Endpoint
from stoker.control.notebooks.notebook import Notebook
from stoker.control.runs.run import label_of
from stoker.core.endpoints.lifecycle import Stage
from stoker.core.notices import idling, readings
from stoker.core.notices.concerns import Reading
from stoker.spec.places.machine import RentedPoolSpec
from stoker.store.runs import RunRecord

if TYPE_CHECKING:
    from stoker.control.control import Control


def read_all(control: "Control", known: Collection[str], now: float) -> Iterator[Reading]:
    """`known` has the subjects of concerns. Nothing is worked out for other workloads that are well."""
    for endpoint in control.registry.endpoints.values():
        yield from _of_endpoint(endpoint, known, now)
    for notebook in control.notebooks.by_name.values():
        yield from _of_notebook(notebook, now)
    yield from _of_machines(control, known)


def failure_of(run: RunRecord) -> str:
    return readings.failed_run(run.kind, label_of(run), run.owner, run.detail)


def rented_and_on(control: "Control") -> set[str]:
    """A stopped machine's disk is billed too, but that is not idling."""
    pools = control.room.layout.declared
    billed = (name for name, each in control.meter.bills.items() if any(bill.power != "off" for bill in each.bills))
    return {name for name in billed if isinstance(pools.get(name), RentedPoolSpec)}


def fix_for_idling(control: "Control", subject: str, now: float) -> str:
    (kind, _, name), registry = subject.partition(" "), control.registry
    if kind == idling.MACHINE:
        machine = machines.rented.get(name) if (machines := control.pool.machines()) else None
        return idling.fix_for_machine(name, machine.holds.names, machine.pool.stop_after) if machine else "It has gone."
    found = registry.endpoints.get(name) or registry.definitions.get(name)
    override = found.record.override if found else None
    is_started = bool(override and override.is_start and (override.until or math.inf) > now)
    return idling.fix_for_workload(kind, name, found and found.spec, is_started)


def _of_endpoint(endpoint: Endpoint, known: Collection[str], now: float) -> Iterator[Reading]:
    name, rollout = endpoint.name, endpoint.rollout
    main, failed = rollout.main, rollout.last_failed
    if main.failure or (known and f"endpoint {name}" in known):
        is_down = main.failure and endpoint.duty.is_open and not main.ready()
        has_run = main.last_wake is not None and not main.failure
        yield readings.of_workload(
            "endpoint", name, main.version.number, str(main.failure) if is_down else None, has_run
        )
    if failed:
        yield readings.of_rollout(name, failed.version.number, str(failed.failure), main.version.number)
    if expires_at := endpoint.expires_at:
        kind: readings.Expiring = "preview" if original_of(endpoint) else "endpoint"
        if reading := readings.of_expiry(kind, name, expires_at, endpoint.spec.expires or math.inf, now):
            yield reading


def _of_notebook(notebook: Notebook, now: float) -> Iterator[Reading]:
    name, definition = notebook.name, notebook.definition
    failure = notebook.failure.message if notebook.failure else None
    has_run = notebook.session is not None and notebook.session.stage is Stage.READY
    yield readings.of_workload("notebook", name, definition.revision.number, failure, has_run)
    expires_at, life = definition.revision.expires_at, definition.spec.expires or math.inf
    if expires_at and (reading := readings.of_expiry("notebook", name, expires_at, life, now)):
        yield reading


def _of_machines(control: "Control", known: Collection[str]) -> Iterator[Reading]:
    machines = control.pool.machines()
    found = {machine.pool: machine for machine in machines.report()} if machines else {}
    for pool, machine in found.items():
        yield readings.of_start(pool, machine.kind, machine.state, machine.problem)
        if machines and (rented := machines.rented.get(pool)):
            whereabouts = f"{machine.id or 'its VM'} in {machine.zone}"
            yield readings.of_stop(pool, machine.state, rented.tracker.problem, whereabouts)
    for kind, _, pool in (subject.partition(" ") for subject in known):
        if kind == "stop" and pool not in found:  # a removed pool is listed for as long as anything of it is left
            yield readings.of_stop(pool, "none", None, "")
