"""Makes the calls to the provider that `core.machines.renting` decides on, and keeps what comes of them."""

import uuid
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

from stoker.core.machines.rental import Order, Strikes, Tenancy
from stoker.core.machines.renting import Step, Watch, barred_until, pause_after
from stoker.core.machines.spells import is_watched, with_sighting
from stoker.core.machines.vm import Intent, Power, Vm
from stoker.core.wording import listed, one
from stoker.pools.clouds.envoy import Envoy
from stoker.pools.clouds.errors import CloudError, Fault
from stoker.pools.clouds.provider import Provider
from stoker.pools.interface import StartFailed
from stoker.pools.machines.rented.means import Means
from stoker.pools.machines.rented.settings import place_of, settings_of
from stoker.spec.places.machine import RentedPoolSpec

_MOST_HAUNTS = 10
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


class Dealer:
    def __init__(self, name: str, means: Means, tenant: Tenant) -> None:
        self.watch = Watch(changed_at=means.clock())
        self.shortage: str | None = None  # what the provider last said of its capacity
        self.heard_at: float | None = None  # when the provider last said how the VM is
        self._name, self._means, self._tenant, self._records = name, means, tenant, means.records
        self._problems: dict[Step, str] = {}
        self._failures = Counter[Step]()
        self._refused_at: float | None = None
        self._full_zones: set[str] = set()
        self._setbacks = 0

    @property
    def problem(self) -> str | None:
        return next(reversed(self._problems.values()), None)

    async def carry_out(self, step: Step) -> None:
        """It never raises."""
        acts: dict[Step, Callable[[], Any]] = {
            Step.PLAN: self._plan,
            Step.CREATE: self._create,
            Step.LOOK: self._look,
            Step.START: self._start,
            Step.STOP: self._stop,
            Step.DELETE: self._delete,
            Step.FAIL: self._fail,
            Step.FORGET: self._forget,
            Step.CLEAR: self._clear,
        }
        try:
            await acts[step]()
        except CloudError as error:
            self._put_off(step, str(error), is_definite=error.fault is not Fault.UNSURE)
        except (OSError, StartFailed) as error:
            self._put_off(step, f"Its records or keys could not be written: {error}", is_definite=True)
        except Exception as bug:  # whatever happens, something has to go on trying to stop it
            self._put_off(step, f"Stoker failed: {bug!r}", is_definite=True)
        else:
            self._drop_problems(step)
        with suppress(OSError):  # the calls that need it on disk have seen to that
            await self._records.keep()

    def look_again(self, unless_within: float) -> None:
        if (seen_at := self.watch.seen_at) is not None and self._means.clock() - seen_at >= unless_within:
            self._note(seen_at=None)

    def hurry(self) -> None:
        """Somebody is waiting, and may have mended what the provider objected to."""
        if self._refused_at is not None:
            self._note(not_before=min(self.watch.not_before, self._refused_at + 5))

    def give_order(self, order: Order) -> None:
        if (tenancy := self._records.rental.tenancy) and tenancy.order not in (order, "delete"):
            self._records.amend(order=order)
            self._note(ordered_at=None, starting_since=None, seen_at=None, changed_at=self._means.clock())

    def start_afresh(self) -> None:
        """It has served, or somebody has changed something."""
        self._records.rental = replace(self._records.rental, strikes=Strikes())
        self._note(no_start_before=0, not_before=0)
        self._full_zones.clear()
        self._problems.clear()
        self.shortage = None

    def strike(self, reason: str, order: Order, is_worth_another: bool) -> None:
        strikes = Strikes(self._records.rental.strikes.count + 1, now := self._means.clock(), reason)
        self._records.rental = replace(self._records.rental, strikes=strikes)
        self._tenant.say(f"its machine is of no use, and is released. {reason}", is_warning=True)
        self.give_order(order)
        self._note(no_start_before=now + pause_after(strikes.count - 1, 15, 600))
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

    @property
    def _provider(self) -> Envoy[Provider]:
        assert self._records.rental.settings is not None
        return self._means.envoy(self._records.rental.settings)

    async def _plan(self) -> None:
        pool, settings = self._tenant.pool, settings_of(self._tenant.pool)
        assert pool.machine is not None
        provider = self._means.envoy(settings)
        if not (zones := await provider.call(Provider.zones, pool.machine)):
            raise CloudError(Fault.REFUSED, f"No zone there offers {pool.machine}. Choose another machine or region.")
        if (zone := next((zone for zone in zones if zone not in self._full_zones), None)) is None:
            self._full_zones.clear()
            self._set_back()
            return
        image = await provider.call(Provider.image, pool.machine)
        seed, login_key, host_key = await self._means.contact.outfit(pool)
        token = uuid.uuid4()
        intent = Intent(str(token), f"stoker-{self._name[:40]}-{token.hex[:10]}", zone, pool.machine, image, seed)
        rental = self._records.rental
        haunts = (*(each for each in rental.haunts if place_of(each) != place_of(settings)), settings)[-_MOST_HAUNTS:]
        tenancy = Tenancy(intent, pool.machine, login_key, (host_key,))
        self._records.rental = replace(rental, settings=settings, tenancy=tenancy, haunts=haunts)

    async def _create(self) -> None:
        intent, doubt = self._records.tenancy.intent, self._records.tenancy.asked_at
        if doubt is None and not (self.shortage and self._setbacks):
            self._tenant.say(f"creating {one(intent.machine)} in {intent.zone}")
        try:
            provider = self._provider
            self._records.amend(asked_at=self._means.clock())
            await self._records.keep()
            vm = await provider.call(Provider.create, intent)
        except (CloudError, OSError) as error:
            fault = error.fault if isinstance(error, CloudError) else Fault.REFUSED
            self._note(seen_at=None, changed_at=self._means.clock())
            self._records.amend(asked_at=self._means.clock() if fault is Fault.UNSURE else doubt)
            if fault is Fault.CAPACITY or self._records.tenancy.asked_at is None:
                self.give_order("delete")  # the token is spent, though an earlier call with it may yet make one
            if fault is not Fault.CAPACITY:
                raise
            self._lack_capacity(intent.zone, str(error))
        else:
            self._records.amend(asked_at=(now := self._means.clock()))
            self._note(starting_since=now, has_stirred=False)
            self._see(vm)

    async def _look(self) -> None:
        self._see(await self._provider.call(Provider.find, self._records.tenancy.intent))

    async def _start(self) -> None:
        tenancy, machine = self._records.tenancy, self._tenant.pool.machine
        assert machine is not None
        if not self._failures[Step.START] and not self.shortage:
            self._tenant.say(f"starting its {machine} in {tenancy.intent.zone}")
        self._records.amend(machine=machine)
        try:
            await self._records.keep()
            await self._provider.call(Provider.start, tenancy.intent, machine)
        except CloudError as error:
            if error.fault is not Fault.UNSURE:
                self._records.amend(machine=tenancy.machine)
            if error.fault is Fault.CAPACITY:
                await self._stay_or_move(str(error))
            elif error.fault is not Fault.REFUSED:
                raise
            elif self._tenant.only_there():
                raise CloudError(Fault.REFUSED, f"{error} {self._why_it_stays('A new VM would do')}") from None
            else:
                self._tenant.say(f"its machine can't be started, and is replaced. {error}", is_warning=True)
                self.give_order("delete")
        else:
            self._note(starting_since=self._means.clock(), has_stirred=False)
        finally:
            self._note(seen_at=None, changed_at=self._means.clock())

    async def _stop(self) -> None:
        await self._order("stop", Provider.stop)

    async def _delete(self) -> None:
        await self._order("delete", Provider.delete)

    async def _order(self, order: Order, call: Callable[[Provider, Intent], None]) -> None:
        self.give_order(order)
        with suppress(OSError):  # a full disk is no reason to go on paying
            await self._records.keep()
        self._note(seen_at=None)
        await self._provider.call(call, self._records.tenancy.intent)
        self._note(ordered_at=self._means.clock())

    async def _fail(self) -> None:
        vm = self.watch.vm
        assert vm is not None
        if vm.lacks_capacity:
            await self._stay_or_move(vm.failure or f"There is no {vm.machine} to be had in {vm.zone}.")
        elif vm.power is Power.STOPPED and (vm.is_preempted or not vm.failure):
            self._set_back()
        else:
            reason = vm.failure or "The provider has not got it running with an address."
            self.strike(reason, "stop" if self._records.tenancy.has_served else "delete", is_worth_another=False)
        self._note(starting_since=None)

    async def _forget(self) -> None:
        tenancy, vm = self._records.tenancy, self.watch.vm
        self._records.rental = replace(self._records.rental, tenancy=None)
        self._means.contact.forget()
        self.watch = Watch(changed_at=self._means.clock(), no_start_before=self.watch.no_start_before)
        self._drop_problems(Step.LOOK, Step.START, Step.FAIL, Step.STOP, Step.DELETE)
        self._end_spell(tenancy)
        self._tenant.on_seen(vm, None)
        if tenancy.order != "delete" and vm and vm.lacks_capacity:
            self._lack_capacity(vm.zone, vm.failure or f"There is no {vm.machine} to be had in {vm.zone}.")
        elif tenancy.order is None and tenancy.id and not tenancy.has_served and not (vm and vm.is_preempted):
            self.strike((vm and vm.failure) or "It was deleted before it was set up.", "delete", is_worth_another=False)
        elif tenancy.id:
            lost = f", and with it {listed(tenancy.volumes)}" if tenancy.volumes else ""
            self._tenant.say(f"its machine {tenancy.id} has been deleted{lost}")

    async def _clear(self) -> None:
        await self._provider.call(Provider.clear)
        self._records.rental = replace(self._records.rental, settings=None, static_address=None)
        self._tenant.say("nothing of it is left at the provider")

    def _see(self, vm: Vm | None) -> None:
        now, before, tenancy = self._means.clock(), self.watch.vm, self._records.tenancy
        self._note(vm=vm, seen_at=now)
        if vm is None:
            if tenancy.id is None and self.heard_at is None:  # the last server's call may have been under way till now
                self._records.amend(asked_at=now)
            if not is_watched(self.heard_at, now):  # it has been gone for too long to be listed
                self._end_spell(tenancy)
            self.heard_at = now
            return
        if not before or before.power is not vm.power:
            self._note(changed_at=now)
        spells, settings = self._records.spells, self._records.rental.settings or {}
        self._records.spells = with_sighting(spells, settings, tenancy, vm, now, self.heard_at)
        self.heard_at = now
        if settings.get("static_ip") and vm.address:
            self._records.rental = replace(self._records.rental, static_address=vm.address)
        self._records.amend(id=vm.id, address=vm.address if vm.power is Power.RUNNING else None)
        self._note(has_stirred=self.watch.has_stirred or vm.power is not Power.STOPPED)
        self._note(was_deleting=self.watch.was_deleting or vm.power is Power.DELETING)
        if tenancy.id is None:
            self._tenant.say(f"its machine is {vm.id}, in {vm.zone}")
        if vm.power in _UP:
            self._drop_problems(Step.CREATE, Step.START)
        if vm.power is Power.RUNNING:
            self._note(starting_since=None)
            self.shortage = None
        elif vm.power is Power.STOPPED:
            self._records.amend(lease_until=0, stretched_until=0)
            if tenancy.order == "stop":
                self._records.amend(order=None)
                self._note(ordered_at=None)
                self._drop_problems(Step.STOP)
        if before and before.power is Power.RUNNING and vm.power not in _UP and tenancy.order is None:
            self._setbacks *= not spells or now - spells[-1].start < _STEADY_SECONDS
            self._set_back(first=0 if not self._setbacks else 15)
        elif tenancy.order == "stop" and tenancy.has_served:
            self._setbacks = 0
        self._tenant.on_seen(before, vm)

    def _end_spell(self, tenancy: Tenancy) -> None:
        records = self._records
        records.spells = with_sighting(records.spells, {}, tenancy, None, self._means.clock(), self.heard_at)

    def _lack_capacity(self, zone: str, message: str) -> None:
        if zone not in self._full_zones and not self._setbacks:
            self._tenant.say(message, is_warning=True)
        self._full_zones.add(zone)
        self.shortage = message

    async def _stay_or_move(self, message: str) -> None:
        """A disk can't leave its zone."""
        zone = self._records.tenancy.intent.zone
        zones = await self._provider.call(Provider.zones, self._records.tenancy.machine)
        if not set(zones) - {zone} or self._tenant.only_there():
            why = f" {self._why_it_stays('Another zone might do')}" if set(zones) - {zone} else ""
            if self.shortage != message + why:
                self._tenant.say(message + why, is_warning=True)
            self.shortage = message + why
            self._set_back()
        else:
            self._lack_capacity(zone, message)
            self._tenant.say(f"giving up its disk in {zone}, with the images and environments there, for another zone")
            self.give_order("delete")

    def _why_it_stays(self, opening: str) -> str:
        fix = f"To give that up, run `stoker machines reset {self._name}`."
        return f"{opening}, but only this one's disk has {listed(self._tenant.only_there())}. {fix}"

    def _set_back(self, first: float = 15) -> None:
        self._setbacks += 1
        self._note(no_start_before=self._means.clock() + pause_after(self._setbacks, first, 600))

    def _put_off(self, step: Step, problem: str, is_definite: bool) -> None:
        self._failures[step] += 1
        if self._problems.pop(step, None) != problem and (is_definite or self._failures[step] == 1):
            self._tenant.say(problem, is_warning=True)
        self._problems[step] = problem
        pause = pause_after(self._failures[step], *((5, 300) if is_definite else (1, 60)))
        self._note(not_before=(now := self._means.clock()) + pause)
        self._refused_at = now if is_definite else None
        if is_definite:
            self._tenant.refuse(problem)

    def _drop_problems(self, *steps: Step) -> None:
        for step in steps:
            del self._failures[step]
            self._problems.pop(step, None)

    def _note(self, **changes: Any) -> None:
        self.watch = replace(self.watch, **changes)
