"""An endpoint whose replica is a bridge to an existing Model Serving endpoint."""

import asyncio
import time
from collections.abc import Callable, Iterator
from functools import partial

from stoker.core.cost.bills import Bill
from stoker.core.holdup import Holdup
from stoker.pools.interface import Blueprint, Observer, Server, Survivor
from stoker.pools.platforms.bridge.crossing import Plan
from stoker.pools.platforms.bridge.server import BridgeBerth, BridgeServer
from stoker.pools.platforms.databricks.api import Access
from stoker.pools.platforms.databricks.records import ServingRecord
from stoker.pools.platforms.databricks.sites import Sites, digest
from stoker.pools.platforms.databricks.switch import Switch, User
from stoker.spec.endpoint import EndpointSpec


class Serving:
    def __init__(self, sites: Sites) -> None:
        self.is_leaving_them_on = False  # for the next server
        self._sites = sites
        self._switches = {key: Switch(sites, record) for key, record in sites.serving.by_key.items()}

    async def berth(self, blueprint: Blueprint, observer: Observer, on_holdup: Callable[[Holdup], None]) -> BridgeBerth:
        access, name = Access.of(blueprint.pool), blueprint.spec.serving_endpoint or ""
        if (key := digest(access, name)) not in self._switches:
            self._switches[key] = Switch(self._sites, ServingRecord(key=key, access=access, name=name))
        switch, user = self._switches[key], User((blueprint.name, blueprint.revision), observer.event, on_holdup)
        on_holdup(Holdup("Databricks"))
        if not switch.bill():
            switch.record.pool, switch.record.joined_at = blueprint.spec.pool, time.time()
        switch.join(user, blueprint.spec.may_stop_what_it_finds)
        try:
            await user.ready
        except BaseException:
            await asyncio.shield(self._sites.background.start(self._let_go(switch, user)))
            raise
        return self._berth_for(switch, user, observer)

    def survivors(self) -> list[Survivor]:
        """One that no replica had is stopped, if that is Stoker's to do."""
        found = [self._survivor(each, label) for each in self._switches.values() for label in each.record.replicas]
        for switch in self._switches.values():
            switch.look()
        return found

    def bills(self) -> Iterator[tuple[str, Bill]]:
        """Each with its pool."""
        return ((each.record.pool, bill) for each in self._switches.values() if (bill := each.bill()))

    async def close(self) -> None:
        if not self.is_leaving_them_on:
            await asyncio.gather(*(switch.close() for switch in self._switches.values()))

    def _survivor(self, switch: Switch, label: tuple[str, str]) -> Survivor:
        user = User(label, self._sites.event)
        user.ready.set_result(None)
        switch.join(user, may_stop_it=False)
        berth = self._berth_for(switch, user, None)

        async def resume(spec: EndpointSpec, observer: Observer) -> Server:
            switch.event = observer.event
            return berth.server

        return Survivor(*label, (), None, resume, berth.give_up, berth)

    def _berth_for(self, switch: Switch, user: User, observer: Observer | None) -> BridgeBerth:
        record = switch.record
        plan = Plan(
            "stoker.pools.platforms.databricks.crossing:ServingCrossing", (record.access, record.host, record.name)
        )
        server = BridgeServer(plan, observer, "cuda" if record.has_gpus else "cpu")
        user.on_gone = server.end
        return BridgeBerth(record.name, server, partial(self._let_go, switch, user), int(record.has_gpus))

    async def _let_go(self, switch: Switch, user: User) -> None:
        if not self.is_leaving_them_on:
            await switch.leave(user)


class ServingBuild:
    """Implements ScheduledBuild."""

    environment = None
    images = None
    programs = ()

    def __init__(self, serving: Serving, blueprint: Blueprint, observer: Observer) -> None:
        self._serving, self._blueprint, self._observer = serving, blueprint, observer

    async def berth(self, cards: tuple[str, ...], on_holdup: Callable[[Holdup], None]) -> BridgeBerth:
        return await self._serving.berth(self._blueprint, self._observer, on_holdup)

    def pids(self) -> dict[str, int | None]:
        return {}

    def release(self) -> None:
        pass
