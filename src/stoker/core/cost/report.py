"""Adds the ledger's entries up into what `stoker cost` prints."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from stoker.core.cost.entries import HOUR, SPENT, Account, Entry, Use
from stoker.core.cost.periods import Grain, Period, Span, iso, span_at
from stoker.spec.errors import SpecError
from stoker.views.cost import Cost, CostLine, GpuHours, Grouping, Savings

BASIS = "List-price estimates, not a bill. Clouds' prices are in USD, and a pool's own `price` is as it was written."
GRAINS: dict[Grouping, Grain] = {"hour": Grain.HOUR, "day": Grain.DAY, "month": Grain.MONTH}
MOST_TIMES = 10_000  # more than a year's hours


class Reading(NamedTuple):
    """What the ledger has of a period."""

    period: Period
    is_widened: bool
    totals: Sequence[Entry]
    over_time: Sequence[Entry]  # in order; only for a grouping by time
    rolled_up: Sequence[Span]


def widened(period: Period, rolled_up: Iterable[Span]) -> Period:
    """So that it cuts through nothing of which only the sum is left."""
    since, until = period
    for span in rolled_up:
        since = span.start if span.start < since < span.end else since
        until = span.end if span.start < until < span.end else until
    return Period(since, until)


def report(reading: Reading, by: Grouping, now: float, is_of_a_workload: bool = False) -> Cost:
    entries = reading.totals
    spent = [entry for entry in entries if entry.use in SPENT]
    has_prices = any(entry.cost is not None for entry in entries)
    whole = _line("", entries, has_prices)
    by_workload = _grouped(entries, _NAMES["workload"], has_prices)
    if by in GRAINS:
        groups = _over_time(reading, GRAINS[by], now, has_prices)
    else:
        groups = by_workload if by == "workload" else _grouped(spent, _NAMES[by], has_prices)
    return Cost(
        since=iso(reading.period.since),
        until=iso(reading.period.until),
        total=whole.total,
        busy=whole.busy,
        idle=whole.idle,
        starting=whole.starting,
        unallocated=whole.unallocated,
        gpu_hours=whole.gpu_hours,
        workloads=[line for line in by_workload if line.name],
        by=by,
        groups=groups,
        savings=_savings(entries, whole.total, is_of_a_workload),
        basis=BASIS,
        is_simulated=any(entry.account.is_simulated for entry in entries),
        is_widened=reading.is_widened,
        unpriced_pools=sorted({entry.account.pool for entry in spent if entry.cost is None}),
    )


def _in_pool(pool: str, name: str) -> str:
    return pool if name in ("", pool) else name if name.startswith(f"{pool}/") else f"{pool}/{name}"


_NAMES: dict[Grouping, Callable[[Account], str]] = {
    "workload": lambda account: account.payer.workload,
    "step": lambda account: ".".join(filter(None, [account.payer.workload, account.payer.step])),
    "owner": lambda account: account.payer.owner,
    "project": lambda account: account.payer.project,
    "pool": lambda account: account.pool,
    "machine": lambda account: _in_pool(account.pool, account.machine),
    "card": lambda account: _in_pool(account.pool, account.card or account.machine),
}


def _grouped(entries: Iterable[Entry], name_of: Callable[[Account], str], has_prices: bool) -> list[CostLine]:
    """The dearest first, and nobody's last."""
    groups = defaultdict(list)
    for entry in entries:
        if entry.use is not Use.STOPPED:
            groups[name_of(entry.account)].append(entry)
    lines = [_line(name, group, has_prices) for name, group in groups.items()]
    return sorted(lines, key=lambda line: (not line.name, -(line.total or 0), -line.gpu_hours.total, line.name))


def _over_time(reading: Reading, grain: Grain, now: float, has_prices: bool) -> list[CostLine]:
    """Up to now, with no gaps. Where time has been rolled up, a line is a longer span."""
    coarser = {span.start: span for span in reading.rolled_up if span.grain > grain}
    last = max([now, *(entry.hour for entry in reading.over_time[-1:])])
    spans: list[Span] = []
    start = span_at(grain, reading.period.since).start
    while start < reading.period.until and start <= last:
        spans.append(coarser.get(start) or Span(grain, start))
        start = spans[-1].end
        if len(spans) > MOST_TIMES:
            raise SpecError(
                f"That is over {MOST_TIMES:,} {grain.name.lower()}s. Shorten the period, or group by month."
            )
    starts = [span.start for span in spans]
    groups: list[list[Entry]] = [[] for _ in spans]
    for entry in reading.over_time:
        groups[bisect_right(starts, entry.hour) - 1].append(entry)
    return [_line(span.name, group, has_prices) for span, group in zip(spans, groups, strict=True)]


def _line(name: str, entries: Iterable[Entry], has_prices: bool) -> CostLine:
    """Time with no price has no cost. No time at all costs 0, but only beside things that have a price."""
    seconds = dict.fromkeys(SPENT, 0.0)
    costs: dict[Use, float] = {}
    unpriced: dict[Use, float] = {}
    is_simulated = False
    for _, account, use, card_seconds, cost in entries:
        if use in seconds:
            seconds[use] += card_seconds
            is_simulated |= account.is_simulated
            if cost is None:
                unpriced[use] = unpriced.get(use, 0) + card_seconds
            else:
                costs[use] = costs.get(use, 0) + cost
    total = float(sum(costs.values())) if costs or (has_prices and not unpriced) else None
    busy, idle, starting, unallocated = (
        costs.get(use, None if total is None or use in unpriced else 0.0) for use in SPENT
    )
    # In one order, or rounding could make the unpriced part exceed the whole.
    left_out = sum(unpriced.get(use, 0) for use in seconds)
    hours = GpuHours(*(each / HOUR for each in (sum(seconds.values()), *seconds.values(), left_out)))
    return CostLine(name, total, busy, idle, starting, unallocated, hours, is_simulated)


def _savings(entries: Sequence[Entry], total: float | None, is_of_a_workload: bool) -> Savings:
    freed = sum(entry.card_seconds for entry in entries if entry.use is Use.FREED) / HOUR
    if is_of_a_workload:  # a machine that stops is no one workload's doing
        return Savings(freed, 0, None, None)
    stopped = [entry for entry in entries if entry.use is Use.STOPPED]
    costs = [entry.cost for entry in stopped if entry.cost is not None]
    saved = float(sum(costs)) if costs or (total is not None and not stopped) else None
    always_on = None if total is None else total + (saved or 0)
    return Savings(freed, sum(entry.card_seconds for entry in stopped) / HOUR, saved, always_on)
