"""What a pool may cost in the coming month, going by the file alone."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from stoker.core import hosted
from stoker.core.cluster.labels import machine_of
from stoker.core.cost.entries import HOUR
from stoker.core.cost.forecast_spans import (
    MONTH,
    Hold,
    Spans,
    holds_of,
    hours_in,
    longest_run,
    month_start,
    runs,
    united,
)
from stoker.core.cost.holders import Holder, held_replicas
from stoker.core.gpus.layout import is_placed_by_a_cluster
from stoker.core.machines.cards import in_the_catalogue
from stoker.core.runs.ranks import specs_of
from stoker.facts.machines import HOURS_A_MONTH, Cloud, address_price, disk_price, machine_named
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.places.machine import RentedPoolSpec
from stoker.spec.places.platform import PlatformPoolSpec
from stoker.spec.pool import PoolSpec
from stoker.spec.runs.job import JobSpec
from stoker.spec.units import unless_never


@dataclass(frozen=True)
class Tenancy:
    """A pool with all that uses it."""

    pool: PoolSpec
    cards: int  # that Stoker divides there
    holders: Sequence[Holder]
    node_price: float | None = None  # of a card, by a cluster's nodes

    @cached_property
    def keepers(self) -> list[Holder]:
        """Those that stay up with nobody using them."""
        return [each for each in self.holders if held_replicas(each.spec)]


class Amount(NamedTuple):
    gpu_hours: float = 0
    money: float | None = 0  # None where there is no price


class Range(NamedTuple):
    least: Amount = Amount()
    most: Amount = Amount()


def monthly(tenancy: Tenancy, now: float) -> Range:
    """Runs that a person starts are not in it."""
    pool = tenancy.pool
    holders = [each for each in tenancy.holders if each.cards or bills_without_cards(pool)]
    holds = [holds_of(each, now) for each in holders]
    least, most = ([(holder, both[side]) for holder, both in zip(holders, holds, strict=True)] for side in (0, 1))
    if isinstance(pool, RentedPoolSpec):
        # Its steps and trials may have to take turns on the one machine.
        lengths, crons = _run_lengths(holders, _tail(pool)), {each.name: each.cron for each in holders if each.cron}
        longest = [runs(cron, lengths[name] - _tail(pool), month_start(now)) for name, cron in crons.items()]
        return Range(
            _of_a_vm(tenancy, pool, [hold.spans for _, hold in least]),
            _of_a_vm(tenancy, pool, [*(hold.spans for _, hold in most), *longest]),
        )
    if isinstance(pool, PlatformPoolSpec):
        hours = ([(holder, hours_in(hold.spans) * hold.copies) for holder, hold in side] for side in (least, most))
        return Range(*(_on_a_platform(pool, side) for side in hours))
    return Range(_of_cards(tenancy, least), _of_cards(tenancy, most))


def one_run(tenancy: Tenancy, name: str) -> Amount | None:
    """The most that a run of this job or pipeline costs here. None if it has no `timeout`."""
    pool = tenancy.pool
    steps = [each for each in tenancy.holders if each.name == name and (each.cards or bills_without_cards(pool))]
    hours = [(each, longest_run(each.spec) / HOUR) for each in steps if isinstance(each.spec, JobSpec)]
    if any(math.isinf(length) for _, length in hours):
        return None
    if isinstance(pool, RentedPoolSpec):
        return _priced(tenancy, _run_lengths(steps, _tail(pool))[name] / HOUR * tenancy.cards)
    if isinstance(pool, PlatformPoolSpec):
        return _on_a_platform(pool, hours)
    return _priced(tenancy, sum(each.cards * length for each, length in hours))


def bills_without_cards(pool: PoolSpec) -> bool:
    """Whether work that asks for no GPU starts a machine there too."""
    return isinstance(pool, RentedPoolSpec | PlatformPoolSpec)


def card_price(tenancy: Tenancy) -> float | None:
    pool = tenancy.pool
    if pool.price is not None:
        return pool.price
    if isinstance(pool, RentedPoolSpec):
        machine = in_the_catalogue(pool)
        return machine.price / tenancy.cards if machine and machine.price and tenancy.cards else None
    if isinstance(pool, KubernetesPoolSpec) and tenancy.node_price is None:
        machine = machine_of(pool.node_selector) if pool.gpu_resource == "nvidia.com/gpu" else None
        return machine.price / machine.cards if machine and machine.price else None
    return tenancy.node_price


def _upkeep(pool: RentedPoolSpec) -> float:
    cloud: Cloud = "aws" if pool.kind == "aws" else "gcp"
    return disk_price(cloud, pool.disk) + address_price(cloud) * pool.static_ip


def _priced(tenancy: Tenancy, gpu_hours: float) -> Amount:
    return Amount(gpu_hours, None if (price := card_price(tenancy)) is None else price * gpu_hours)


def _tail(pool: RentedPoolSpec) -> float:
    return unless_never(pool.stop_after) or 0


def _run_lengths(holders: Sequence[Holder], tail: float) -> dict[str, float]:
    lengths: dict[str, float] = defaultdict(float)
    for each in holders:
        if isinstance(each.spec, JobSpec):
            lengths[each.name] += longest_run(each.spec) + tail
    return lengths


def _of_a_vm(tenancy: Tenancy, pool: RentedPoolSpec, held: Sequence[Spans]) -> Amount:
    """All of it is billed while anything holds it."""
    if pool.stop_after == math.inf and tenancy.holders:
        held = [((0, MONTH),)]
    hours = hours_in(united((span for spans in set(held) for span in spans), pool.stop_after))
    running = _priced(tenancy, hours * tenancy.cards)
    if running.money is None or not tenancy.holders:
        return running
    return Amount(running.gpu_hours, running.money + _upkeep(pool) * HOURS_A_MONTH)


def _on_a_platform(pool: PlatformPoolSpec, held: Sequence[tuple[Holder, float]]) -> Amount:
    """Each has a machine of its own, for so many hours."""
    gpu_hours = 0.0
    costs: list[float | None] = []
    for holder, hours in held:
        name, price = hosted.hourly_price(holder.spec, pool)
        machines = 1 if isinstance(holder.spec, EndpointSpec) else len(specs_of(holder.spec))
        cards = machine.cards * machines if (machine := machine_named(name)) else holder.cards
        gpu_hours += cards * hours
        if pool.price is not None and cards:
            costs.append(pool.price * cards * hours)
        else:
            costs.append(None if price is None else price * machines * hours)
    return Amount(gpu_hours, None if None in costs else sum(filter(None, costs)))


def _of_cards(tenancy: Tenancy, holds: Sequence[tuple[Holder, Hold]]) -> Amount:
    pool, whole = tenancy.pool, 0.0
    divided: dict[Spans, float] = defaultdict(float)
    for holder, hold in holds:
        is_a_guest = isinstance(holder.spec, EndpointSpec) and not is_placed_by_a_cluster(holder.spec, pool)
        if isinstance(pool, KubernetesPoolSpec) and not is_a_guest:
            whole += holder.cards * hold.copies * hours_in(hold.spans)
        else:
            divided[hold.spans] += holder.cards * hold.copies
    if not isinstance(pool, KubernetesPoolSpec):
        return _priced(tenancy, sum(min(cards, tenancy.cards) * hours for cards, hours in _levels(divided)))
    # Shares are packed into pods, each of which takes a whole card and outlasts its last model.
    in_pods: dict[Spans, float] = defaultdict(float)
    for spans, cards in divided.items():
        in_pods[united(spans, pool.stop_after)] += cards
    shared = sum(min(math.ceil(cards), tenancy.cards) * hours for cards, hours in _levels(in_pods))
    return _priced(tenancy, whole + shared)


def _levels(held: dict[Spans, float]) -> list[tuple[float, float]]:
    """The cards that are wanted at once, and for how many hours."""
    changes: dict[float, float] = defaultdict(float)
    for spans, cards in held.items():
        for start, end in spans:
            changes[start] += cards
            changes[end] -= cards
    levels, cards, times = [], 0.0, sorted(changes)
    for at, until in zip(times, [*times[1:], MONTH], strict=False):
        cards += changes[at]
        levels.append((round(cards, 9), (until - at) / HOUR))
    return levels
