"""Each pool's machine as the ledger sees it."""

from dataclasses import replace

from stoker.core.cost.bills import Bill
from stoker.core.gpus.cards import Card
from stoker.core.machines.billing import bill_of_owned, bill_of_rented, is_accounted_for
from stoker.core.machines.cards import Sightings, cards_of_machine, identity_of
from stoker.core.machines.phases import state_of
from stoker.pools.machines.acquaintance import machine_of
from stoker.pools.machines.owned import OwnedMachine
from stoker.pools.machines.rented.machine import RentedMachine
from stoker.spec.places.machine import MachinePoolSpec


def of_owned(machine: OwnedMachine, seen: Sightings) -> Bill:
    return bill_of_owned(machine_of(machine.pool.host), machine.pool, _cards(machine.name, machine.pool, seen))


def of_rented(machine: RentedMachine, seen: Sightings, now: float) -> Bill | None:
    """None while that can't be told."""
    rental, spells, pool = machine.records.rental, machine.records.spells, machine.pool
    # A VM that takes a new lease is running, whatever keeps its provider from saying so.
    signs = (machine.tracker.heard_at, machine.boarding.lease.renewed_at)
    if not is_accounted_for(rental, spells, max(filter(None, signs), default=None), now):
        return None
    if rental.tenancy and rental.settings:  # it may not be what the pool asks for by now
        pool = pool.model_copy(update={"kind": rental.settings["kind"], "machine": rental.tenancy.machine})
    state = state_of(rental, machine.tracker.watch, is_up=machine.uptime is not None)
    bill = bill_of_rented(machine.name, pool, _cards(machine.name, pool, seen), rental, spells, state)
    return replace(bill, is_lasting=machine.removed_at is None)


def _cards(name: str, pool: MachinePoolSpec, seen: Sightings) -> list[Card]:
    return cards_of_machine(name, pool, seen.get((name, identity_of(pool))))
