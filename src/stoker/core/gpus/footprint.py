"""How much of which cards one replica needs."""

from collections.abc import Sequence
from dataclasses import dataclass

from stoker.core.findings import Rule
from stoker.core.gpus.cards import Card, describe
from stoker.core.gpus.misfit import Misfit
from stoker.spec.gpu import GpuRequest, is_of_type
from stoker.spec.units import format_size

_CONTEXT = 512 << 20  # CUDA's own, which no framework's allocator counts
_WORKING_ROOM = 256 << 20


@dataclass(frozen=True)
class Need:
    cards: frozenset[str]  # those that it may use
    count: int = 1
    memory: int | None = None  # None: whole cards
    held: int = 0  # what it has of that on each card already, from sleeping in place
    left_out: tuple[tuple[str, str], ...] = ()  # cards of its pool that can't run it, each with the reason
    types: tuple[str, ...] = ()  # where a card's kind may come to light only while it waits

    def __str__(self) -> str:
        if self.memory:
            return f"{format_size(self.memory)} of a card"
        return "a whole card" if self.count == 1 else f"{self.count} whole cards"


def eligible_cards(request: GpuRequest, cards: Sequence[Card], pool: str) -> list[Card]:
    """The pool's cards that could hold it; none if it runs on the CPU. Raises Misfit if it can never fit."""
    if request.count == 0 or (request.is_auto and not cards):
        return []
    if not cards:
        cause = f"It asks for a GPU, and no NVIDIA card was found for pool {pool}."
        raise Misfit(Rule.NO_MATCHING_NODE, cause, "Set `gpu: 0` to use the CPU.")
    has = f"Pool {pool} has {describe(cards)}."
    of_type = [card for card in cards if not request.types or any(is_of_type(card.name, t) for t in request.types)]
    if not of_type:
        cause = f"It asks for a card of type {' or '.join(request.types)}. {has}"
        raise Misfit(Rule.NO_MATCHING_NODE, cause, "Name a type that it has, or none.")
    large_enough = [card for card in of_type if card.capacity >= (request.memory or 0)]
    if not large_enough:
        cause = f"It asks for {format_size(request.memory or 0)}, and no card for it is that large. {has}"
        raise Misfit(Rule.MODEL_TOO_LARGE, cause, "Ask for a smaller share, or for whole cards.")
    if (request.count or 1) > len(large_enough):
        cause = f"It asks for {request.count} cards, and there are only {len(large_enough)} for it. {has}"
        raise Misfit(Rule.TOO_MANY_GPUS, cause, "Ask for fewer.")
    return large_enough


def need_of(request: GpuRequest, cards: Sequence[Card], weights: int, peak: int | None) -> Need:
    """`peak` is the most that it has been seen to use, with its context and while loading."""
    if not request.is_auto:
        return Need(frozenset(card.id for card in cards), request.count or 1, request.memory)
    wanted = peak + max(peak // 20, _WORKING_ROOM) if peak else _CONTEXT + _WORKING_ROOM + weights + weights // 4
    # A guess must not ask for more than a card can give, beside what the driver keeps for itself.
    largest = max(card.capacity for card in cards)
    memory = min(wanted, largest - largest // 16)
    return Need(frozenset(card.id for card in cards if card.capacity >= memory), 1, memory)


def why_left_out(need: Need, cards: Sequence[Card]) -> str:
    """Follows the workload's name. Empty if no card is left out."""
    reasons = dict(need.left_out)
    others = describe([card for card in cards if card.id in reasons])
    return others and f"can't use {others}. {' '.join(dict.fromkeys(reasons.values()))}"


def left_by_a_sleeper(need: Need) -> int:
    """A guess, for cards that give no reading: the context, and as much again for the libraries' kernels."""
    return min(2 * _CONTEXT, (need.memory or 8 * _CONTEXT) // 4)


def allocator_cap(share: int) -> int:
    return max(share - _CONTEXT, share // 2)
