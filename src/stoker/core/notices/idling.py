"""Adds up what is held and unused, and says when that is worth a notice."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from stoker.core.cost.entries import DAY, HOUR, Entry, Use
from stoker.core.wording import format_figure
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.notebook import NotebookSpec
from stoker.spec.notify import IdleLimit
from stoker.spec.units import format_duration

MACHINE = "machine"
_LEAST_USE = 0.1  # of what it holds. An endpoint that is kept for a few requests an hour is still unused


@dataclass(frozen=True)
class Spell:
    """Of a day at most, with next to no use."""

    since: float
    card_seconds: float = 0
    cost: float | None = None
    idle: float = 0  # these two are in card-seconds, or in money on a machine with no cards
    busy: float = 0
    is_simulated: bool = False

    def exceeds(self, limit: IdleLimit) -> bool:
        if limit.money is not None and self.cost is not None:
            return self.cost >= limit.money
        return self.card_seconds >= limit.card_seconds


def spells_after(
    spells: Mapping[str, Spell], entries: Iterable[Entry], rented: Collection[str], now: float
) -> dict[str, Spell]:
    """By "KIND NAME", where a machine has its pool's name. `rented` has the pools whose machines Stoker has running."""
    added: defaultdict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.hour + HOUR > now - DAY:  # more may come at once, after a server was away
            for subject in _subjects(entry, rented):
                added[subject].append(entry)
    found = {subject: spell for subject, spell in spells.items() if abs(now - spell.since) < DAY}
    for subject, own in added.items():
        spell = found.pop(subject, None) or Spell(now)
        for entry in own:
            spell = _adding(spell, entry)
        if spell.busy < _LEAST_USE * (spell.busy + spell.idle):
            found[subject] = spell
    return found


def due(spells: Mapping[str, Spell], told: Mapping[str, float], limit: IdleLimit, now: float) -> list[str]:
    """The largest first."""
    over = (subject for subject, spell in spells.items() if spell.exceeds(limit))
    found = [subject for subject in over if abs(now - told.get(subject, -math.inf)) >= DAY]
    return sorted(found, key=lambda subject: (-(spells[subject].cost or 0), -spells[subject].card_seconds))


def in_words(subject: str, spell: Spell, fix: str) -> str:
    kind, _, name = subject.partition(" ")
    what = f"The machine of pool {name} has run" if kind == MACHINE else f"The {subject} has been held"
    hours = f"{format_figure(spell.card_seconds / HOUR)}{' simulated' * spell.is_simulated} GPU-hours"
    cost = None if spell.cost is None else f"a cost of {format_figure(spell.cost)} (a list-price estimate)"
    amount = ", at ".join(filter(None, [hours if spell.card_seconds else "a while", cost]))
    return f"{what} unused for {amount}{',' * bool(cost)} within the last day. {fix}"


def fix_for_workload(kind: str, name: str, spec: object, is_started_by_hand: bool) -> str:
    if is_started_by_hand:
        return f"`stoker start` is keeping it up, and `stoker stop {name}` ends that."
    if not isinstance(spec, EndpointSpec | NotebookSpec):
        is_a_run = kind not in ("endpoint", "notebook")
        return f"`stoker runs {name}` shows its runs, and `stoker cancel` ends one." if is_a_run else "It has gone."
    if isinstance(spec, EndpointSpec) and spec.replicas.min > 0:
        line = "Setting `replicas: {min: 0}` lets it sleep."
    elif math.isinf(idle := spec.sleep_after or (math.inf if spec.schedule else spec.usual_sleep_after)):
        line = "Setting `sleep_after: 10m` lets it sleep while it is unused."
    else:
        line = f"It sleeps after {format_duration(idle)} with no use; a shorter `sleep_after` frees it sooner."
    return f"{line} `stoker stop {name}` stops it now."


def fix_for_machine(pool: str, holders: Collection[str], stop_after: float) -> str:
    if holders:
        what = f"Little of it is used by {', '.join(sorted(holders)[:3])}"
        return f"{what}. Let that sleep, or give the pool a smaller `machine`. `stoker cost` has the figures."
    line = f"It stops after {format_duration(stop_after)} with no work; a shorter `stop_after` stops it sooner."
    line = line if math.isfinite(stop_after) else "Setting `stop_after: 10m` stops it when it has no work."
    return f"{line} `stoker machines stop {pool}` stops it now."


def _subjects(entry: Entry, rented: Collection[str]) -> Iterator[str]:
    """What a workload holds unused is its own, and not its machine's too."""
    payer, pool = entry.account.payer, entry.account.pool
    if payer.workload and entry.use in (Use.BUSY, Use.IDLE):
        yield f"{payer.kind} {payer.workload}"
    if pool in rented and entry.use in (Use.BUSY, Use.UNALLOCATED):
        yield f"{MACHINE} {pool}"


def _adding(spell: Spell, entry: Entry) -> Spell:
    weight = entry.card_seconds or entry.cost or 0
    if entry.use is Use.BUSY:
        return replace(spell, busy=spell.busy + weight)
    cost = spell.cost if entry.cost is None else (spell.cost or 0) + entry.cost
    seconds = spell.card_seconds + entry.card_seconds
    return Spell(spell.since, seconds, cost, spell.idle + weight, spell.busy, entry.account.is_simulated)
