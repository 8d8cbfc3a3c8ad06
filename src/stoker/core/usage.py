"""Whose the memory on a card is. NVML may give no figure for a process, or name it by its pid outside a container."""

from collections.abc import Iterable
from dataclasses import dataclass

from stoker.core.cards import Card

_NOISE = 64 << 20


@dataclass(frozen=True)
class Occupant:
    pid: int | None
    reserved: int
    used_before: int  # on the card, when it was given its room
    loaded_size: int | None = None  # what it is taken to hold, once it has loaded


def size_of(occupant: Occupant, card: Card) -> int:
    if occupant.pid and occupant.pid in card.processes:
        return card.processes[occupant.pid]
    if occupant.loaded_size is not None:
        return occupant.loaded_size
    return min(occupant.reserved, growth(occupant, card))


def growth(occupant: Occupant, card: Card) -> int:
    """With no figure of its own, this is a loading process's size, provided that nothing else changed meanwhile."""
    return max(0, card.used_bytes - occupant.used_before)


def foreign_memory(card: Card, occupants: Iterable[Occupant]) -> int:
    return max(0, card.used_bytes - sum(size_of(occupant, card) for occupant in occupants))


def is_released(ended: Occupant, card: Card, others: Iterable[Occupant], foreign_before: int) -> bool:
    """A driver gives memory back some time after the process has gone."""
    return ended.pid not in card.processes and foreign_memory(card, others) <= foreign_before + _NOISE
