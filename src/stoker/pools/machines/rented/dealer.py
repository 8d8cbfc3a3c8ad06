"""Makes the calls to the provider that `core.machines.renting` decides on, and tells the tracker what comes of them."""

import asyncio
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from stoker.core.machines.rental import Order, Tenancy
from stoker.core.machines.renting import Step, Watch, has_a_needless_lease
from stoker.core.machines.vm import Intent, Power
from stoker.core.wording import listed, one
from stoker.pools.clouds.envoy import Envoy
from stoker.pools.clouds.errors import CloudError, Fault
from stoker.pools.clouds.provider import Provider
from stoker.pools.interface import StartFailed
from stoker.pools.machines.rented.means import Means
from stoker.pools.machines.rented.settings import place_of, settings_of
from stoker.pools.machines.rented.tracker import Tenant, Tracker

_MOST_HAUNTS = 10
_ENDING_SECONDS = 20


class Dealer:
    def __init__(self, name: str, means: Means, tenant: Tenant, tracker: Tracker) -> None:
        self._name, self._means, self._tenant, self._records = name, means, tenant, means.records
        self._tracker = tracker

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
            self._tracker.put_off(step, str(error), is_definite=error.fault is not Fault.UNSURE)
        except (OSError, StartFailed) as error:
            self._tracker.put_off(step, f"Its records or keys could not be written: {error}", is_definite=True)
        except Exception as bug:  # whatever happens, something has to go on trying to stop it
            self._tracker.put_off(step, f"Stoker failed: {bug!r}", is_definite=True)
        else:
            self._tracker.drop_problems(step)
        if self._tracker.failures[step] and has_a_needless_lease(self._records.rental.tenancy, self._means.clock()):
            await self._end_lease()
        with suppress(OSError):  # the calls that need it on disk have seen to that
            await self._records.keep()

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
        if (zone := next((zone for zone in zones if zone not in self._tracker.full_zones), None)) is None:
            self._tracker.full_zones.clear()
            self._tracker.set_back()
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
        if doubt is None and not (self._tracker.shortage and self._tracker.setbacks):
            self._tenant.say(f"creating {one(intent.machine)} in {intent.zone}")
        try:
            provider = self._provider
            self._records.amend(asked_at=self._means.clock())
            await self._records.keep()
            vm = await provider.call(Provider.create, intent)
        except (CloudError, OSError) as error:
            fault = error.fault if isinstance(error, CloudError) else Fault.REFUSED
            self._tracker.note(seen_at=None, changed_at=self._means.clock())
            self._records.amend(asked_at=self._means.clock() if fault is Fault.UNSURE else doubt)
            if fault is Fault.CAPACITY or self._records.tenancy.asked_at is None:
                # The token is spent, though an earlier call with it may yet make one.
                self._tracker.give_order("delete")
            if fault is not Fault.CAPACITY:
                raise
            self._tracker.lack_capacity(intent.zone, str(error))
        else:
            self._records.amend(asked_at=(now := self._means.clock()))
            self._tracker.note(starting_since=now, has_stirred=False)
            self._tracker.see(vm)

    async def _look(self) -> None:
        self._tracker.see(await self._provider.call(Provider.find, self._records.tenancy.intent))

    async def _start(self) -> None:
        tenancy, machine = self._records.tenancy, self._tenant.pool.machine
        assert machine is not None
        if not self._tracker.failures[Step.START] and not self._tracker.shortage:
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
                self._tracker.give_order("delete")
        else:
            self._tracker.note(starting_since=self._means.clock(), has_stirred=False)
        finally:
            self._tracker.note(seen_at=None, changed_at=self._means.clock())

    async def _stop(self) -> None:
        await self._order("stop", Provider.stop)

    async def _delete(self) -> None:
        await self._order("delete", Provider.delete)

    async def _order(self, order: Order, call: Callable[[Provider, Intent], None]) -> None:
        self._tracker.give_order(order)
        with suppress(OSError):  # a full disk is no reason to go on paying
            await self._records.keep()
        self._tracker.note(seen_at=None)
        await self._provider.call(call, self._records.tenancy.intent)
        self._tracker.note(ordered_at=self._means.clock())

    async def _end_lease(self) -> None:
        """The other way to switch it off. If this fails too, it is tried again after the next call that does."""
        with suppress(OSError, StartFailed):
            async with asyncio.timeout(_ENDING_SECONDS):
                await self._means.contact.end_lease()
            self._records.amend(lease_until=self._means.clock(), stretched_until=0)
            self._tenant.say("its machine powers itself off, since its provider has not stopped it")

    async def _fail(self) -> None:
        vm = self._tracker.watch.vm
        assert vm is not None
        if vm.lacks_capacity:
            await self._stay_or_move(vm.failure or f"There is no {vm.machine} to be had in {vm.zone}.")
        elif vm.power is Power.STOPPED and (vm.is_preempted or not vm.failure):
            self._tracker.set_back()
        else:
            reason = vm.failure or "The provider has not got it running with an address."
            self._tracker.strike(
                reason, "stop" if self._records.tenancy.has_served else "delete", is_worth_another=False
            )
        self._tracker.note(starting_since=None)

    async def _forget(self) -> None:
        tenancy, vm = self._records.tenancy, self._tracker.watch.vm
        self._records.rental = replace(self._records.rental, tenancy=None)
        self._means.contact.forget()
        self._tracker.watch = Watch(changed_at=self._means.clock(), no_start_before=self._tracker.watch.no_start_before)
        self._tracker.drop_problems(Step.LOOK, Step.START, Step.FAIL, Step.STOP, Step.DELETE)
        self._tracker.end_spell(tenancy)
        self._tenant.on_seen(vm, None)
        if tenancy.order != "delete" and vm and vm.lacks_capacity:
            self._tracker.lack_capacity(vm.zone, vm.failure or f"There is no {vm.machine} to be had in {vm.zone}.")
        elif tenancy.order is None and tenancy.id and not tenancy.has_served and not (vm and vm.is_preempted):
            self._tracker.strike(
                (vm and vm.failure) or "It was deleted before it was set up.", "delete", is_worth_another=False
            )
        elif tenancy.id:
            lost = f", and with it {listed(tenancy.volumes)}" if tenancy.volumes else ""
            self._tenant.say(f"its machine {tenancy.id} has been deleted{lost}")

    async def _clear(self) -> None:
        await self._provider.call(Provider.clear)
        self._records.rental = replace(self._records.rental, settings=None, static_address=None)
        self._tenant.say("nothing of it is left at the provider")

    async def _stay_or_move(self, message: str) -> None:
        """A disk can't leave its zone."""
        zone = self._records.tenancy.intent.zone
        zones = await self._provider.call(Provider.zones, self._records.tenancy.machine)
        if not set(zones) - {zone} or self._tenant.only_there():
            why = f" {self._why_it_stays('Another zone might do')}" if set(zones) - {zone} else ""
            if self._tracker.shortage != message + why:
                self._tenant.say(message + why, is_warning=True)
            self._tracker.shortage = message + why
            self._tracker.set_back()
        else:
            self._tracker.lack_capacity(zone, message)
            self._tenant.say(f"giving up its disk in {zone}, with the images and environments there, for another zone")
            self._tracker.give_order("delete")

    def _why_it_stays(self, opening: str) -> str:
        fix = f"To give that up, run `stoker machines reset {self._name}`."
        return f"{opening}, but only this one's disk has {listed(self._tenant.only_there())}. {fix}"
