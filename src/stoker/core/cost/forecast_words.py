"""A month's range, as `stoker apply` says it."""

from collections.abc import Sequence

from stoker.core.cost.forecast import Amount, Range, Tenancy, bills_without_cards, card_price, one_run
from stoker.core.wording import format_figure, listed
from stoker.facts.machines import HOURS_A_MONTH
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.places.machine import RentedPoolSpec
from stoker.spec.places.platform import PlatformPoolSpec
from stoker.spec.pool import PoolSpec

_MOST_RUNS = 3


def heading(name: str, tenancy: Tenancy) -> str:
    """For a pool that has no price line of its own."""
    pool, price = tenancy.pool, card_price(tenancy)
    if bills_without_cards(pool):
        return f"Pool {name}:"
    if price is None:
        return f"Pool {name}: it has no `price`, so this is in GPU-hours."
    if pool.price is None:
        return f"Pool {name}: ${format_figure(price)} for each card-hour (the list price of its nodes)."
    return f"Pool {name}: {format_figure(price)} for each card-hour, by its `price`."


def describe(before: Range, was: PoolSpec | None, after: Range, tenancy: Tenancy | None) -> list[str]:
    old = _range(before, was) if was and any(before.most) else "nothing"
    new = _range(after, tenancy.pool) if tenancy and any(after.most) else "nothing"
    if old == new == "nothing":
        return []
    change = f"{new}, as before" if old == new else f"{new}. Before: {old}"
    scope = _scope(after, tenancy) if tenancy and any(after.most) else ""
    return [f"A month, estimated: {change}.", *filter(None, [scope])]


def by_hand(tenancy: Tenancy, names: Sequence[str]) -> str:
    """Of jobs and pipelines with no `cron`."""

    def limit(name: str) -> str:
        most = one_run(tenancy, name)
        return (
            f"{name} (no `timeout`, so no limit)" if most is None else f"{name} (up to {_amount(most, tenancy.pool)})"
        )

    shown = [*map(limit, names[:_MOST_RUNS]), *names[_MOST_RUNS:]]
    return f"Each run by hand is extra: {listed(shown, _MOST_RUNS + 1)}."


def _scope(after: Range, tenancy: Tenancy) -> str:
    pool = tenancy.pool
    if after.most.money is None:
        return ""
    if isinstance(pool, RentedPoolSpec):
        return "That is for the whole machine, with its disk."
    if isinstance(pool, PlatformPoolSpec):
        return "The platform's own charges come on top." * (pool.price is None)
    if isinstance(pool, KubernetesPoolSpec):
        return "That is for the cards held: a node is billed until the cluster removes it."
    whole = _money((pool.price or 0) * tenancy.cards * HOURS_A_MONTH, pool)
    return f"That is for the time that cards are held. Held or not, the pool's cards cost {whole} a month."


def _range(found: Range, pool: PoolSpec) -> str:
    hours = f"{_between(_hours(found.least.gpu_hours), _hours(found.most.gpu_hours))} GPU-hours"
    if found.least.money is None or found.most.money is None:
        return hours
    money = _between(_money(found.least.money, pool), _money(found.most.money, pool))
    return f"{money} ({hours})" if found.most.gpu_hours else money


def _amount(amount: Amount, pool: PoolSpec) -> str:
    return f"{_hours(amount.gpu_hours)} GPU-hours" if amount.money is None else _money(amount.money, pool)


def _between(least: str, most: str) -> str:
    return least if least == most else f"{least} to {most}"


def _hours(hours: float) -> str:
    return f"{hours:,.0f}" if hours >= 10 else f"{hours:.2g}" if hours >= 0.001 else "0"


def _money(money: float, pool: PoolSpec) -> str:
    """A pool's own `price` has no currency."""
    return "$" * (pool.price is None) + (f"{money:,.2f}" if 0 < money < 10 else f"{money:,.0f}")
