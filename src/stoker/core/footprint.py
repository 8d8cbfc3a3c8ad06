"""How much of which cards one replica needs."""

from collections.abc import Sequence
from dataclasses import dataclass

from stoker.core.cards import Card, describe
from stoker.spec.errors import SpecError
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

    def __str__(self) -> str:
        if self.memory:
            return f"{format_size(self.memory)} of a card"
        return "a whole card" if self.count == 1 else f"{self.count} whole cards"


def eligible_cards(request: GpuRequest, cards: Sequence[Card], pool: str) -> list[Card]:
    """The pool's cards that could hold it; none if it runs on the CPU. Raises SpecError if it can never fit."""
    if request.count == 0 or (request.is_auto and not cards):
        return []
    if not cards:
        raise SpecError(
            f"It asks for a GPU, and no NVIDIA card was found for pool {pool}. Set `gpu: 0` to use the CPU."
        )
    has = f"Pool {pool} has {describe(cards)}."
    of_type = [card for card in cards if not request.types or any(is_of_type(card.name, t) for t in request.types)]
    if not of_type:
        raise SpecError(f"It asks for a card of type {' or '.join(request.types)}. {has}")
    large_enough = [card for card in of_type if card.capacity >= (request.memory or 0)]
    if not large_enough:
        raise SpecError(f"It asks for {format_size(request.memory or 0)}, and no card for it is that large. {has}")
    if (request.count or 1) > len(large_enough):
        raise SpecError(f"It asks for {request.count} cards, and there are only {len(large_enough)} for it. {has}")
    return large_enough


def require_room_for_weights(cards: Sequence[Card], weights: int) -> None:
    if cards and weights > (largest := max(card.capacity for card in cards)):
        raise SpecError(
            f"Its weights are {format_size(weights)}, and the largest card for it has {format_size(largest)}. "
            "Use a smaller model or a larger card, or set `gpu: 0` to use the CPU."
        )


def need_of(request: GpuRequest, cards: Sequence[Card], weights: int, peak: int | None) -> Need:
    """`peak` is the most that it has been seen to use, with its context and while loading."""
    if not request.is_auto:
        return Need(frozenset(card.id for card in cards), request.count or 1, request.memory)
    wanted = peak + max(peak // 20, _WORKING_ROOM) if peak else _CONTEXT + _WORKING_ROOM + weights + weights // 4
    # A guess must not ask for more than a card can give, beside what the driver keeps for itself.
    largest = max(card.capacity for card in cards)
    memory = min(wanted, largest - largest // 16)
    return Need(frozenset(card.id for card in cards if card.capacity >= memory), 1, memory)


def left_by_a_sleeper(need: Need) -> int:
    """A guess, for cards that give no reading: the context, and as much again for the libraries' kernels."""
    return min(2 * _CONTEXT, (need.memory or 8 * _CONTEXT) // 4)


def allocator_cap(share: int) -> int:
    return max(share - _CONTEXT, share // 2)
