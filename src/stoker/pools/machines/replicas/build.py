"""A revision whose replicas run on a machine elsewhere. It is prepared there again whenever that has been away."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from stoker.core.gpus.cards import Card, are_simulated
from stoker.core.holdup import Holdup
from stoker.core.models.payload import Program
from stoker.pools.interface import Blueprint, Observer, PodLost
from stoker.pools.machines.calling.link import Link
from stoker.pools.machines.interface import Machine
from stoker.pools.machines.replicas.berth import MachineBerth
from stoker.pools.machines.replicas.lodging import Lodging
from stoker.pools.outpost.replica_calls import Warm
from stoker.spec.pins import Pin

if TYPE_CHECKING:
    from stoker.pools.machines.replicas.pool import Replicas

_LOOK_SECONDS = 0.05


class MachineBuild:
    """Implements ScheduledBuild."""

    environment = None  # the server's disk has none for it

    def __init__(self, owner: "Replicas", blueprint: Blueprint, cards: list[Card], observer: Observer) -> None:
        self.programs: tuple[Program, ...] = ()
        self._owner, self._blueprint, self._observer = owner, blueprint, observer
        self._cards = {card.id: card for card in cards}
        self._lodging: Lodging | None = None
        owner.builds.add(self)

    @property
    def images(self) -> Pin | None:
        return self._blueprint.pins.image

    async def get_ahead(self) -> bool:
        """On a machine that runs anyway, so that the last revision serves on while this one's files arrive."""
        machine = self._owner.machine_of(self._blueprint)
        if machine.uptime is None:
            return False
        hold = machine.hold(self._blueprint.name)
        try:
            await self._lodge(machine, await self._owner.outposts.reach(machine, machine.uptime))
        except PodLost:
            return False
        finally:
            hold.release()
        return True

    async def warm(self) -> None:
        if self._lodging and self._lodging.is_ready:
            with suppress(PodLost):
                await self._lodging.link.call(Warm(self._lodging.key))

    async def berth(self, cards: tuple[str, ...], on_holdup: Callable[[Holdup], None]) -> MachineBerth:
        machine = self._owner.machine_of(self._blueprint)
        berth = MachineBerth(machine, self._blueprint.name, self._owner)
        try:
            link = await self._reach(machine, on_holdup)
            berth.cards = link.ids_there(cards)
            if new := [card for card in cards if card not in self._cards]:  # its pool has another machine by now
                self._cards |= {card: Card(card, "", None, is_simulated=are_simulated([card])) for card in new}
                self._move_out()
            if not (self._lodging and self._lodging.is_ready):
                what = "image" if self._blueprint.spec.is_in_containers else "files and environment"
                on_holdup(Holdup(f"its {what} to reach the machine"))
            berth.lodging = await self._lodge(machine, link)
        except BaseException:
            berth.vacate()
            raise
        return berth

    def pids(self) -> dict[str, int | None]:
        is_there = self._lodging and self._lodging.is_ready
        return (
            {role: self._lodging.pids.get(role) for role in ("base", "template")} if self._lodging and is_there else {}
        )

    def release(self) -> None:
        self._owner.builds.discard(self)
        self._move_out()

    def _move_out(self) -> None:
        if self._lodging:
            self._lodging.release()
            self._lodging = None

    async def _reach(self, machine: Machine, on_holdup: Callable[[Holdup], None]) -> Link:
        """Time without a connection is spent here, where it does not count against `start_timeout`."""
        uptime = await machine.up(on_holdup)
        link = self._owner.outposts.watch(machine, uptime)
        while link.broken.done() and not link.ended.done():
            on_holdup(Holdup("the connection to its machine"))
            await asyncio.sleep(_LOOK_SECONDS)
        return await self._owner.outposts.reach(machine, uptime)

    async def _lodge(self, machine: Machine, link: Link) -> Lodging:
        if not (self._lodging and self._lodging.link is link and self._lodging.is_of_use):
            self._move_out()
            blueprint, cards = replace(self._blueprint, pool=machine.pool), list(self._cards.values())
            self._lodging = Lodging(link, blueprint, cards, self._observer, self._owner.deliver)
        lodging = self._lodging
        lodged = await lodging.ready()
        self.programs = lodged.programs
        if lodged.images and lodged.images.kind == "image":
            self._blueprint = replace(self._blueprint, pins=replace(self._blueprint.pins, image=lodged.images))
        return lodging
