"""The place of the kinds ssh, aws and gcp: one machine for each pool, and the endpoints and tasks on them."""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial

from stoker import views
from stoker.background import Background
from stoker.core.cost.bills import BilledCards, PoolBills
from stoker.core.gpus.cards import Card
from stoker.core.machines.holdings import Holding
from stoker.core.machines.sighting import MachineSighting
from stoker.pools.interface import Blueprint, Inspector, Observer, PoolsInUse, ScheduledBuild, StartFailed, Survivor
from stoker.pools.machines import bills, owned, reporting
from stoker.pools.machines.calling.outposts import Outposts
from stoker.pools.machines.interface import Machine, Uptime
from stoker.pools.machines.owned import OwnedMachine
from stoker.pools.machines.rented.contact import Contact
from stoker.pools.machines.rented.machine import RentedMachine
from stoker.pools.machines.rented.means import Means
from stoker.pools.machines.rented.orphans import Sweep
from stoker.pools.machines.rented.providers import Providers
from stoker.pools.machines.rented.records import Records, recorded_pools
from stoker.pools.machines.rented.settings import pool_of
from stoker.pools.machines.rented.survey import survey
from stoker.pools.machines.replicas.pool import Replicas
from stoker.pools.machines.tasks.pool import MachineTasks
from stoker.pools.place import Grounds, Place
from stoker.pools.planning import containers_of
from stoker.pools.tasks import Task, Workbench
from stoker.spec.pins import Pin, Pins
from stoker.spec.places.machine import RentedPoolSpec
from stoker.spec.places.ssh import SshPoolSpec
from stoker.spec.pool import PoolSpec
from stoker.spec.task import TaskSpec


