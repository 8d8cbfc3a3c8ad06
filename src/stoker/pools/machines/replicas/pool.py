"""The endpoints of all machines elsewhere."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress

from stoker.core.gpus.cards import Card
from stoker.pools.imaging import content_key, image_pin
from stoker.pools.interface import Blueprint, Inspector, Observer, ScheduledBuild, StartFailed, Survivor
from stoker.pools.local.containers.images import Exact
from stoker.pools.machines.calling.delivery import for_the_machine
from stoker.pools.machines.calling.link import Link
from stoker.pools.machines.calling.outposts import Outposts
from stoker.pools.machines.interface import Machine
from stoker.pools.machines.replicas.berth import MachineBerth
from stoker.pools.machines.replicas.build import MachineBuild
from stoker.pools.machines.replicas.inspecting import MachineInspector
from stoker.pools.machines.replicas.leftovers import Leftovers
from stoker.pools.outpost.replica_calls import ImagesNow
from stoker.pools.outpost.tidying import KeepOnly
from stoker.pools.planning import containers_of
from stoker.spec.errors import SpecError
from stoker.spec.pins import Pin, Pins

_ANSWER_SECONDS = 30
_FAREWELL_SECONDS = 5


class Replicas:
    def __init__(self, outposts: Outposts, machine_named: Callable[[str], Machine | None]) -> None:
        self.outposts = outposts
        self.builds: set[MachineBuild] = set()
        self.berths: set[MachineBerth] = set()
        self.leaves_containers = False
        self._storage = outposts.grounds.storage
        self._machine_named = machine_named
        self._leftovers: dict[Link, Leftovers] = {}
        self._needed: list[Pins] | None = None
        self._may_adopt = True
        self._looking = asyncio.Lock()
        outposts.on_link.append(self._meet)

    def inspector(self) -> Inspector:
        return MachineInspector(self._storage)

    async def prepare(self, blueprint: Blueprint, cards: list[Card], observer: Observer) -> ScheduledBuild:
        build = MachineBuild(self, blueprint, cards, observer)
        try:
            if not await build.get_ahead() and cards:
                build.programs = (await self.inspector().payload(blueprint, cards)).programs
        except BaseException:
            build.release()
            raise
        return build

    async def images_now(self, blueprint: Blueprint) -> Pin | None:
        builds = {name: container.build for name, container in containers_of(blueprint.spec).items()}
        with suppress(StartFailed, SpecError, TimeoutError):
            if all(builds.values()):
                keys = {
                    name: await content_key(self._storage, blueprint, each) for name, each in builds.items() if each
                }
                return image_pin({name: Exact(key) for name, key in keys.items()})
            for link in self.outposts.links:
                if link.pool == blueprint.spec.pool and not link.broken.done():
                    async with asyncio.timeout(_ANSWER_SECONDS):
                        pin = await link.call(ImagesNow(for_the_machine(blueprint)))
                    return pin if pin and pin.kind == "image" else None
        return None

    async def survivors(self, machines: Iterable[Machine], on_problem: Callable[[str], None]) -> list[Survivor]:
        async with self._looking:
            found = await asyncio.gather(*(self._survivors_on(machine, on_problem) for machine in machines))
        self._may_adopt = False
        for leftovers in self._leftovers.values():
            leftovers.clear()
        return [survivor for each in found for survivor in each]

    async def keep_only(self, needed: Iterable[Pins]) -> None:
        """A machine that is off is told when it is next up."""
        self._needed = list(needed)
        for link in self.outposts.links:
            link.open(KeepOnly(self._needed))

    def leave_containers(self) -> None:
        self.leaves_containers = True

    async def close(self) -> None:
        await asyncio.gather(*(berth.stop() for berth in list(self.berths)))
        for build in list(self.builds):
            build.release()
        await asyncio.gather(*(link.flush(_FAREWELL_SECONDS) for link in self.outposts.links))

    def machine_of(self, blueprint: Blueprint) -> Machine:
        if (machine := self._machine_named(blueprint.spec.pool)) is None:
            raise StartFailed(f"Its pool, {blueprint.spec.pool}, has been removed. Apply it again with a pool.")
        return machine

    async def deliver(self, link: Link, blueprint: Blueprint, observer: Observer) -> Blueprint:
        async with self._looking:  # a revision that is on trial starts while the server is still loading
            leftovers = self._leftovers.get(link)
        if leftovers:
            await asyncio.shield(leftovers.clear())
        return await self.outposts.courier.deliver(link, blueprint, observer)

    async def _survivors_on(self, machine: Machine, on_problem: Callable[[str], None]) -> list[Survivor]:
        if (uptime := await machine.if_running()) is None:
            return []
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                link = await self.outposts.reach(machine, uptime)
                return await self._leftovers[link].offer(lambda name: MachineBerth(machine, name, self))
        except (StartFailed, TimeoutError) as error:
            why = str(error) or "Its machine does not answer."
            on_problem(f"could not look for earlier containers of pool {machine.name}, which will be removed. {why}")
            return []

    def _meet(self, link: Link) -> None:
        leftovers = self._leftovers[link] = Leftovers(link, self.outposts.grounds.event)
        link.ended.add_done_callback(lambda _: self._leftovers.pop(link))
        if not self._may_adopt:
            leftovers.clear()
        if self._needed is not None:
            link.open(KeepOnly(self._needed))
