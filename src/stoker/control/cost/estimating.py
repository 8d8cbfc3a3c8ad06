"""What a change does to the month's cost of each pool that it touches."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress

from stoker.control.definition import Definition
from stoker.control.endpoints.version import Version
from stoker.control.registry import Registry, Update
from stoker.core.cost.bills import PoolBills
from stoker.core.cost.forecast import Range, Tenancy, bills_without_cards, monthly
from stoker.core.cost.forecast_words import by_hand, describe, heading
from stoker.core.cost.holders import Holder, cards_of_task, part_of_a_card
from stoker.core.elsewhere import price_on_platform, prices
from stoker.core.gpus.layout import Layout
from stoker.core.gpus.shared_cards import footing_of
from stoker.spec.errors import SpecError
from stoker.spec.kinds import DefinedSpec, cron_of
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.places.machine import RentedPoolSpec
from stoker.spec.places.platform import PlatformPoolSpec
from stoker.spec.runs.job import JobSpec
from stoker.views import Estimate, MonthlyRange


def estimates(
    registry: Registry, update: Update, layout: Layout, bills: Mapping[str, PoolBills], now: float
) -> list[Estimate]:
    """Before the update is made. `layout` is as it will be."""
    applied = registry.services.room.layout
    versions = {name: each.rollout.newest.version for name, each in registry.endpoints.items()}
    new_versions = {each.record.workload: each for each in update.versions}
    changed = {*new_versions, *(each.name for each in update.definitions), *update.removed_workloads}
    touched = {each.spec.pool for each in (*update.versions, *(versions[name] for name in changed & versions.keys()))}
    for each in (*update.definitions, *(registry.definitions[name] for name in changed & registry.definitions.keys())):
        touched |= {task.pool for task in each.spec.tasks().values()}
    touched |= {pool.name for pool in update.pools} | set(update.removed_pools)
    before = tenancies(versions.values(), registry.definitions.values(), applied, touched, bills)
    kept_versions = [each for name, each in versions.items() if name not in changed]
    kept_definitions = [each for name, each in registry.definitions.items() if name not in changed]
    same_nodes = {name: bill for name, bill in bills.items() if _has_the_same_nodes(name, applied, layout)}
    after = tenancies(
        [*kept_versions, *update.versions], [*kept_definitions, *update.definitions], layout, touched, same_nodes
    )
    found = (_estimate(name, before.get(name), after.get(name), changed, now) for name in sorted(touched))
    return [each for each in found if each]


def tenancies(
    versions: Iterable[Version],
    definitions: Iterable[Definition[DefinedSpec]],
    layout: Layout,
    names: Collection[str],
    bills: Mapping[str, PoolBills],
) -> dict[str, Tenancy]:
    """Of those of the named pools that exist."""
    pools = {name: pool for name, pool in layout.pools.items() if name in names}
    cards = {name: layout.cards_of(name) for name in pools}
    holders: dict[str, list[Holder]] = defaultdict(list)
    for version in (each for each in versions if each.spec.pool in pools):
        spec, record, held = version.spec, version.record, 0.0
        with suppress(SpecError):  # it can't run, and holds nothing
            if need := version.stake(layout):
                held = (
                    part_of_a_card(need.memory, [c for c in cards[spec.pool] if c.id in need.cards])
                    if need.memory
                    else need.count
                )
        learnt = record.learnt
        holders[spec.pool].append(
            Holder(
                record.workload, spec, held, "", None, record.expires_at, learnt.peak_bytes, learnt.cold_start_seconds
            )
        )
    for each in definitions:
        for path, task in each.spec.tasks().items():
            if task.pool in pools:
                held, step = cards_of_task(task, pools[task.pool], cards[task.pool]), path[-1] if path else ""
                holders[task.pool].append(
                    Holder(each.name, task, held, step, cron_of(each.spec), each.revision.expires_at)
                )
    node_prices = {
        name: bills[name].card_price
        for name, pool in pools.items()
        if name in bills and pool.kind == "kubernetes" and pool.price is None
    }
    return {name: Tenancy(pool, len(cards[name]), holders[name], node_prices.get(name)) for name, pool in pools.items()}


def _has_the_same_nodes(name: str, applied: Layout, planned: Layout) -> bool:
    old, new = applied.pools.get(name), planned.pools.get(name)
    if not (isinstance(old, KubernetesPoolSpec) and isinstance(new, KubernetesPoolSpec)):
        return False
    return old.price is None and footing_of(old) == footing_of(new)


def _estimate(
    name: str, before: Tenancy | None, after: Tenancy | None, changed: Collection[str], now: float
) -> Estimate | None:
    old, new = (monthly(each, now) if each else Range() for each in (before, after))
    is_started = after is not None and bills_without_cards(after.pool)
    new_holders = (
        [each for each in after.holders if each.name in changed and (each.cards or is_started)] if after else []
    )
    run_by_hand = list(
        dict.fromkeys(each.name for each in new_holders if isinstance(each.spec, JobSpec) and not each.cron)
    )
    if not (any(old.most) or any(new.most) or run_by_hand):
        return None
    if old == new and not is_started and _stakes(before, changed) == _stakes(after, changed):
        return None
    lines = list(_price_lines(name, after, new_holders)) if after else [f"Pool {name} is removed."]
    lines += [f"  {line}" for line in describe(old, before.pool if before else None, new, after)]
    never_stops = after and isinstance(after.pool, RentedPoolSpec) and after.pool.stop_after == math.inf
    if after and run_by_hand and not never_stops:
        lines.append(f"  {by_hand(after, run_by_hand)}")
    return Estimate(name, _shown(old), _shown(new), lines)


def _stakes(tenancy: Tenancy | None, changed: Collection[str]) -> list[tuple[object, ...]]:
    """All of the changed workloads that goes into an estimate."""
    keys = ("schedule", "off_hours", "sleep_after", "expires", "replicas", "timeout", "retries", "sweep")
    holders = [each for each in tenancy.holders if each.name in changed and each.cards] if tenancy else []
    holders.sort(key=lambda each: each.label)
    return [(each.label, each.cards, each.cron, *(getattr(each.spec, key, None) for key in keys)) for each in holders]


def _price_lines(name: str, tenancy: Tenancy, changed: list[Holder]) -> Iterator[str]:
    pool = tenancy.pool
    if isinstance(pool, PlatformPoolSpec):
        yield heading(name, tenancy)
        yield from (f"  {price_on_platform(each.label, each.spec, pool)}" for each in changed)
    else:
        yield from prices({name: pool}, {each.label: each.spec for each in tenancy.holders}, {name}) or [
            heading(name, tenancy)
        ]


def _shown(found: Range) -> MonthlyRange:
    least, most = (None if each.money is None else round(each.money, 2) for each in found)
    return MonthlyRange(least, most, round(found.least.gpu_hours, 2), round(found.most.gpu_hours, 2))
