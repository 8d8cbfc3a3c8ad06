"""Whether the cards can hold what an apply asks for, beside all that they hold already."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from stoker.core.gpus.cards import Card, describe
from stoker.core.gpus.footprint import Need, why_left_out
from stoker.core.room.guarantees import Conflict, Homes, Promise, find_homes, fits_beside
from stoker.core.schedules.duty import kept_replicas
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import SpecError

_NAMED = 8


@dataclass(frozen=True)
class Demand:
    name: str
    owner: str
    spec: EndpointSpec
    need: Need


def promises_of(demands: Sequence[Demand]) -> list[Promise]:
    return [
        Promise(demand.name, demand.need, kept, demand.spec.schedule)
        for demand in demands
        if (kept := kept_replicas(demand.spec))
    ]


def admit(
    demands: Sequence[Demand], changed: Collection[str], cards: Sequence[Card], current: Homes, now: float
) -> tuple[Homes, dict[str, str]]:
    """The guaranteed replicas' homes, and why any of the changed endpoints must be refused."""
    demands = [demand for demand in demands if demand.need.cards]  # a cluster places the others
    promises = promises_of(demands)
    promised = {promise.name for promise in promises}
    homes = find_homes(promises, cards, current, now)
    if isinstance(homes, Conflict):
        # What was applied earlier may have outgrown its estimate. That is no reason to refuse something else.
        culprits = [promise.name for promise in homes.promises if promise.name in changed]
        return {}, {culprits[-1]: _explain(homes, cards)} if culprits else {}
    on_demand = [demand for demand in demands if demand.name not in promised]
    shut_out = [demand for demand in on_demand if not fits_beside(demand.need, promises, homes, cards)]
    if not shut_out:
        return homes, {}
    if current and not (repacked := admit(demands, changed, cards, {}, now))[1]:
        return repacked
    refusals = {}
    for demand in shut_out:
        in_the_way = [
            p for p in promises if p.schedule is None and any(demand.need.cards & set(h) for h in homes[p.name])
        ]
        its_cards = describe([card for card in cards if card.id in demand.need.cards])
        if culprit := next((name for name in (demand.name, *(p.name for p in in_the_way)) if name in changed), None):
            refusals[culprit] = (
                f"{demand.name} could never start: it needs {demand.need}, and {its_cards} must always keep room for "
                f"{_listed(in_the_way)}. Lower a share or `replicas.min`, or give one of them a `schedule`."
                f"{_left_out(demand.name, demand.need, cards)}"
            )
    return homes, refusals


def over_limits(
    demands: Sequence[Demand], changed: Collection[str], cards: Sequence[Card], limit_of: Callable[[str], float | None]
) -> dict[str, str]:
    """A member's endpoints count with all of their replicas running, a share as its part of the smallest card."""
    capacity, refusals = {card.id: card.capacity for card in cards}, {}
    for owner in {demand.owner for demand in demands if demand.name in changed}:
        own = [demand for demand in demands if demand.owner == owner]
        total = sum(demand.spec.replicas.max * in_cards(demand.need, capacity) for demand in own)
        if (limit := limit_of(owner)) is not None and total > limit + 1e-9:
            refusals[[demand.name for demand in own if demand.name in changed][-1]] = (
                f"With this, {owner}'s endpoints could hold {total:.3g} cards at once, and their limit is {limit:g}. "
                "Lower `gpu` or `replicas.max`, remove an endpoint, or ask an admin for more."
            )
    return refusals


def require_room_for_both(serving: Need, canary: Need, cards: Sequence[Card]) -> None:
    if isinstance(find_homes([Promise("serving", serving, 1), Promise("canary", canary, 1)], cards, {}, 0), Conflict):
        usable = describe([card for card in cards if card.id in serving.cards | canary.cards])
        raise SpecError(
            f"A canary needs {canary} beside {serving} for the revision that serves, and {usable} can't hold both. "
            "Apply it without --canary."
        )


def in_cards(need: Need, capacity: Mapping[str, int]) -> float:
    smallest = min((capacity[card] for card in need.cards if card in capacity), default=math.inf)
    return need.memory / smallest if need.memory else need.count


def _explain(conflict: Conflict, cards: Sequence[Card]) -> str:
    usable = [card for card in cards if any(card.id in promise.need.cards for promise in conflict.promises)]
    when = f" on {datetime.fromtimestamp(conflict.at, UTC):%a %d %b %Y at %H:%M} UTC" if conflict.at else ""
    return (
        f"These would be kept running together{when}, and can't fit on {describe(usable)}: "
        f"{_listed(conflict.promises)}. Lower a share or `replicas.min`, move their hours apart, or set `sleep_after` "
        "so that they take turns."
    ) + next(filter(None, (_left_out(each.name, each.need, cards) for each in conflict.promises)), "")


def _left_out(name: str, need: Need, cards: Sequence[Card]) -> str:
    return f" {name} {why_left_out(need, cards)}" if need.left_out else ""


def _listed(promises: Sequence[Promise]) -> str:
    named = [f"{p.name} ({p.need}{f', {p.replicas} times' * (p.replicas > 1)})" for p in promises[:_NAMED]]
    return ", ".join(named) + f" and {len(promises) - _NAMED} more" * (len(promises) > _NAMED)
