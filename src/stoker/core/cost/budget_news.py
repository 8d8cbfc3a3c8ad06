"""What people are told about budgets, and when."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from stoker.core.cost.budgets import Allotment, Standing
from stoker.core.cost.entries import HOUR
from stoker.core.gpus.layout import Layout
from stoker.core.machines.cards import in_the_catalogue
from stoker.core.wording import capitalised, listed
from stoker.spec.budget import Unit, format_amount
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.places.machine import RentedPoolSpec

_MOST_REMEMBERED = 1000
_NEVER_OFF = ("local", "ssh")


@dataclass(frozen=True)
class Told:
    warned: tuple[str, ...] = ()  # also of other periods, to which the clock may be put back
    barring: tuple[tuple[str | None, str], ...] = ()  # the pools whose budgets are spent, each with how


@dataclass(frozen=True)
class News:
    text: str
    is_warning: bool


def news_of(standings: Sequence[Standing], told: Told) -> tuple[list[News], Told]:
    """A budget warns once in a period, and once more for each new limit. Each start and end of a bar is told."""
    news, warned, barring = [], list(told.warned), dict[str | None, str]()
    for standing in (each for each in standings if each.state != "ok"):
        allotment, key = standing.allotment, _key(standing.allotment)
        is_new = key not in warned
        warned += [key] * is_new
        if standing.state == "spent":
            barring[allotment.pool] = f"{key} {allotment.budget.stop_work}"
            is_new = (allotment.pool, barring[allotment.pool]) not in told.barring
        news += [News(in_words(standing), is_warning=True)] * is_new
    for pool in (pool for pool, _ in told.barring if pool not in barring):
        whose = "The server's budget" if pool is None else f"The budget of pool {pool}"
        news.insert(0, News(f"{whose} no longer holds work back.", is_warning=False))
    return news, Told(tuple(warned[-_MOST_REMEMBERED:]), tuple(barring.items()))


def in_words(standing: Standing, is_exact: bool = True) -> str:
    """Of one that warns, or is spent. Unless it is exact, it reads the same a moment later."""
    allotment, budget = standing.allotment, standing.allotment.budget
    name, spent = capitalised(allotment.name), format_amount(standing.spent)
    figures = f"{spent} of {budget}" if is_exact else f"the limit is {budget}"
    then = "running work is stopped" if budget.stop_work else "new work is refused"
    if standing.state == "spent":
        rest = "" if budget.stop_work else ", and what runs goes on spending"
        return f"{name} is spent: {figures}. Now {then}{rest}. {allotment.fix}"
    share = int(100 * standing.spent / budget.limit) if is_exact else f"at least {100 * budget.warn_at:g}"
    return f"{name} is {share}% spent: {figures}. At the limit {then}, until {allotment.end}."


def cautions(allotment: Allotment, layout: Layout, priced: Collection[str]) -> Iterator[str]:
    """What may surprise whoever sets it. `priced` has the pools in which a price has been seen."""
    budget, name = allotment.budget, allotment.name
    pools = [pool for pool in layout.pools if allotment.pool in (None, pool) and _may_spend(layout, pool)]
    unpriced = [pool for pool in pools if pool not in priced and not _has_a_price(layout, pool)]
    fix = "Give a `price`, or write the limit in GPU-hours."
    if budget.unit is Unit.MONEY and unpriced == pools:
        yield f"No price is known so far for anything under {name}, and without one it is never reached. {fix}"
    elif budget.unit is Unit.MONEY and unpriced:
        yield f"No price is known so far for {listed(unpriced)}, and time with none is left out of {name}. {fix}"
    if clusters := [pool for pool in pools if _takes_any_node(layout.pools[pool])]:
        yield (
            f"Free cards on any node of the cluster count towards {name} too, if the server may list all pods. To "
            f"count only your own nodes, give {listed(clusters)} a `node_selector`."
        )
    own = [pool for pool in pools if layout.pools[pool].kind in _NEVER_OFF]
    rates: dict[str, float] = {}
    for pool in own:
        rate = 1 if budget.unit is Unit.GPU_HOURS else layout.pools[pool].price or 0
        rates |= {card.id: max(rate, rates.get(card.id, 0)) for card in layout.cards_of(pool)}
    least = sum(rates.values()) * (allotment.window.until - allotment.window.since) / HOUR
    if least >= budget.limit * budget.warn_at:
        yield (
            f"The cards of {listed(own)} count round the clock, in use or not. That alone is "
            f"{format_amount(least, budget.unit)} in a whole {budget.period}, and {name} is {budget}."
        )


def _takes_any_node(pool: object) -> bool:
    return isinstance(pool, KubernetesPoolSpec) and not (pool.node_selector or pool.affinity)


def _may_spend(layout: Layout, pool: str) -> bool:
    is_closed = layout.pools[pool].kind == "local" and not layout.is_machine_open
    return layout.pools[pool].kind not in _NEVER_OFF or (bool(layout.cards_of(pool)) and not is_closed)


def _has_a_price(layout: Layout, pool: str) -> bool:
    spec = layout.pools[pool]
    machine = in_the_catalogue(spec) if isinstance(spec, RentedPoolSpec) else None
    return spec.price is not None or bool(machine and machine.price is not None)


def _key(allotment: Allotment) -> str:
    budget = allotment.budget
    return f"{allotment.pool or ''} {allotment.window.since} {budget.period} {budget.limit} {budget.unit}"
