"""What a platform's machine costs, from when it is asked for until it has gone."""

import math
from collections.abc import Iterable
from typing import Literal

from stoker.core.cost.bills import Bill, BilledCards, Seat


def hosted_bill(
    machine: str,
    cards: int,
    prices: tuple[float | None, float | None],
    since: float,
    until: float | None,
    has_begun: bool,
) -> Bill:
    """`prices` are the pool's own for each card, and the catalogue's for the machine."""
    own, listed = prices
    power: Literal["starting", "running", "off"] = "off" if until is not None else "running"
    power = "starting" if power == "running" and not has_begun else power
    price = own * cards if own is not None and cards else listed
    ran = ((since, math.inf if until is None else until),)
    return Bill(machine, (BilledCards(count=cards),) if cards else (), price, power, ran, is_lasting=False)


def unseen_end(began_at: float | None, hints: Iterable[float | None], now: float) -> float:
    """Of one that is found to have ended: the first of these times that can be its end."""
    return next((at for at in hints if at and began_at and began_at < at < now), now)


def hosted_seats(machine: str, cards: int) -> tuple[Seat, ...]:
    """A workload has the whole of it, whatever it has asked for."""
    return (Seat(machine, count=cards),)
