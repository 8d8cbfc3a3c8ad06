"""Splits what machines have cost among those who held their cards. Times are on one clock that is never set."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from stoker.core.cost.bills import Bill, BilledCards, PoolBills, Seat
from stoker.core.cost.entries import HOUR, Account, Entry, Payer, Use

Span = tuple[float, float]
_NO_CARDS = BilledCards()  # stands for the whole of a machine that has none
_NEGLIGIBLE = 1e-9


class Stay(NamedTuple):
    payer: Payer
    pool: str
    seat: Seat
    use: Use
    start: float
    end: float


@dataclass(frozen=True)
class Stretch:
    """One machine's time, since its pool was last settled."""

    pool: str
    bill: Bill
    start: float
    end: float
    billed: tuple[Span, ...]  # within that
    is_starting: bool = False


def stretches_of(
    pool: str, before: PoolBills | None, now: PoolBills, span: Span, stays: Sequence[Stay], to_wall: float
) -> list[Stretch]:
    """`before` held at the span's start. It is None if nobody has watched since, and then the bills tell what ran."""
    start, end = span
    if before is None:
        ran = (_within(((a - to_wall, b - to_wall) for a, b in bill.ran), span) for bill in now.bills)
        return [Stretch(pool, bill, start, end, spans) for bill, spans in zip(now.bills, ran, strict=True)]
    found = {
        bill.machine: Stretch(pool, bill, start, end, (span,) * (bill.power != "off"), bill.power == "starting")
        for bill in before.bills
    }
    for bill in now.bills:  # one that has come since is billed from when someone first sat there
        known = found.get(bill.machine)
        if bill.power != "off" and not (known and known.billed):
            cards = {card.id for card in bill.cards if card.id}
            seated = [stay.start for stay in stays if stay.seat.card in cards or stay.seat.machine == bill.machine]
            if seated:
                billed = _within([(min(seated), end)], span)
                found[bill.machine] = Stretch(pool, bill, start, end, billed, bill.power == "starting")
    return list(found.values())


def settle(stretches: Sequence[Stretch], stays: Iterable[Stay], to_wall: float) -> list[Entry]:
    """Each machine's entries add up to its price for the time that it was billed, whatever the stays claim."""
    seated = _by_machine(stretches, stays)
    return [
        entry
        for at, stretch in enumerate(stretches)
        for hour, span in hours_of((stretch.start, stretch.end), to_wall)
        for entry in _settle_hour(stretch, seated[at], hour, span)
    ]


def hours_of(span: Span, to_wall: float) -> Iterator[tuple[int, Span]]:
    """The parts of a span, each with the wall clock's hour that it is in."""
    start, end = span
    for hour in range(math.floor((start + to_wall) / HOUR) * HOUR, math.ceil(end + to_wall), HOUR):
        if (part := (max(start, hour - to_wall), min(end, hour + HOUR - to_wall)))[0] < part[1]:
            yield hour, part


def _by_machine(stretches: Sequence[Stretch], stays: Iterable[Stay]) -> Mapping[int, Mapping[str, list[Stay]]]:
    """And then by card. Pools can overlap, so a seat may be on another pool's bill."""
    by_card = {card.id: at for at, each in enumerate(stretches) for card in each.bill.cards if card.id}
    by_name = {(each.pool, each.bill.machine): at for at, each in enumerate(stretches)}
    by_name |= {("", each.bill.machine): at for at, each in enumerate(stretches)}
    by_name |= {(each.pool, ""): at for at, each in enumerate(stretches) if not each.bill.cards}
    seated: defaultdict[int, defaultdict[str, list[Stay]]] = defaultdict(lambda: defaultdict(list))
    for stay in stays:
        machine = stay.seat.machine
        if (at := by_card.get(stay.seat.card)) is not None:
            seated[at][stay.seat.card].append(stay)
        elif (at := by_name.get((stay.pool, machine), by_name.get(("", machine)) if machine else None)) is not None:
            seated[at][""].append(stay)
    return seated


def _settle_hour(stretch: Stretch, seated: Mapping[str, list[Stay]], hour: int, span: Span) -> Iterator[Entry]:
    bill, billed = stretch.bill, _within(stretch.billed, span)
    seconds, cards = _length(billed), sum(card.count for card in bill.cards)
    machine = Account(stretch.pool, bill.machine, is_simulated=bill.is_simulated)

    def entry(account: Account, use: Use, card_seconds: float) -> Entry:
        cost = None if bill.price is None else bill.price / (cards or 1) * card_seconds / HOUR
        return Entry(hour, account, use, card_seconds * bool(cards), cost)

    for card in bill.cards or (_NO_CARDS,):
        held: defaultdict[tuple[str, Payer, Use], float] = defaultdict(float)
        for stay in seated.get(card.id, ()):
            part = _part_of(card, stay.seat) if cards else 1
            held[stay.pool, stay.payer, stay.use] += part * _length(_within(billed, (stay.start, stay.end)))
        there, claimed = card.count * seconds, sum(held.values())
        for (pool, payer, use), amount in held.items():
            if amount > _NEGLIGIBLE:
                account = machine._replace(pool=pool, card=card.id, payer=payer)
                yield entry(account, use, amount * min(1, there / claimed))
        if there - claimed > _NEGLIGIBLE:
            use = Use.STARTING if stretch.is_starting else Use.UNALLOCATED
            yield entry(machine._replace(card=card.id), use, there - claimed)
    if bill.is_lasting and (off := span[1] - span[0] - seconds) > _NEGLIGIBLE:
        yield entry(machine, Use.STOPPED, off * (cards or 1))
    if bill.upkeep:
        yield Entry(hour, machine, Use.UNALLOCATED, 0, bill.upkeep * (span[1] - span[0]) / HOUR)


def _part_of(card: BilledCards, seat: Seat) -> float:
    if seat.memory_bytes and card.memory_bytes:
        return min(1, seat.memory_bytes / card.memory_bytes)
    return seat.count


def _within(spans: Iterable[Span], limits: Span) -> tuple[Span, ...]:
    """In order, and with no time twice."""
    found, (floor, ceiling) = [], limits
    for start, end in sorted(spans):
        if (start := max(start, floor)) < (end := min(end, ceiling)):
            found.append((start, floor := end))
    return tuple(found)


def _length(spans: Iterable[Span]) -> float:
    return sum(end - start for start, end in spans)
