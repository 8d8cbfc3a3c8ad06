"""A pool's rented machine: one loop that makes it agree with what is wanted of it."""

import asyncio
import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from stoker.background import wait_at_most
from stoker.core.holdup import Holdup
from stoker.core.machines.phases import departure_of, holdup_of, why_it_stops
from stoker.core.machines.rental import Difference, Order
from stoker.core.machines.renting import Demand, Embargo, Step, Wait, is_at_rest, next_step
from stoker.core.machines.vm import Power, Vm
from stoker.pools.interface import StartFailed
from stoker.pools.machines.interface import Departure
from stoker.pools.machines.rented.boarding import Boarding
from stoker.pools.machines.rented.dealer import Dealer
from stoker.pools.machines.rented.holds import Hold, Holds
from stoker.pools.machines.rented.means import Means
from stoker.pools.machines.rented.settings import difference, settings_of
from stoker.pools.machines.rented.tracker import Tracker
from stoker.pools.machines.rented.waiters import Waiters
from stoker.pools.machines.stay import Stay
from stoker.spec.places.machine import RentedPoolSpec

_NAP_SECONDS = 60  # timers stand still while a laptop sleeps
_RESUMING_SECONDS = 1800  # in case the server never finishes its start
_DRAINING_SECONDS = 60
_CLEARING_SECONDS = 5  # for a task that has been stopped to have its files fetched, which takes a new hold
_CLOSING_SECONDS = 25
_ASKING_SECONDS = 30
_OF_THE_OUTPOST = ("runtime_image", "env", "simulate_gpus")


