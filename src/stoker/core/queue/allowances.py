"""Holds runs and notebooks to what the cards, and their owners' GPU limits, allow."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from stoker.core.gpus.cards import Card, describe
from stoker.core.queue.obstacles import wants
from stoker.core.queue.requests import Request
from stoker.core.queue.seating import fits_empty
from stoker.core.room.admission import in_cards
from stoker.core.room.spaces import Board, Waiting
from stoker.core.wording import listed
from stoker.spec.errors import SpecError

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Allowance:
    limit: float
    endpoints: float = 0  # what theirs could hold at once
    in_clusters: int = 0  # what their runs and notebooks hold or have asked for there

    def is_exceeded_by(self, cards: float) -> bool:
        return _exceeds(self.endpoints + cards, self.limit)

    def refusal(self, owner: str, cards: float) -> Waiting:
        """For a request that exceeds it with none of the owner's other runs beside it."""
        cause = f"with their endpoints, it would make {self.endpoints + cards:.3g}"
        fix = "Ask for less, remove an endpoint, or ask an admin for more"
        return Waiting(f"{self._room_of(owner)}: {cause}. {fix}", is_blocked=True)

    def wait(self, owner: str, after: str) -> Waiting:
        return Waiting(f"{self._room_of(owner)}, after {after}")

    def _room_of(self, owner: str) -> str:
        return f"room within {owner}'s GPU limit of {self.limit:g}"


def require_possible(request: Request, cards: Sequence[Card], limit: float | None) -> None:
    if not fits_empty(request.needs, cards):
        usable = describe([card for card in cards if card.id in request.cards])
        raise SpecError(f"It needs {wants(request)} at once, and {usable} can't hold that. Ask for less.")
    total = cards_in(request, {card.id: card.capacity for card in cards})
    if limit is not None and _exceeds(total, limit):
        raise SpecError(
            f"It needs {total:.3g} of the cards, and {request.owner}'s limit is {limit:g}. "
            "Ask for less, or ask an admin for more."
        )


class Spending:
    """During one round of placement."""

    def __init__(self, board: Board, allowances: Mapping[str, Allowance]) -> None:
        self._allowances = allowances
        self._capacities = {space.card.id: space.card.capacity for space in board.spaces}
        self._requests: dict[str, dict[str, Request]] = defaultdict(dict)
        leases = (holder.lease for space in board.spaces for holder in space.holders)
        self.count(lease.request for lease in leases if lease)

    def count(self, requests: Iterable[Request]) -> None:
        """Also those that wait, so that their owner's later and smaller ones don't starve them."""
        for request in (request for request in requests if request.owner in self._allowances):
            self._requests[request.owner][request.name] = request

    def obstacle(self, request: Request) -> Waiting | None:
        if (allowance := self._allowances.get(request.owner)) is None:
            return None
        cards, others = cards_in(request, self._capacities), self._requests[request.owner]
        if allowance.is_exceeded_by(cards):
            return allowance.refusal(request.owner, cards)
        cards += allowance.in_clusters + sum(cards_in(other, self._capacities) for other in others.values())
        if allowance.is_exceeded_by(cards):
            names = [*others, *["their work in clusters"] * bool(allowance.in_clusters)]
            return allowance.wait(request.owner, listed(names, most=4))
        return None


def cards_in(request: Request, capacities: Mapping[str, int]) -> float:
    here = sum(in_cards(need, capacities) for need in request.needs if need)
    return here + (request.destination.gpus if request.destination else 0)


def _exceeds(cards: float, limit: float) -> bool:
    return cards > limit + _ROUNDING
