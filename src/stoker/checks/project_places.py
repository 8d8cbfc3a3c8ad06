"""A project's workloads on machines elsewhere and on managed platforms, from the catalogue alone."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING

from stoker.checks.project_file import CheckedProject, cause_and_fix
from stoker.checks.project_lookups import ProjectLookups
from stoker.core.compat.retirement import retirement
from stoker.core.elsewhere import price_of_pool, price_on_platform, refusals_of
from stoker.core.findings import Finding, Place, Rule, Severity, error, note, warning
from stoker.core.gpus.misfit import Misfit
from stoker.core.machines.cards import in_the_catalogue
from stoker.core.pods.objections import Weight
from stoker.core.runs.ranks import specs_of
from stoker.core.wording import listed
from stoker.spec.errors import Mistake
from stoker.spec.model import HubModel
from stoker.spec.pins import Pin
from stoker.spec.places.machine import RentedPoolSpec
from stoker.spec.places.platform import PlatformPoolSpec

if TYPE_CHECKING:  # it brings the whole queue, and only a rented pool needs it
    from stoker.core.machines.choosing import Tenant


def choose_machines(file: CheckedProject, today: date, lookups: ProjectLookups) -> Iterator[Finding]:
    """Gives each rented pool of the file the `machine` that `apply` would. One that can have none is left without."""
    now = datetime(today.year, today.month, today.day, tzinfo=UTC).timestamp()
    for name, pool in list(file.pools.items()):
        if not isinstance(pool, RentedPoolSpec):
            continue
        from stoker.core.machines.choosing import with_machine

        tenants = [_tenant(file, each, lookups) for each in _sound(file) if file.specs[each].pool == name]
        try:
            file.pools[name] = chosen = with_machine(name, pool, tenants, now)
        except Misfit as misfit:
            file.pools[name] = pool.model_copy(update={"machine": None})
            yield error(misfit.rule, _place(file, name, *misfit.setting), f"Pool {name}: {misfit.cause}", misfit.fix)
        else:
            yield note(Rule.PRICE, _place(file, name, "machine"), price_of_pool(name, chosen), _on_price(pool, tenants))
            yield from _of_the_machine(file, name, chosen, today)
            yield from _of_idle_cards(file, name, chosen)


def check_refusals(file: CheckedProject) -> Iterator[Finding]:
    for name in _sound(file):
        spec = file.tasks.get(name) or file.specs[name]
        if (pool := file.pools.get(spec.pool)) is None:
            continue
        objections, is_on_a_platform = refusals_of(spec, pool), isinstance(pool, PlatformPoolSpec)
        for each in objections:
            cause, fix = cause_and_fix(Mistake((), each.text), "None is needed.")
            severity = Severity.NOTE if each.weight is Weight.NOTE else Severity.ERROR
            rule = Rule.PLATFORM_LIMIT if is_on_a_platform else _rule_on_a_machine(each.setting)
            yield Finding(rule, severity, file.place(name, *each.setting), f"{name}: {cause}", fix)
        if isinstance(pool, PlatformPoolSpec) and all(each.weight is Weight.NOTE for each in objections):
            fix = "The platform's own price list has its charges."
            yield note(Rule.PRICE, file.place(name, "pool"), price_on_platform(name, spec, pool), fix)


def _rule_on_a_machine(setting: tuple[str, ...]) -> Rule:
    return Rule.POD_TOO_LARGE if setting in (("cpu",), ("memory",)) else Rule.INVALID


def _sound(file: CheckedProject) -> list[str]:
    return [name for name in file.specs if name not in file.faulty]


def _place(file: CheckedProject, pool: str, *setting: str) -> Place:
    return Place(file.name, file.line_of(("pools", pool, *setting)))


def _tenant(file: CheckedProject, name: str, lookups: ProjectLookups) -> "Tenant":
    from stoker.core.machines.choosing import Tenant

    pins = file.pins[name]
    if pins.model is None and (weights := lookups.weights(name)):
        pins = replace(pins, model=Pin("hub", "", weights.size_bytes))
    return Tenant(name, file.tasks.get(name) or file.specs[name], pins)


def _on_price(written: RentedPoolSpec, tenants: list["Tenant"]) -> str:
    if written.machine:
        return "`stoker offers` compares it with others."
    unread = [t.name for t in tenants if isinstance(getattr(t.spec, "model", None), HubModel) and not t.pins.model]
    if unread:
        return f"It is the cheapest that fits, unless the weights of {listed(unread)} need more. --online reads them."
    return "It is the cheapest that fits. Name another in `machine`."


def _of_the_machine(file: CheckedProject, name: str, pool: RentedPoolSpec, today: date) -> Iterator[Finding]:
    place = _place(file, name, "machine")
    if (machine := in_the_catalogue(pool)) is None:
        message = f"Pool {name}: Stoker does not know {pool.machine}, so its cores and memory were not checked."
        yield note(Rule.NOT_EXAMINED, place, message, "Its cards are taken to be those of the pool's `gpu`.")
        return
    if end := retirement(None, None, machine, today):
        severity = Severity.ERROR if end.is_gone else Severity.WARNING
        yield Finding(Rule.RETIRED, severity, place, f"Pool {name}: {end.message}", end.fix)
    if machine.is_spot_only and not pool.spot:
        message = f"Pool {name}: {machine.name} is probably not to be had on demand."
        yield warning(Rule.NO_MATCHING_NODE, place, message, "Add `spot: true`, or name another `machine`.")


def _of_idle_cards(file: CheckedProject, name: str, pool: RentedPoolSpec) -> Iterator[Finding]:
    there = [each for each, spec in file.specs.items() if spec.pool == name]
    parts = [
        part for each in there for part in (specs_of(file.tasks[each]) if each in file.tasks else [file.specs[each]])
    ]
    if there and file.faulty.isdisjoint(there) and all(part.gpu.count == 0 for part in parts):
        message = f"Nothing in pool {name} asks for a GPU, so the cards of its {pool.machine} are paid for and unused."
        fix = f"Give {there[0]} a `gpu`, or another pool."
        yield warning(Rule.WASTES_GPU_NODE, file.place(there[0], "pool"), message, fix)
