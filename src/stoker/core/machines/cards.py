"""The cards of a pool's machine, whether or not that is running."""

from collections.abc import Mapping
from dataclasses import replace

from stoker.core.gpus.cards import UNKNOWN_KIND, Card, chosen_cards, simulated_cards
from stoker.core.machines.sighting import MachineSighting
from stoker.facts.cards import CardKind, card_named
from stoker.facts.machines import Machine, machine_named
from stoker.spec.places.machine import MachinePoolSpec, RentedPoolSpec

Sightings = Mapping[tuple[str, str], MachineSighting]  # by pool and identity, since a pool may be about to change


def identity_of(pool: MachinePoolSpec) -> str:
    return (pool.machine or "") if isinstance(pool, RentedPoolSpec) else str(getattr(pool, "host", ""))


def in_the_catalogue(pool: RentedPoolSpec) -> Machine | None:
    found = machine_named(pool.machine or "")
    return found if found and (found.cloud, found.name) == (pool.kind, pool.machine) else None


def cards_there(name: str, pool: MachinePoolSpec, seen: MachineSighting | None) -> list[Card]:
    """As it would name them itself."""
    if pool.simulate_gpus:
        return simulated_cards(name, pool.simulate_gpus)
    if seen and seen.cards:
        return [card if seen.is_up else replace(card, used_bytes=0, processes={}, activity=None) for card in seen.cards]
    if not isinstance(pool, RentedPoolSpec):
        return []
    if machine := in_the_catalogue(pool):
        return [_of_kind(machine.card, at) for at in range(machine.cards)]
    kind = card_named(pool.gpu.types[0]) if pool.gpu.types else None
    return [_of_kind(kind, at) for at in range(pool.gpu.count or 0)]


def cards_of_machine(name: str, pool: MachinePoolSpec, seen: MachineSighting | None) -> list[Card]:
    """Under ids that stay the same when the machine is replaced."""
    is_away = not (seen and seen.is_up)
    return [
        replace(card, id=card.id if card.is_simulated else f"VM-{name}-{card.index}", is_in_a_pod=True, is_away=is_away)
        for card in chosen_cards(cards_there(name, pool, seen), pool.cards)
    ]


def _of_kind(kind: CardKind | None, index: int) -> Card:
    if kind is None:
        return Card("", UNKNOWN_KIND, None, index)
    return Card("", kind.full_name, kind.memory_bytes, index, capability=kind.capability, is_arm=kind.is_arm)
