"""Time that was paid for and not used, judged against what is applied now. No time is in two findings."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from stoker.core.cost.entries import Entry
from stoker.core.cost.forecast import Tenancy
from stoker.core.cost.holders import Holder
from stoker.core.cost.proposals_history import History
from stoker.core.cost.waste_found import Finding, Usage
from stoker.core.cost.waste_of_pools import of_pool
from stoker.core.cost.waste_of_workloads import of_workload
from stoker.core.gpus.layout import Layout

_LEAST_CARD_SECONDS = 1
_LEAST_COST = 0.005


def waste(
    totals: Iterable[Entry],
    tenancies: Mapping[str, Tenancy],
    histories: Mapping[str, History],
    layout: Layout,
    commands: Sequence[Holder] = (),
) -> list[Finding]:
    """The largest first: by money, and then what has no price by GPU-hours."""
    usages: dict[str, dict[tuple[str, str], Usage]] = defaultdict(lambda: defaultdict(Usage))
    for entry in totals:
        payer = entry.account.payer
        usages[entry.account.pool][payer.workload, payer.step].add(entry)
    found: list[Finding] = []
    for name, tenancy in tenancies.items():
        found += of_pool(name, tenancy, usages[name], layout.is_machine_open)
        cards = layout.cards_of(name)
        for holder in (*tenancy.holders, *(each for each in commands if each.spec.pool == name)):
            if usage := usages[name].get((holder.name, holder.step)):
                found += of_workload(holder, usage, tenancy, cards, histories.get(holder.name))
    found = [each for each in found if each.time.seconds >= _LEAST_CARD_SECONDS or (each.time.cost or 0) >= _LEAST_COST]
    return sorted(found, key=lambda each: (-(each.time.cost or 0), -each.time.seconds, each.what))
