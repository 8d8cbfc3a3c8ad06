"""The metrics that only control knows: cards, runs and cost. None of them names a person."""

import asyncio
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from stoker.core.cost.bills import PoolBills
from stoker.core.cost.entries import SPENT, Entry, Use
from stoker.core.gpus.layout import LOCAL
from stoker.gateway.exposition import Labels, series
from stoker.views.cost import Budget

if TYPE_CHECKING:
    from stoker.control.control import Control

MOST_WORKLOADS = 2000  # each `stoker run` may bring a new name

_CARD = ("card", "name", "simulated")
_SPENDER = ("pool", "workload", "use", "simulated")
_BUDGET = ("pool", "unit", "period")
_SAVED = (Use.FREED, Use.STOPPED)

_Sums = defaultdict[Labels, float]


class Metrics:
    def __init__(self, control: "Control") -> None:
        self._control = control
        self._spending = Spending()
        self._reading: asyncio.Task[None] | None = None
        control.meter.on_entries.append(self._spending.add)

    def scrape(self) -> Iterator[str]:
        control = self._control
        yield from self._of_cards()
        yield self._of_runs()
        yield from self._spending.scrape()
        yield _of_bills(control.meter.bills)
        yield from _of_budgets(control.budgets.views())

    def _of_cards(self) -> Iterator[str]:
        room = self._control.room
        if room.layout.real and (self._reading is None or self._reading.done()):
            self._reading = asyncio.create_task(room.read_cards())  # for the next scrape; nothing else reads idle cards
        cards = {card.id: card for card in room.layout.cards() if not card.is_away}
        labels = {card.id: (card.id, card.name, _flag(card.is_simulated)) for card in cards.values()}
        reserved: Counter[Labels] = Counter()
        for holder in (claim.tenant.as_holder(claim) for claim in room.claims.values() if claim.cards):
            for card in cards.keys() & holder.cards:
                reserved[*labels[card], holder.name] += holder.need.memory or cards[card].memory_bytes or 0
        sized = [card for card in cards.values() if card.memory_bytes]
        yield series(
            *("stoker_gpu_memory_bytes", "gauge", "A card's memory.", _CARD),
            samples=((labels[card.id], card.capacity) for card in sized),
        )
        yield series(
            *("stoker_gpu_memory_used_bytes", "gauge", "What the driver says is in use on a real card.", _CARD),
            samples=((labels[card.id], card.used_bytes) for card in sized if not card.is_simulated),
        )
        yield series(
            *("stoker_gpu_memory_reserved_bytes", "gauge", "What a workload holds of a card.", (*_CARD, "workload")),
            samples=reserved.items(),
        )

    def _of_runs(self) -> str:
        states = ("queued", "running")
        counts = Counter({(pool, state): 0 for pool in self._control.room.layout.pools for state in states})
        records = (run.record for run in self._control.runs.live.values())
        counts.update(
            (str(each.document.get("pool") or LOCAL), each.state)
            for each in records
            if each.kind == "job" and each.state in states
        )
        meaning = "Jobs, steps and trials that are queued or running."
        return series("stoker_runs", "gauge", meaning, ("pool", "state"), counts.items())


class Spending:
    """The ledger's entries, added up since the server started. Workloads that have long had none are forgotten."""

    def __init__(self) -> None:
        # Card-seconds and money, by workload. The latest is last.
        self._sums: OrderedDict[str, tuple[_Sums, _Sums]] = OrderedDict()

    def add(self, entries: Iterable[Entry]) -> None:
        for _, account, use, card_seconds, cost in entries:
            name = account.payer.workload
            if name not in self._sums:
                self._sums[name] = (defaultdict(float), defaultdict(float))
            self._sums.move_to_end(name)
            seconds, money = self._sums[name]
            key = (account.pool, name, use, _flag(account.is_simulated))
            seconds[key] += card_seconds
            if cost is not None:
                money[key] += cost
        while len(self._sums) > MOST_WORKLOADS:
            self._sums.popitem(last=False)

    def scrape(self) -> Iterator[str]:
        seconds = [each for sums, _ in self._sums.values() for each in sums.items()]
        money = [each for _, sums in self._sums.values() for each in sums.items()]
        for name, meaning, sums, uses in (
            ("stoker_gpu_seconds_total", "Cards' time, with a share counted by its memory.", seconds, SPENT),
            ("stoker_cost_total", "What that time cost, as a list-price estimate.", money, SPENT),
            ("stoker_gpu_saved_seconds_total", "Cards' time that sleep freed, or was not billed.", seconds, _SAVED),
            ("stoker_cost_saved_total", "What stopped machines would have cost.", money, (Use.STOPPED,)),
        ):
            yield series(name, "counter", meaning, _SPENDER, [each for each in sums if each[0][2] in uses])


def _of_bills(bills: Mapping[str, PoolBills]) -> str:
    rates: defaultdict[Labels, float] = defaultdict(float)
    for pool, its in bills.items():
        if not its.bills and its.card_price is not None:
            rates[pool,] = 0
        for bill in its.bills:
            if bill.price is not None:
                rates[pool,] += bill.upkeep + bill.price * (bill.power != "off")
    meaning = "What an hour costs as things stand, as a list-price estimate."
    return series("stoker_cost_hourly_rate", "gauge", meaning, ("pool",), rates.items())


def _of_budgets(budgets: Collection[Budget]) -> Iterator[str]:
    by_labels = {(each.pool or "", each.unit, each.period): each for each in budgets}
    yield series(
        *("stoker_budget_limit", "gauge", "A pool's budget, or with no pool the server's.", _BUDGET),
        samples=((labels, each.limit) for labels, each in by_labels.items()),
    )
    yield series(
        *("stoker_budget_spent", "gauge", "What has been spent of it in the present period.", _BUDGET),
        samples=((labels, each.spent) for labels, each in by_labels.items()),
    )


def _flag(is_so: bool) -> str:
    return "true" if is_so else "false"
