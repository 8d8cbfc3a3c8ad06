"""What is known of a pool's VM, and of how the dealings with its provider have gone."""

from collections import Counter
from dataclasses import replace
from typing import Any, Protocol

from stoker.core.machines.rental import Order, Strikes, Tenancy
from stoker.core.machines.renting import Step, Watch, barred_until, pause_after
from stoker.core.machines.spells import is_watched, with_sighting
from stoker.core.machines.vm import Power, Vm
from stoker.pools.machines.rented.means import Means
from stoker.spec.places.machine import RentedPoolSpec

_STEADY_SECONDS = 600  # a VM that has run for so long was no false start
_UP = (Power.STARTING, Power.RUNNING)


class Tenant(Protocol):
    @property
    def pool(self) -> RentedPoolSpec: ...

    def say(self, text: str, *, is_warning: bool = False) -> None: ...

    def refuse(self, message: str) -> None:
        """Those who wait for it."""

    def only_there(self) -> list[str]:
        """What would be lost with its boot disk."""

    def on_seen(self, before: Vm | None, vm: Vm | None) -> None: ...


class Tracker:
    def __init__(self, name: str, means: Means, tenant: Tenant) -> None:
        self.watch = Watch(changed_at=means.clock())
        self.shortage: str | None = None  # what the provider last said of its capacity
        self.heard_at: float | None = None  # when the provider last said how the VM is
        self._name, self._means, self._tenant, self._records = name, means, tenant, means.records
        self._problems: dict[Step, str] = {}
        self.failures = Counter[Step]()
        self._refused_at: float | None = None
        self.full_zones: set[str] = set()  # found without capacity in this round of them
        self.setbacks = 0  # starts in a row that came to nothing

    @property
    def problem(self) -> str | None:
        return next(reversed(self._problems.values()), None)

    def look_again(self, unless_within: float) -> None:
        if (seen_at := self.watch.seen_at) is not None and self._means.clock() - seen_at >= unless_within:
            self.note(seen_at=None)

    def hurry(self) -> None:
        """Somebody is waiting, and may have mended what the provider objected to."""
        if self._refused_at is not None:
            self.note(not_before=min(self.watch.not_before, self._refused_at + 5))

    def give_order(self, order: Order) -> None:
        if (tenancy := self._records.rental.tenancy) and tenancy.order not in (order, "delete"):
            self._records.amend(order=order)
            self.note(ordered_at=None, starting_since=None, seen_at=None, changed_at=self._means.clock())

    def start_afresh(self) -> None:
        """It has served, or somebody has changed something."""
        self._records.rental = replace(self._records.rental, strikes=Strikes())
        self.note(no_start_before=0, not_before=0)
        self.full_zones.clear()
        self._problems.clear()
        self.shortage = None

    def strike(self, reason: str, order: Order, is_worth_another: bool) -> None:
        strikes = Strikes(self._records.rental.strikes.count + 1, now := self._means.clock(), reason)
        self._records.rental = replace(self._records.rental, strikes=strikes)
        self._tenant.say(f"its machine is of no use, and is released. {reason}", is_warning=True)
        self.give_order(order)
        self.note(no_start_before=now + pause_after(strikes.count - 1, 15, 600))
        if (bar := self.bar()) or not is_worth_another:
            self._tenant.refuse(bar or reason)

    def bar(self) -> str | None:
        if (left := barred_until(strikes := self._records.rental.strikes) - self._means.clock()) <= 0:
            return None
        return (
            f"{strikes.count} machines of pool {self._name} in a row were of no use, so none is tried for another "
            f"{left / 60:.0f} min. The last: {strikes.reason} To try again now, change the pool or run "
            f"`stoker machines reset {self._name}`."
        )

    def see(self, vm: Vm | None) -> None:
        now, before, tenancy = self._means.clock(), self.watch.vm, self._records.tenancy
        self.note(vm=vm, seen_at=now)
        if vm is None:
            if tenancy.id is None and self.heard_at is None:  # the last server's call may have been under way till now
                self._records.amend(asked_at=now)
            if not is_watched(self.heard_at, now):  # it has been gone for too long to be listed
                self.end_spell(tenancy)
            self.heard_at = now
            return
        if not before or before.power is not vm.power:
            self.note(changed_at=now)
        spells, settings = self._records.spells, self._records.rental.settings or {}
        self._records.spells = with_sighting(spells, settings, tenancy, vm, now, self.heard_at)
        self.heard_at = now
        if settings.get("static_ip") and vm.address:
            self._records.rental = replace(self._records.rental, static_address=vm.address)
        self._records.amend(id=vm.id, address=vm.address if vm.power is Power.RUNNING else None)
        self.note(has_stirred=self.watch.has_stirred or vm.power is not Power.STOPPED)
        self.note(was_deleting=self.watch.was_deleting or vm.power is Power.DELETING)
        if tenancy.id is None:
            self._tenant.say(f"its machine is {vm.id}, in {vm.zone}")
        if vm.power in _UP:
            self.drop_problems(Step.CREATE, Step.START)
        if vm.power is Power.RUNNING:
            self.note(starting_since=None)
            self.shortage = None
        elif vm.power is Power.STOPPED:
            self._records.amend(lease_until=0, stretched_until=0)
            if tenancy.order == "stop":
                self._records.amend(order=None)
                self.note(ordered_at=None)
                self.drop_problems(Step.STOP)
        if before and before.power is Power.RUNNING and vm.power not in _UP and tenancy.order is None:
            if spells and now - spells[-1].start >= _STEADY_SECONDS:
                self.setbacks = 0
            self.set_back(first=0 if not self.setbacks else 15)
        elif tenancy.order == "stop" and tenancy.has_served:
            self.setbacks = 0
        self._tenant.on_seen(before, vm)

    def end_spell(self, tenancy: Tenancy) -> None:
        records = self._records
        records.spells = with_sighting(records.spells, {}, tenancy, None, self._means.clock(), self.heard_at)

    def lack_capacity(self, zone: str, message: str) -> None:
        if zone not in self.full_zones and not self.setbacks:
            self._tenant.say(message, is_warning=True)
        self.full_zones.add(zone)
        self.shortage = message

    def set_back(self, first: float = 15) -> None:
        self.setbacks += 1
        self.note(no_start_before=self._means.clock() + pause_after(self.setbacks, first, 600))

    def put_off(self, step: Step, problem: str, is_definite: bool) -> None:
        self.failures[step] += 1
        if self._problems.pop(step, None) != problem and (is_definite or self.failures[step] == 1):
            self._tenant.say(problem, is_warning=True)
        self._problems[step] = problem
        pause = pause_after(self.failures[step], *((5, 300) if is_definite else (1, 60)))
        self.note(not_before=(now := self._means.clock()) + pause)
        self._refused_at = now if is_definite else None
        if is_definite:
            self._tenant.refuse(problem)

    def drop_problems(self, *steps: Step) -> None:
        for step in steps:
            del self.failures[step]
            self._problems.pop(step, None)

    def note(self, **changes: Any) -> None:
        self.watch = replace(self.watch, **changes)
