"""A cost report, as a person reads it."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from stoker.cli.cost_table import PARTLY_PRICED, SIMULATED, WIDTH, amount, is_partly_priced, table
from stoker.cli.cost_under_serve import reworded
from stoker.core.wording import listed
from stoker.views.cost import Budget, Cost, Proposal, Waste

_LABEL = 15
_MOST_SHOWN = 3  # of the wastes, and of the proposals


def describe(
    cost: Cost, now: float, pool: str | None = None, workload: str | None = None, is_under_serve: bool = False
) -> str:
    cost = reworded(cost) if is_under_serve else cost
    scope = "".join([f" of {workload}" if workload else "", f" in the pool {pool}" if pool else ""])
    title = _wrapped(f"Cost{scope}, {_period(cost, now)} (UTC)")
    if cost.total or cost.gpu_hours.total:
        unit = "In GPU-hours, as there is no price" if cost.total is None else "List-price estimates, not a bill"
        parts = [[*title, f"{unit}{_of_simulated_cards(cost)}."], table(cost), _notes(cost, is_under_serve)]
    else:
        parts = [
            [*title, "The ledger has no time on a GPU or a rented machine for this."],
            _notes(cost, is_under_serve),
        ]
    parts += [_savings(cost, workload), _waste(cost.waste), _proposals(cost.proposals), _budgets(cost.budgets)]
    return "\n\n".join(filter(None, ("\n".join(part) for part in parts)))


def _period(cost: Cost, now: float) -> str:
    since, until = datetime.fromisoformat(cost.since), datetime.fromisoformat(cost.until)
    last, so_far = until - timedelta(days=1), " so far" * (since.timestamp() <= now < until.timestamp())
    if since.hour or until.hour:
        return f"{since:%Y-%m-%d %H:%M} to {until:%Y-%m-%d %H:%M}"
    if since == last:
        return f"{since:%Y-%m-%d}{so_far}"
    if since.day == until.day == 1 and since.year == last.year and last.month - since.month in (0, 11):
        return f"{since:%B %Y}{so_far}" if since.month == last.month else f"{since.year}{so_far}"
    return f"{since:%Y-%m-%d} to {last:%Y-%m-%d}"


def _is_marked(cost: Cost) -> bool:
    return {line.is_simulated for line in cost.groups if line.total or line.gpu_hours.total} == {True, False}


def _of_simulated_cards(cost: Cost) -> str:
    return ". It includes simulated cards" * (cost.is_simulated and not _is_marked(cost))


def _notes(cost: Cost, is_under_serve: bool) -> Iterator[str]:
    pools = cost.unpriced_pools
    if _is_marked(cost):
        yield f"{SIMULATED} Includes simulated cards."
    if is_partly_priced(cost):
        why = f"with no price, in {listed(pools)}" if pools else "that had no price at the time"
        yield from _wrapped(f"Leaves out {_hours(cost.gpu_hours.unpriced)} (h) {why}.", f"{PARTLY_PRICED} ")
    if pools and is_under_serve:
        yield from _wrapped("`stoker serve` takes no price and keeps no history. For money, use `stoker server`.")
    elif pools:
        line = f"`pools: {{{pools[0]}: {{price: 0.40}}}}`"
        yield from _wrapped(f"To see money from now on, give a card-hour's price in stoker.yaml, as in {line}.")
    if cost.is_widened:
        yield from _wrapped("The period was widened: of older time, only whole days, months or years are kept.")
    if cost.by in ("hour", "day", "month") and len({len(line.name) for line in cost.groups}) > 1:
        yield from _wrapped(f"Older time is no longer kept by the {cost.by}, so its lines are longer spans.")


def _savings(cost: Cost, workload: str | None) -> Iterator[str]:
    saved = cost.savings
    if saved.freed_gpu_hours:
        words = f"{_hours(saved.freed_gpu_hours)}, by sleeping. That alone saves no money."
        yield from _labelled("GPU freed", words)
    if saved.bill_stopped or saved.stopped_gpu_hours:
        hours = _hours(saved.stopped_gpu_hours)
        words = f"{amount(saved.bill_stopped)} ({hours})" if saved.bill_stopped else hours
        yield from _labelled("Bill stopped", f"{words}, not billed since machines were off.")
    elif not workload and (saved.always_on or saved.freed_gpu_hours):
        yield from _labelled("Bill stopped", "Nothing, since no machine was stopped.")
    if saved.always_on and saved.bill_stopped:
        yield from _labelled("Always on", _against(amount(saved.always_on), saved.bill_stopped / saved.always_on))
    elif saved.stopped_gpu_hours:
        always = cost.gpu_hours.total + saved.stopped_gpu_hours
        yield from _labelled("Always on", _against(_hours(always), saved.stopped_gpu_hours / always))
    elif saved.always_on:
        yield from _labelled("Always on", f"Would have cost the same, {amount(saved.always_on)}.")


def _against(always_on: str, share_saved: float) -> str:
    return f"Would have cost {always_on}. Stopping saved {_percent(share_saved)} of that."


def _waste(found: list[Waste]) -> Iterator[str]:
    """The largest that a line would end is always among them."""
    shown = found[:_MOST_SHOWN]
    if not any(each.line for each in shown) and (curable := next((each for each in found if each.line), None)):
        shown[-1] = curable
    for rank, waste in enumerate(shown):
        size = _hours(waste.gpu_hours)
        if waste.cost is not None:
            size = f"{amount(waste.cost)} ({size})" if waste.gpu_hours else amount(waste.cost)
        if rank:
            yield ""
        yield from _labelled("Next" if rank else "Largest waste", f"{size}. {waste.what}")
        yield from _labelled("", waste.fix)
        yield from _to_copy(waste.line.splitlines() if waste.line else ())
    yield from _more(len(found))


def _proposals(found: list[Proposal]) -> Iterator[str]:
    for rank, each in enumerate(found[:_MOST_SHOWN]):
        if rank:
            yield ""
        gain = f"For {each.workload}, this would free {_hours(each.gpu_hours_freed)} a month."
        yield from _labelled("Next" if rank else "Schedule", f"{gain} {each.note}")
        yield from _to_copy(each.lines)
    yield from _more(len(found))


def _budgets(budgets: list[Budget]) -> Iterator[str]:
    for rank, budget in enumerate(budgets):
        limit = _hours(budget.limit) if budget.unit == "gpu_hours" else amount(budget.limit)
        when = "today" if budget.period == "day" else f"this {budget.period}"
        share = f" ({_percent(budget.spent / budget.limit)})" if budget.limit else ""
        effect = "Work is stopped" if budget.stops_work else "New work is refused"
        states = {"warning": " Nearly spent.", "spent": f" Spent. {effect} until {budget.resets_at[:10]}."}
        words = f"{amount(budget.spent)} of {limit} {when}{share}.{states.get(budget.state, '')}"
        yield from _labelled("" if rank else "Budget", f"{budget.pool or 'Whole server'}: {words}")


def _more(count: int) -> list[str]:
    return _labelled("", f"--json lists {count - _MOST_SHOWN:,} more.") if count > _MOST_SHOWN else []


def _hours(hours: float) -> str:
    return f"{amount(hours)} GPU-hours"


def _percent(share: float) -> str:
    """Nearly none and nearly all don't pass for none and all."""
    return "under 1%" if 0 < share < 0.01 else "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def _to_copy(lines: Sequence[str]) -> list[str]:
    """Never wrapped. They start further left if they would not fit."""
    indent = max(2, min(_LABEL + 2, WIDTH - max(map(len, lines), default=0)))
    return [" " * indent + line for line in lines]


def _labelled(label: str, text: str) -> list[str]:
    return _wrapped(text, label.ljust(_LABEL))


def _wrapped(text: str, first: str = "") -> list[str]:
    """What is in backticks stays on one line, so that it can be copied."""
    joined = re.sub(r"`[^`]*`", lambda code: code[0].replace(" ", "\0"), text)
    wrapper = textwrap.TextWrapper(WIDTH, first, " " * len(first), break_long_words=False, break_on_hyphens=False)
    return [line.replace("\0", " ") for line in wrapper.wrap(joined)]
