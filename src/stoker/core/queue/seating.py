"""Finds cards for all of a request's needs at once. Several shares may be on one card."""

from collections.abc import Callable, Sequence
from typing import Any

from stoker.core.gpus.cards import Card
from stoker.core.gpus.footprint import Need
from stoker.core.queue.requests import Seats
from stoker.core.room.spaces import Space

_MOST_STEPS_BACK = 200

# What it costs to take this much of a card in all, given how much of that was taken before. None if that can't be.
Price = Callable[[Space, int, int], Any]


def seat(needs: Sequence[Need | None], spaces: Sequence[Space], price: Price) -> Seats | None:
    """The cheapest card for each in turn, the hardest to place first."""
    wanted = [(at, need) for at, need in enumerate(needs) if need for _ in range(need.count)]
    wanted.sort(key=lambda each: (len(each[1].cards), bool(each[1].memory), -(each[1].memory or 0)))
    steps_back = _MOST_STEPS_BACK if len({need for _, need in wanted}) > 1 else 0  # no use, among equals
    taken = {space.card.id: 0 for space in spaces}
    chosen: list[Space] = []
    untried: list[list[Space]] = []
    while len(chosen) < len(wanted):
        at, need = wanted[len(chosen)]
        if len(untried) == len(chosen):
            own = {space.card.id for (other, _), space in zip(wanted, chosen, strict=False) if other == at}
            priced = [
                (cost, order, space)
                for order, space in enumerate(spaces)
                if space.suits(need) and (card := space.card.id) not in own
                if (cost := price(space, taken[card] + space.size_of(need), taken[card])) is not None
            ]
            untried.append([space for _, _, space in sorted(priced, reverse=True)])
        if untried[-1]:
            chosen.append(space := untried[-1].pop())
            taken[space.card.id] += space.size_of(need)
        elif chosen and steps_back:
            steps_back -= 1
            untried.pop()
            space = chosen.pop()
            taken[space.card.id] -= space.size_of(wanted[len(chosen)][1])
        else:
            return None
    seats: list[tuple[str, ...]] = [()] * len(needs)
    for (at, _), space in zip(wanted, chosen, strict=True):
        seats[at] += (space.card.id,)
    return tuple(seats)


def fits_empty(needs: Sequence[Need | None], cards: Sequence[Card]) -> bool:
    spaces = [Space(card, 0, []) for card in cards]
    return seat(needs, spaces, lambda space, size, _: space.usable - size if size <= space.usable else None) is not None


def sizes_of(needs: Sequence[Need | None], seats: Seats, spaces: Sequence[Space]) -> list[tuple[Space, int]]:
    """How much of each of its cards they take."""
    sizes = [
        (space, sum(space.size_of(n) for n, cards in zip(needs, seats, strict=True) if n and space.card.id in cards))
        for space in spaces
    ]
    return [(space, size) for space, size in sizes if size]
