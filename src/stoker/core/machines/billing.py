"""What a pool's one machine costs, rented or owned."""

import math
from collections.abc import Sequence
from typing import Literal, cast

from stoker.core.cost.bills import Bill, BilledCards
from stoker.core.gpus.cards import Card
from stoker.core.machines.phases import State
from stoker.core.machines.rental import Rental, Spell
from stoker.core.machines.spells import FRESH_SECONDS, is_running
from stoker.facts.machines import Cloud, address_price, disk_price, machine_named
from stoker.spec.places.machine import MachinePoolSpec, RentedPoolSpec

_BETWEEN_LOOKS_WHEN_STOPPED = 600


def bill_of_owned(host: str, pool: MachinePoolSpec, cards: Sequence[Card]) -> Bill:
    """It is the team's all the time, whether or not it answers."""
    price = _own_price(pool, cards)
    return Bill(host, _billed(cards), price, ran=((0, math.inf),), is_simulated=bool(pool.simulate_gpus))


def bill_of_rented(
    name: str, pool: RentedPoolSpec, cards: Sequence[Card], rental: Rental, spells: Sequence[Spell], state: State
) -> Bill:
    """`pool` has the type that the VM has. A spot VM gets the price on demand, which its own stays below."""
    listed, price = machine_named(pool.machine or ""), _own_price(pool, cards)
    if pool.price is None and listed and listed.cloud == pool.kind:
        price = listed.price
    power: Literal["starting", "running", "off"] = "off"
    if is_running(spells):
        power = "starting" if state == "starting" else "running"
    ran = tuple((each.start, math.inf if each.end is None else each.end) for each in spells)
    return Bill(name, _billed(cards), price, power, ran, upkeep_of(rental), bool(pool.simulate_gpus))


def upkeep_of(rental: Rental) -> float:
    if (settings := rental.settings) is None:
        return 0
    cloud, has_disk = cast(Cloud, settings["kind"]), bool(rental.tenancy and rental.tenancy.id)
    return disk_price(cloud, settings["disk"]) * has_disk + address_price(cloud) * bool(rental.static_address)


def is_accounted_for(rental: Rental, spells: Sequence[Spell], heard_at: float | None, now: float) -> bool:
    """Whether its spells can be trusted. After a restart or a laptop's sleep, it may have stopped long ago."""
    if rental.tenancy is None or rental.tenancy.asked_at is None:
        return True
    patience = FRESH_SECONDS + _BETWEEN_LOOKS_WHEN_STOPPED * (not is_running(spells))
    return heard_at is not None and now - heard_at < patience


def _own_price(pool: MachinePoolSpec, cards: Sequence[Card]) -> float | None:
    return pool.price * len(cards) if pool.price is not None and cards else None


def _billed(cards: Sequence[Card]) -> tuple[BilledCards, ...]:
    return tuple(BilledCards(card.id, 1, card.memory_bytes) for card in cards)