class Machines(Place):
    def __init__(self, grounds: Grounds) -> None:
        self._seen: dict[tuple[str, str], MachineSighting] = {}
        self._pass_on = grounds.on_sighting
        super().__init__(grounds := replace(grounds, on_sighting=self._on_sighting))
        self._cleared_before: set[str] = set()  # removed pools of which earlier servers have left nothing
        self.rented: dict[str, RentedMachine] = {}  # also of pools that have been removed
        self._owned: dict[str, OwnedMachine] = {}
        self._unreadable: dict[str, str] = {}
        self._pools: Mapping[str, PoolSpec] = {}
        self._recalled = owned.recall(grounds)
        self._removals = Background()
        self._sweep: Sweep | None = None
        self._will_be_back = False
        self._providers = Providers(grounds.storage)
        self._outposts = Outposts(grounds)
        self._replicas = Replicas(self._outposts, self._named)
        self._tasks = MachineTasks(self._outposts, self._named)

    def set_pools(self, pools: Mapping[str, PoolSpec]) -> None:
        self._pools = pools
        for name in [name for name in self._owned if not isinstance(pools.get(name), SshPoolSpec)]:
            self._removals.start(self._owned.pop(name).remove())
        for name, machine in self.rented.items():
            if not isinstance(pools.get(name), RentedPoolSpec):
                machine.remove()
        for name, pool in pools.items():
            if isinstance(pool, SshPoolSpec):
                if name not in self._owned:
                    self._owned[name] = OwnedMachine(name, pool, self.grounds)
                self._owned[name].set_pool(pool)
            elif isinstance(pool, RentedPoolSpec):
                self._cleared_before.discard(name)
                if name in self.rented:
                    self.rented[name].set_pool(pool)
                else:
                    self._take_on(name, pool)

    async def survey(self, name: str, pool: PoolSpec) -> list[str]:
        if isinstance(pool, SshPoolSpec):
            return await owned.survey(name, pool, self.grounds)
        assert isinstance(pool, RentedPoolSpec)
        return await survey(name, pool, self.rented.get(name), self._providers)

    def inspector(self) -> Inspector:
        return self._replicas.inspector()

    async def prepare(self, blueprint: Blueprint, cards: list[Card], observer: Observer) -> ScheduledBuild:
        self._machine_for(blueprint)
        return await self._replicas.prepare(blueprint, cards, observer)

    async def prepare_task(
        self, spec: TaskSpec, blueprint: Blueprint, cards: list[Card], observer: Observer
    ) -> Workbench:
        return await self._tasks.prepare(self._machine_for(blueprint), spec, blueprint, cards, observer)

    async def images_now(self, blueprint: Blueprint) -> Pin | None:
        return await self._replicas.images_now(blueprint)

    async def survivors(self, on_problem: Callable[[str], None]) -> list[Survivor]:
        return await self._replicas.survivors(filter(None, map(self._named, self._pools)), on_problem)

    async def found_tasks(self, on_problem: Callable[[str], None]) -> dict[str, Task]:
        return await self._tasks.found(on_problem)

    async def keep_only(self, needed: Iterable[Pins]) -> None:
        await self._replicas.keep_only(needed)

    async def look_after(self, in_use: Callable[[], PoolsInUse]) -> None:
        """By now all that an earlier server left has been found. This finishes what that had begun to remove."""
        for name, pool in self._recalled.items():
            if name not in self._owned:
                self._removals.start(OwnedMachine(name, pool, self.grounds).remove())
        for name in recorded_pools(self.grounds.storage):
            if name not in self.rented:
                self._take_on(name, None)
        for machine in self.rented.values():
            machine.resume()

    async def holdings(self, on_problem: Callable[[str], None]) -> list[Holding]:
        for problem in self._unreadable.values():
            on_problem(problem)
        found = await (sweep := Sweep(self._providers, self.rented, self._unreadable)).holdings(on_problem)
        self._sweep = sweep
        return found

    async def discard(self, holding: Holding) -> None:
        assert self._sweep is not None
        await self._sweep.discard(holding)

    def report(self) -> list[views.Machine]:
        rented = (each for each in self.rented.values() if each.removed_at is None or each.records.rental.settings)
        kinds = {name: pool.kind for name, pool in self._pools.items()}
        found = [
            *map(reporting.of_owned, self._owned.values()),
            *map(reporting.of_rented, rented),
            *(reporting.of_unreadable(name, kinds.get(name, ""), text) for name, text in self._unreadable.items()),
        ]
        return sorted(found, key=lambda machine: machine.pool)

    def bills(self) -> dict[str, PoolBills]:
        found = {name: PoolBills((bills.of_owned(machine, self._seen),)) for name, machine in self._owned.items()}
        for name, machine in self.rented.items():
            if name in self._cleared_before:
                continue
            if bill := bills.of_rented(machine, self._seen, time.time()):
                if name in found:  # the pool has become another machine, which has the cards' ids now
                    bill = replace(bill, cards=(BilledCards(count=len(bill.cards)),) if bill.cards else ())
                found[name] = PoolBills((*found.get(name, PoolBills(())).bills, bill))
        return found

    def leave_containers(self) -> None:
        self._will_be_back = True
        self._replicas.leave_containers()

    async def close(self) -> None:
        await self._replicas.close()
        await self._tasks.close()
        self._outposts.close()
        self._removals.cancel()  # the next server takes them up
        await asyncio.gather(
            *(machine.close() for machine in self._owned.values()),
            *(machine.close(should_stop=not self._will_be_back) for machine in self.rented.values()),
        )
        await self._providers.close()

    def _named(self, name: str) -> Machine | None:
        return self.rented.get(name) if isinstance(self._pools.get(name), RentedPoolSpec) else self._owned.get(name)

    def _machine_for(self, blueprint: Blueprint) -> Machine:
        name = blueprint.spec.pool
        if (machine := self._named(name)) is None:
            gone = f"Its pool, {name}, has been removed. Apply it again with a pool."
            raise StartFailed(self._unreadable.get(name, gone))
        if isinstance(machine, RentedMachine):
            volumes = (volume for each in containers_of(blueprint.spec).values() for volume in each.volumes)
            machine.expect(
                f"the volume {each.source}"
                for each in volumes
                if each.kind in ("named", "host") and not each.is_read_only
            )
        return machine

    def _take_on(self, name: str, pool: RentedPoolSpec | None) -> None:
        """`pool` is None for one that has been removed."""
        try:
            records = Records(self.grounds.storage, name)
        except StartFailed as failure:
            if name not in self._unreadable:
                self.grounds.event(f"pool {name}: {failure}", is_warning=True)
            self._unreadable[name] = str(failure)
            return
        self._unreadable.pop(name, None)
        if not pool and not records.rental.haunts:
            return
        if not pool and records.rental.settings is None:
            self._cleared_before.add(name)
        means = Means(
            records,
            envoy=partial(self._providers.of, name),
            contact=Contact(name, records, self.grounds.storage),
            event=self.grounds.event,
            on_arrival=partial(self._watch, name),
            unfetched=partial(self._tasks.unfetched, name),
        )
        self.rented[name] = RentedMachine(name, pool or pool_of(records.rental.haunts[-1]), means, is_removed=not pool)

    def _on_sighting(self, name: str, sighting: MachineSighting) -> None:
        self._seen[name, sighting.identity] = sighting
        self._pass_on(name, sighting)

    def _watch(self, name: str, uptime: Uptime) -> None:
        self._outposts.watch(self.rented[name], uptime)
