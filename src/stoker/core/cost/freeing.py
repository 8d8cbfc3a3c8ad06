"""What sleep has freed, and how much of that has stopped a bill."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from stoker.core.cost.bills import PoolBills
from stoker.core.cost.entries import HOUR, Account, Entry, Payer, Use
from stoker.core.cost.settling import Span, Stay, hours_of


class Sleeper(NamedTuple):
    """An endpoint or a notebook, with what one replica of it holds while it is awake."""

    payer: Payer
    cards: float
    price: float | None = None  # of a machine that a platform would run for it alone
    is_simulated: bool = False


def freed_by(
    pool: str,
    bills: PoolBills,
    sleepers: Sequence[Sleeper],
    span: Span,
    stays: Iterable[Stay],
    spent: Iterable[Entry],
    to_wall: float,
) -> Iterator[Entry]:
    """`stays` and `spent` are those of the same span."""
    length, awake = span[1] - span[0], defaultdict[str, float](float)
    for stay in stays:
        awake[stay.payer.workload] += stay.end - stay.start
    asleep = [(each, seconds) for each in sleepers if (seconds := length - awake[each.payer.workload]) > 0]
    if not (wanted := sum(each.cards * seconds for each, seconds in asleep)):
        return
    if lasting := [bill for bill in bills.bills if bill.is_lasting]:
        # Always on, they could not have held more than there is. The machine's own entries tell when it was off.
        held, unbilled = min(1, length * sum(card.count for bill in lasting for card in bill.cards) / wanted), 0.0
    else:
        spare = sum(entry.card_seconds for entry in spent if entry.account.pool == pool and not entry.account.payer[0])
        held, unbilled = 1, max(0, 1 - (spare + bills.unseen_cards * length) / wanted)
    for hour, (start, end) in hours_of(span, to_wall):
        for sleeper, seconds in asleep:
            account = Account(pool, "", "", sleeper.payer, sleeper.is_simulated)
            card_seconds = sleeper.cards * seconds * (end - start) / length
            yield Entry(hour, account, Use.FREED, card_seconds * held, None)
            if unbilled:
                price = bills.card_price if sleeper.price is None else sleeper.price / sleeper.cards
                cost = None if price is None else price * card_seconds * unbilled / HOUR
                yield Entry(hour, account, Use.STOPPED, card_seconds * unbilled, cost)