class RentedMachine:
    """Implements Machine."""

    def __init__(self, name: str, pool: RentedPoolSpec, means: Means, is_removed: bool = False) -> None:
        self.name, self.pool, self.records = name, pool, means.records
        self.removed_at = -math.inf if is_removed else None
        self.holds = Holds(means.clock, self._on_holds)
        self.tracker = Tracker(name, means, self)
        self.boarding = Boarding(means, self.tracker, self)
        self.acting = asyncio.Lock()  # held around each call to the provider
        self._means, self._settings = means, settings_of(pool)
        self._dealer = Dealer(name, means, self, self.tracker)
        self._waiters = Waiters(on_answered=self.holds.restart_idleness)
        self._embargo: Embargo | None = None
        self._volumes: set[str] = set()
        self._is_leaving = self._is_outpost_stale = False
        # Until the jobs of an earlier server have been found again, nothing shows that it is needed.
        self._resuming_until = means.clock() + _RESUMING_SECONDS if means.records.rental.tenancy else 0
        self._is_stirred, self._is_settled = asyncio.Event(), asyncio.Event()
        self.boarding.rejoin()
        self._loop = asyncio.create_task(self._run())

    @property
    def uptime(self) -> Stay | None:
        return self.boarding.stay

    @property
    def disk(self) -> str | None:
        tenancy = self.records.rental.tenancy
        return tenancy.intent.token if tenancy else None

    @property
    def stretched_until(self) -> float:
        """What its lease has to cover."""
        before = tenancy.stretched_until if (tenancy := self.records.rental.tenancy) else 0
        if self.uptime is None:  # no job begins before it is set up
            return before
        return max(self.holds.stretched_until, before if self._means.clock() < self._resuming_until else 0)

    @property
    def idle_until(self) -> float:
        if self._is_leaving:
            return 0
        if self.holds.all or self._waiters:
            return math.inf
        patience = _CLEARING_SECONDS if self._embargo and self._embargo.why_it_stops else math.inf
        return max(self.holds.idle_since + min(patience, self.pool.stop_after), self._resuming_until)

    def hold(self, for_whom: str) -> Hold:
        return self.holds.take(for_whom)

    async def up(self, on_holdup: Callable[[Holdup], None]) -> Stay:
        if stay := self._usable():
            return stay
        if self._loop.done() or self._is_leaving:
            raise StartFailed("The server is stopping.")
        if not self.boarding.is_under_way:
            self.tracker.look_again(unless_within=2)
        self.tracker.hurry()
        self.stir()
        try:
            return await self._waiters.wait(on_holdup)
        finally:
            self.holds.restart_idleness()
            self.stir()

    async def if_running(self) -> Stay | None:
        await self.boarding.rejoined()
        return self.uptime

    def set_pool(self, pool: RentedPoolSpec) -> None:
        if pool != self.pool or self.removed_at is not None:
            self._mark_elders()
            self._is_outpost_stale |= any(getattr(pool, key) != getattr(self.pool, key) for key in _OF_THE_OUTPOST)
            self.pool, self._settings, self.removed_at = pool, settings_of(pool), None
            self.tracker.start_afresh()
            self.stir()

    def set_embargo(self, embargo: Embargo | None) -> None:
        if embargo != self._embargo:
            self._embargo = embargo
            self.stir()

    def remove(self) -> None:
        """Its pool has gone."""
        if self.removed_at is None:
            self._mark_elders()
            self.removed_at = self._means.clock()
            self.stir()

    def resume(self) -> None:
        """All that an earlier server left running there has its hold."""
        if self._resuming_until:
            self._resuming_until = 0
            self._mark_elders()
            self._on_holds()

    def expect(self, volumes: Iterable[str]) -> None:
        """What a workload will keep on its boot disk, if it runs."""
        self._volumes.update(volumes)
        self.stir()

    def only_there(self) -> list[str]:
        if (tenancy := self.records.rental.tenancy) is None or not tenancy.has_served:
            return []
        return [*tenancy.volumes, *(["the files of an unfinished run or notebook"] if self._means.unfetched() else [])]

    def dismiss(self, order: Order, holder: str) -> None:
        """At a person's word."""
        self.tracker.start_afresh()
        if self.records.rental.tenancy:
            self.say(f"{holder} has asked for its machine to be {'stopped' if order == 'stop' else 'deleted'}")
            self.boarding.leave(Departure("stopped", f"was stopped by {holder}"))
            self.tracker.give_order(order)
        self.stir()

    async def close(self, should_stop: bool) -> None:
        """If it is not stopped here, its lease sees to that."""
        self.refuse("The server is stopping.")
        if should_stop and not self.has_a_job:
            self._is_leaving = True
            self.tracker.look_again(unless_within=2)
            self.tracker.hurry()
            self.stir()
            with suppress(TimeoutError):
                async with asyncio.timeout(_CLOSING_SECONDS):
                    while not is_at_rest(self.records.rental.tenancy, self.tracker.watch):
                        await self.settled()
            if not is_at_rest(self.records.rental.tenancy, self.tracker.watch):
                self.say(
                    "its machine could not be stopped, and will power itself off when its lease ends", is_warning=True
                )
        self._loop.cancel()
        await asyncio.wait([self._loop])
        await self.boarding.close()
        with suppress(OSError):
            await self.records.keep()

    @property
    def has_a_job(self) -> bool:
        tenancy = self.records.rental.tenancy
        return bool(tenancy and min(tenancy.stretched_until, self.holds.stretched_until) > 0)

    async def ask_provider(self) -> None:
        """Returns once it has answered, or has taken too long."""
        self.tracker.look_again(unless_within=1)
        with suppress(TimeoutError):
            async with asyncio.timeout(_ASKING_SECONDS):
                self.stir()
                await self.settled()

    async def settled(self) -> None:
        """Returns when the loop next has nothing to do."""
        await self._is_settled.wait()

    def stir(self) -> None:
        self._is_stirred.set()

    def say(self, text: str, *, is_warning: bool = False) -> None:
        self._means.event(f"pool {self.name}: {text}", is_warning=is_warning)

    def refuse(self, message: str) -> None:
        self._waiters.refuse(message)

    def on_seen(self, before: Vm | None, vm: Vm | None) -> None:
        power, was = vm and vm.power, before and before.power
        order = tenancy.order if (tenancy := self.records.rental.tenancy) else None
        if vm is None or power is not Power.RUNNING or vm.address != self.boarding.address:
            cause, explanation = departure_of(vm, self.boarding.has_notice)
            if self.boarding.is_under_way and order is None and vm:
                self.say(f"its machine {explanation}", is_warning=True)
            self.boarding.leave(Departure(cause, explanation))
        if vm and power is Power.STOPPED and was not in (None, Power.STOPPED):
            self.say("its machine has stopped")
        elif vm and was is Power.STOPPED and power in (Power.STARTING, Power.RUNNING) and not self._waiters:
            self.holds.restart_idleness()
            self.say("its machine is running, with no work for it")

    def demand(self) -> Demand:
        busy_until = max(self.holds.busy_until, self._resuming_until) if self._may_be_busy() else 0
        if self.removed_at is not None and self.holds.all and self.uptime:
            busy_until = max(busy_until, self.removed_at + _DRAINING_SECONDS)
        is_asked = bool(self._waiters) and not self._embargo
        return Demand(is_asked, self.idle_until, self._difference(), busy_until, self.boarding.is_under_way)

    def holdup(self) -> Holdup:
        if self._embargo and not self.boarding.is_under_way:
            return self._embargo.holdup
        return holdup_of(
            *(self.pool.machine or "", self.records.rental, self.tracker.watch, self.demand(), self._means.clock()),
            trouble=self.tracker.problem or self.boarding.lease.problem,
            shortage=self.tracker.shortage,
            setting_up=self.boarding.holdup,
        )

    async def _run(self) -> None:
        while True:
            self._is_stirred.clear()
            self._bring_up_to_date()
            self._answer_waiters()
            step = next_step(self.records.rental, self.tracker.watch, self.demand(), now := self._means.clock())
            if isinstance(step, Wait):
                with suppress(OSError):
                    await self.records.keep()
                if not self._is_stirred.is_set():
                    self._is_settled.set()
                    self._is_settled.clear()
                await wait_at_most(min(step.until - now, _NAP_SECONDS) + 0.001, self._is_stirred)
            elif step is Step.BOARD:
                self.boarding.begin()
            else:
                if step in (Step.STOP, Step.DELETE) and self.records.tenancy.order != step.value:
                    self._announce("stop" if step is Step.STOP else "delete")
                async with self.acting:
                    await self._dealer.carry_out(step)

    def _bring_up_to_date(self) -> None:
        rental, differs = self.records.rental, self._difference()
        if rental.settings not in (None, self._settings) and differs and not differs.keys:
            self.records.rental = replace(rental, settings=self._settings)
        if self.uptime and self.holds.all and self._volumes - set(self.records.tenancy.volumes):
            self.records.amend(volumes=tuple(sorted({*self._volumes, *self.records.tenancy.volumes})))
        if self._is_outpost_stale and not (self.boarding.is_under_way and self.holds.all):
            self._is_outpost_stale = False
            self.boarding.leave(Departure("stopped", "has new settings"))  # the next arrival applies them

    def _answer_waiters(self) -> None:
        if stay := self._usable():
            self._waiters.admit(stay)
        elif self.removed_at is not None:
            self.refuse(f"The pool {self.name} has been removed.")
        elif bar := self.tracker.bar():
            self.refuse(bar)
        self._waiters.tell(self.holdup() if self._waiters else None)

    def _usable(self) -> Stay | None:
        if (stay := self.uptime) is None or stay.notice.done() or self._is_leaving:
            return None
        if self._difference() != Difference() and not 0 < len(self.holds.elders) == len(self.holds.all):
            return None
        return stay if self.records.tenancy.stretched_until >= self.holds.stretched_until else None

    def _announce(self, order: Order) -> None:
        why = why_it_stops(self._difference(), self._is_leaving, self._embargo, self.pool.stop_after)
        self.say(f"{'stopping' if order == 'stop' else 'deleting'} its machine, since {why}")
        self.boarding.leave(Departure("stopped", f"was stopped, since {why}"))
        self.tracker.give_order(order)

    def _difference(self) -> Difference | None:
        return None if self.removed_at is not None else difference(self.records.rental, self._settings)

    def _may_be_busy(self) -> bool:
        return bool((tenancy := self.records.rental.tenancy) and tenancy.stretched_until)

    def _mark_elders(self) -> None:
        self.holds.mark_elders(tenancy.stretched_until if (tenancy := self.records.rental.tenancy) else 0)

    def _on_holds(self) -> None:
        if self.uptime and self.stretched_until != self.records.tenancy.stretched_until:
            self.boarding.lease.renew_now()
        self.stir()
