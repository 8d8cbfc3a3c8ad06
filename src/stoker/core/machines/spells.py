"""The times for which a pool's VMs ran, also while nobody was looking."""

from collections.abc import Sequence
from dataclasses import replace

from stoker.core.machines.rental import Settings, Spell, Tenancy
from stoker.core.machines.renting import LEASE_SECONDS
from stoker.core.machines.vm import Power, Vm

FRESH_SECONDS = 180  # a running VM is looked at every minute, so a longer silence means that nobody was looking

_MOST_SPELLS = 2000


def is_running(spells: Sequence[Spell]) -> bool:
    return bool(spells) and spells[-1].end is None


def is_watched(heard_at: float | None, now: float) -> bool:
    return heard_at is not None and now - heard_at < FRESH_SECONDS


def with_sighting(
    spells: tuple[Spell, ...], settings: Settings, tenancy: Tenancy, vm: Vm | None, now: float, heard_at: float | None
) -> tuple[Spell, ...]:
    """`heard_at` is when the provider last answered this server before that."""
    is_up = vm is not None and vm.power in (Power.STARTING, Power.RUNNING)
    if vm and not is_watched(heard_at, now):
        spells = _with_its_last_start(spells, settings, tenancy, vm, heard_at or 0, now)
    if vm and is_up and not is_running(spells):
        start = now if tenancy.id or tenancy.asked_at is None else min(now, tenancy.asked_at)
        return _begun(spells, settings, vm, start)
    if is_up or not is_running(spells):
        return spells
    return _ended(spells, now if is_watched(heard_at, now) else _unseen_end(spells[-1], tenancy, vm, now))


def _with_its_last_start(
    spells: tuple[Spell, ...], settings: Settings, tenancy: Tenancy, vm: Vm, heard_at: float, now: float
) -> tuple[Spell, ...]:
    """If the provider tells of one that was missed."""
    if vm.started_at is None or vm.failure or not heard_at < vm.started_at <= now:
        return spells
    if is_running(spells):
        if (end := _unseen_end(spells[-1], tenancy, vm, vm.started_at)) >= vm.started_at:
            return spells  # that is the start which is known
        spells = _ended(spells, end)
    elif spells and vm.started_at <= (spells[-1].end or 0):
        return spells
    return _begun(spells, settings, vm, vm.started_at)


def _unseen_end(spell: Spell, tenancy: Tenancy, vm: Vm | None, latest: float) -> float:
    """The provider's word, or else when its lease ran out. One that was never renewed counts from its boot."""
    if vm and vm.stopped_at is not None and spell.start <= vm.stopped_at <= latest:
        return vm.stopped_at
    return min(latest, max(tenancy.lease_until, spell.start + LEASE_SECONDS))


def _begun(spells: tuple[Spell, ...], settings: Settings, vm: Vm, start: float) -> tuple[Spell, ...]:
    return (*spells, Spell(vm.id, settings["kind"], vm.machine, vm.zone, settings["spot"], start))[-_MOST_SPELLS:]


def _ended(spells: tuple[Spell, ...], end: float) -> tuple[Spell, ...]:
    return (*spells[:-1], replace(spells[-1], end=max(end, spells[-1].start)))
