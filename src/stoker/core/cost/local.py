"""The bills of the server's own machine."""

import math

from stoker.core.cost.bills import Bill, BilledCards, PoolBills
from stoker.core.gpus.layout import LOCAL, Layout


def local_bills(layout: Layout, booted_at: float) -> dict[str, PoolBills]:
    """A card that several pools have is billed once, to the one with a price that names it most closely."""
    pools = {name: pool for name, pool in layout.pools.items() if pool.kind == "local" and layout.is_machine_open}
    order = sorted(pools, key=lambda name: (pools[name].price is None, not pools[name].cards, name == LOCAL, name))
    found, billed = {}, set[str]()
    for name in order:
        if layout.driver_problem and not layout.offered_to(name):
            continue  # its cards are still there, and are caught up with once they can be read
        cards, price = [card for card in layout.cards_of(name) if card.id not in billed], pools[name].price
        billed |= {card.id for card in cards}
        bill = Bill(
            LOCAL,
            tuple(BilledCards(card.id, 1, card.memory_bytes) for card in cards),
            None if price is None else price * len(cards),
            ran=((booted_at, math.inf),),
            is_simulated=any(card.is_simulated for card in cards),
        )
        found[name] = PoolBills((bill,) * bool(cards), price)
    return found
