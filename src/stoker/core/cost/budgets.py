"""Where each budget stands, and which work a spent one bars. Times are POSIX seconds."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from stoker.core.cost.entries import DAY, HOUR, SPENT, Entry
from stoker.core.cost.periods import Grain, span_at
from stoker.core.gpus.layout import Layout, is_placed_by_a_cluster
from stoker.spec.budget import BudgetSpec, Period, Unit
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import SpecError
from stoker.spec.pins import Pins
from stoker.spec.places.machine import RentedPoolSpec
from stoker.spec.places.platform import PlatformPoolSpec

State = Literal["ok", "warning", "spent"]
Budgets = Mapping[str | None, BudgetSpec]  # by pool. None is the whole server
_WEEK = 7 * DAY
_FIRST_MONDAY = 4 * DAY


class Window(NamedTuple):
    since: int
    until: int


def window_at(period: Period, now: float) -> Window:
    if period is Period.WEEK:
        since = _FIRST_MONDAY + int((now - _FIRST_MONDAY) // _WEEK) * _WEEK
        return Window(since, since + _WEEK)
    span = span_at(Grain.DAY if period is Period.DAY else Grain.MONTH, now)
    return Window(span.start, span.end)


class Tally:
    """What each pool has spent in the days, weeks and months that it has been told of."""

    def __init__(self) -> None:
        self._spent: defaultdict[Window, dict[tuple[str, Unit], float]] = defaultdict(dict)

    def add(self, entries: Iterable[Entry]) -> None:
        by_hour: defaultdict[int, list[Entry]] = defaultdict(list)
        for entry in entries:
            by_hour[entry.hour].append(entry)
        for hour, found in by_hour.items():
            amounts = _amounts(found)
            for spent in (self._spent[window_at(period, hour)] for period in Period):
                spent |= {key: spent.get(key, 0) + amount for key, amount in amounts.items()}

    def recall(self, stored: Mapping[Window, Iterable[Entry]]) -> None:
        """Keeps only these windows. The store may lack the last seconds, and this what came before a restart."""
        known, self._spent = self._spent, defaultdict(dict)
        for window, entries in stored.items():
            spent, amounts = known[window], _amounts(entries)
            self._spent[window] = spent | {key: max(amount, spent.get(key, 0)) for key, amount in amounts.items()}

    def spent(self, window: Window, pool: str | None, unit: Unit) -> float:
        amounts = self._spent.get(window, {}).items()
        return sum(amount for (where, of), amount in amounts if of is unit and pool in (None, where))


def _amounts(entries: Iterable[Entry]) -> dict[tuple[str, Unit], float]:
    amounts: defaultdict[tuple[str, Unit], float] = defaultdict(float)
    for entry in (entry for entry in entries if entry.use in SPENT):
        amounts[entry.account.pool, Unit.MONEY] += entry.cost or 0
        amounts[entry.account.pool, Unit.GPU_HOURS] += entry.card_seconds / HOUR
    return amounts


@dataclass(frozen=True)
class Allotment:
    """One period of one budget."""

    pool: str | None
    budget: BudgetSpec
    window: Window

    @property
    def name(self) -> str:
        return "the server's budget" if self.pool is None else f"the budget of pool {self.pool}"

    @property
    def end(self) -> str:
        return f"{datetime.fromtimestamp(self.window.until, UTC):%Y-%m-%d %H:%M} UTC"

    @property
    def cause(self) -> str:
        return f"{self.name} ({self.budget}) is spent"

    @property
    def fix(self) -> str:
        key = "`budget`" if self.pool is None else f"`pools.{self.pool}.budget`"
        return f"It starts afresh at {self.end}. To go on sooner, an admin can raise {key} in stoker.yaml and apply."

    @property
    def awaited(self) -> str:
        """Follows "waiting for"."""
        return f"{self.name} ({self.budget}), which is spent, to be raised or to start afresh at {self.end}"


@dataclass(frozen=True)
class Standing:
    allotment: Allotment
    spent: float

    @property
    def state(self) -> State:
        budget = self.allotment.budget
        if self.spent >= budget.limit:
            return "spent"
        return "warning" if self.spent >= budget.limit * budget.warn_at else "ok"


def standings(budgets: Budgets, tally: Tally, now: float) -> list[Standing]:
    """The server's first."""
    allotments = (Allotment(pool, each, window_at(each.period, now)) for pool, each in budgets.items())
    found = (Standing(each, tally.spent(each.window, each.pool, each.budget.unit)) for each in allotments)
    return sorted(found, key=lambda each: each.allotment.pool or "")


def bar_on(spent: Iterable[Allotment], pool: str, units: Iterable[Unit]) -> Allotment | None:
    """Of those that bar work which spends these units there, one that stops it, or else the one that lasts longest."""
    wanted = set(units)
    barring = (each for each in spent if each.pool in (None, pool) and each.budget.unit in wanted)
    return max(barring, key=lambda each: (each.budget.stop_work, each.window.until), default=None)


def units_spent_in(layout: Layout, pool: str, takes_cards: bool, has_a_price: bool) -> set[Unit]:
    """A machine that is started for the work costs money, even where Stoker does not know how much."""
    if (spec := layout.pools.get(pool)) is None:
        return set()
    if isinstance(spec, RentedPoolSpec):
        takes_cards = bool(layout.cards_of(pool))
    elif isinstance(spec, PlatformPoolSpec):
        takes_cards = takes_cards or bool(getattr(spec, "machine", None))
    is_rented = isinstance(spec, RentedPoolSpec | PlatformPoolSpec)
    costs_money = spec.price != 0 and (is_rented or (takes_cards and (has_a_price or bool(spec.price))))
    return {unit for unit, is_spent in ((Unit.MONEY, costs_money), (Unit.GPU_HOURS, takes_cards)) if is_spent}


def takes_cards(layout: Layout, spec: EndpointSpec, pins: Pins) -> bool:
    if spec.pool in layout.pools and is_placed_by_a_cluster(spec, layout.pools[spec.pool]):
        return layout.gpus_in_its_pod(spec) > 0
    try:
        return bool(layout.cards_for(spec, pins))
    except SpecError:
        return spec.gpu.count != 0
