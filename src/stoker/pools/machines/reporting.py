"""Machines as `stoker machines` shows them."""

import time
from datetime import UTC, datetime
from typing import cast

from stoker import views
from stoker.core.machines.phases import state_of
from stoker.facts.machines import Cloud, address_price, disk_price, machine_named
from stoker.pools.machines.owned import OwnedMachine
from stoker.pools.machines.rented.machine import RentedMachine
from stoker.pools.machines.rented.settings import pool_of
from stoker.spec.places.machine import RentedPoolSpec
from stoker.spec.units import format_size

_LATEST = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


def of_owned(machine: OwnedMachine) -> views.Machine:
    state: views.MachineState = "running" if machine.uptime else "unknown"
    return views.Machine(
        machine.name, "ssh", state, problem=machine.problem, address=machine.pool.host, held_by=machine.holders
    )


def of_unreadable(name: str, kind: str, problem: str) -> views.Machine:
    return views.Machine(name, kind, "unknown", problem=problem)


def of_rented(machine: RentedMachine) -> views.Machine:
    rental, tracker, demand = machine.records.rental, machine.tracker, machine.demand()
    state = state_of(rental, tracker.watch, is_up=machine.uptime is not None)
    tenancy = rental.tenancy if state != "none" else None
    pool = pool_of(rental.settings) if tenancy and rental.settings else machine.pool
    kind = tenancy.machine if tenancy else pool.machine
    listed, is_on = machine_named(kind or ""), state in ("starting", "running")
    cards, rate = listed.cards if listed else machine.pool.gpu.count, machine.pool.price
    own_price = rate * cards if rate is not None and cards else None
    listed = listed if own_price is None else None
    keeps_disk = bool(tenancy) and not (pool.spot and pool.kind == "aws")  # which is deleted, not stopped
    kept = [_disk(pool)] * keeps_disk + [_address(pool)] * bool(rental.settings and rental.settings["static_ip"])
    return views.Machine(
        *(machine.name, pool.kind, state),
        phase=f"waiting for {machine.holdup().reason}" if demand.is_asked or state == "starting" else None,
        problem=tracker.problem or tracker.bar() or tracker.shortage or machine.boarding.lease.problem,
        type=kind,
        id=tenancy.id if tenancy else None,
        zone=tenancy.intent.zone if tenancy else None,
        address=(tenancy.address if tenancy else None) or rental.static_address,
        is_spot=pool.spot,
        is_removed=machine.removed_at is not None,
        price=listed.price if listed else own_price,
        price_region=listed.region if listed else None,
        priced_on=listed.priced_on.isoformat() if listed and listed.priced_on else None,
        stops_at=_iso(max(demand.idle_until, time.time())) if is_on else None,
        lease_until=_iso(tenancy.lease_until) if tenancy and is_on else None,
        held_by=machine.holds.names,
        only_on_its_disk=machine.only_there(),
        billed_while_stopped=kept,
    )


def _disk(pool: RentedPoolSpec) -> views.Charge:
    return views.Charge(f"a disk of {format_size(pool.disk)}", disk_price(cast(Cloud, pool.kind), pool.disk))


def _address(pool: RentedPoolSpec) -> views.Charge:
    return views.Charge("a static address", address_price(cast(Cloud, pool.kind)))


def _iso(seconds: float) -> str | None:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds") if 0 < seconds < _LATEST else None
