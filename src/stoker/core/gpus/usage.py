"""Whose the memory on a card is. NVML may give no figure for a process, or name it by its pid outside a container."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from stoker.core.gpus.cards import Card

NOISE = 64 << 20


@dataclass(frozen=True)
class Occupant:
    pid: int | None
    reserved: int
    used_before: int  # on the card, when it was given its room
    loaded_size: int | None = None  # what it is taken to hold, once it has loaded
    foreign_before: int | None = None  # for a task, which may take up its room late or never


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
    rest, guessed, before = card.used_bytes, 0, 0
    for occupant in occupants:
        if occupant.foreign_before is None or occupant.pid in card.processes:
            rest -= size_of(occupant, card)
        else:
            guessed, before = guessed + occupant.reserved, max(before, occupant.foreign_before)
    return max(0, rest - guessed, min(rest, before))


def is_released(ended: Occupant, card: Card, others: Iterable[Occupant], foreign_before: int) -> bool:
    """A driver gives memory back some time after the process has gone."""
    return ended.pid not in card.processes and foreign_memory(card, others) <= foreign_before + NOISE


def is_computing(pid: int | None, card: Card, neighbours: Collection[int | None]) -> bool | None:
    """None if the reading does not tell. `neighbours` are the pids of the card's other occupants."""
    if card.activity is None:
        return None
    percent, busy = card.activity.percent, card.activity.processes
    if busy is not None and (pid in busy or pid in card.processes or (busy and busy.issubset(neighbours))):
        return pid in busy
    if not (busy or percent):
        return None if busy is None and percent is None else False
    return None if neighbours else True
