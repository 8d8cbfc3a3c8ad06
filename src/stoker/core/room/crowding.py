"""Which of this server's pods give their GPUs to those that a cluster has no room for."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from stoker.core.holdup import Holdup, Shortfall
from stoker.core.room.turns import Holder, Victim, Waiter, as_victim

_IDLE_BESIDE_A_NEW_NODE = 60  # while a node may come, nothing that is in use is disturbed


@dataclass(frozen=True)
class Pending:
    waiter: Waiter
    holdup: Holdup


@dataclass(frozen=True)
class Clearing:
    evictions: dict[str, int] = field(default_factory=dict)  # for each pod that is to go now, the waiter's id
    hopeful: set[int] = field(default_factory=set)  # the waiters whose turn is in sight


@dataclass(frozen=True, order=True)
class _Cost:
    loss: tuple[float, ...]
    at: float


def clear(
    pending: Sequence[Pending], pods: Mapping[str, Sequence[Holder]], going: Collection[str], now: float
) -> Clearing:
    """`pods` has the replicas in each that may be asked to go. It is the rule of one machine, for whole pods."""
    clearing, promised = Clearing(), set[str]()
    for each in sorted(pending, key=lambda each: (-each.waiter.rank, each.waiter.since)):
        names = {name for shortfall in each.holdup.shortfalls for name, _ in shortfall.pods} - promised
        costs = {name: _Cost((-math.inf,), now) for name in names if name in going}
        for name in (name for name in names if name in pods and name not in going):
            if cost := _cost(pods[name], each, len(pending), now):
                costs[name] = cost
        if choices := list(filter(None, (_cheapest(shortfall, costs) for shortfall in each.holdup.shortfalls))):
            chosen = min(choices, key=lambda choice: sorted((costs[name] for name in choice), reverse=True))
            promised.update(chosen)
            clearing.hopeful.add(each.waiter.id)
            if all(costs[name].at <= now for name in chosen):
                clearing.evictions.update({name: each.waiter.id for name in chosen if name not in going})
    return clearing


def _cheapest(shortfall: Shortfall, costs: Mapping[str, _Cost]) -> list[str]:
    """Empty if all that may go would not be enough."""
    chosen = sorted((pod for pod in shortfall.pods if pod[0] in costs), key=lambda pod: costs[pod[0]])
    spare = sum(gpus for _, gpus in chosen) - shortfall.gpus
    if spare < 0:
        return []
    for name, gpus in reversed(chosen.copy()):
        if gpus <= spare:
            chosen.remove((name, gpus))
            spare -= gpus
    return [name for name, _ in chosen]


def _cost(holders: Sequence[Holder], pending: Pending, queue: int, now: float) -> _Cost | None:
    victims = [_as_victim(holder, pending, queue, now) for holder in holders]
    willing = list(filter(None, victims))
    if len(willing) < len(victims):
        return None
    return _Cost(max((each.loss for each in willing), default=(-1,)), max((each.at for each in willing), default=now))


def _as_victim(holder: Holder, pending: Pending, queue: int, now: float) -> Victim | None:
    waiter = pending.waiter
    if holder.stage.is_live:
        if holder.name == waiter.name and holder.id not in waiter.replaces:
            return None  # a canary and the revision beside it would take turns for ever
        is_in_use = holder.is_busy or now < holder.last_used + _IDLE_BESIDE_A_NEW_NODE
        if pending.holdup.may_get_a_node and (is_in_use or holder.id in waiter.replaces):
            return None
    return as_victim(holder, waiter, queue, now)
