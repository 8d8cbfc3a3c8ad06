"""Replicas, from the intent to deploy one until Vertex AI says that it has gone.

Each has an endpoint of its own, since an endpoint chooses among its models itself.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from stoker.core.holdup import Holdup
from stoker.pools.clouds.errors import CloudError
from stoker.pools.interface import Observer, RecordEvent, StartFailed
from stoker.pools.platforms.bridge.crossing import Plan
from stoker.pools.platforms.bridge.server import BridgeBerth, BridgeServer
from stoker.pools.platforms.vertex.calls import Calls
from stoker.pools.platforms.vertex.models import Models
from stoker.pools.platforms.vertex.records import DeploymentRecord, deployment_records, left_behind
from stoker.pools.platforms.vertex.sites import Sites
from stoker.protocols.vertex import CARRIER_ROUTE

_WATCH_SECONDS = 60
_UNCLAIMED_SECONDS = 60  # for a deployment that the last server began
_LEAVING_SECONDS = 20  # that a slot or a stopping server waits. The removal goes on


class Deployments:
    def __init__(self, sites: Sites, models: Models, event: RecordEvent) -> None:
        self.are_left = False  # for the next server
        self.known: dict[str, DeploymentRecord] = {}
        self._sites, self._models, self._event = sites, models, event
        self._records = deployment_records(sites.storage)
        self._unclaimed: dict[str, asyncio.TimerHandle] = {}
        self._removals: dict[str, asyncio.Task[None]] = {}
        self._watches: dict[str, asyncio.Task[None]] = {}

    def recall(self, on_problem: Callable[[str], None]) -> list[DeploymentRecord]:
        """Returns those that were serving. Vertex AI is not asked, so that an outage of its API loses none."""
        for record in self._records.read(on_problem):
            self.known[record.id] = record
            self._models.hold(record.model)
            if record.stage == "leaving":
                self._begin_removal(record)
            elif record.stage == "deploying":
                timer = asyncio.get_running_loop().call_later(_UNCLAIMED_SECONDS, self._begin_removal, record)
                self._unclaimed[record.id] = timer
        return [record for record in self.known.values() if record.stage == "serving"]

    async def deploy(self, wanted: DeploymentRecord, on_holdup: Callable[[Holdup], None]) -> DeploymentRecord:
        """Raises StartFailed."""
        record, sites = self._claim(wanted), self._sites
        call, labels = sites.envoy(record.site).call, sites.labels(record.pool, record.workload)
        try:
            await sites.make(record.site, partial(call, Calls.create, record.id, labels), "make an endpoint", on_holdup)
            deploying = partial(call, Calls.deploy, record.id, record.model, record.hardware, record.account)
            await sites.make(record.site, deploying, f"deploy it on a {record.hardware.name}", on_holdup)
            self._write(record := replace(record, stage="serving"))
        except BaseException as error:
            if not (self.are_left and isinstance(error, asyncio.CancelledError)):
                self._begin_removal(record)
            raise
        return record

    def berth(self, record: DeploymentRecord, observer: Observer | None, phases: dict[str, float]) -> BridgeBerth:
        """A survivor has no observer yet, and is looked at straight away."""
        arguments = (record.site, record.id, record.workload, record.route)
        takes_gets = record.route == CARRIER_ROUTE
        plan = Plan("stoker.pools.platforms.vertex.crossing:ToVertex", arguments, (record.health,), takes_gets)
        server = BridgeServer(plan, observer, "cuda" if record.hardware.cards else "cpu", phases)
        self._watches[record.id] = asyncio.create_task(self._watch(record, server, _WATCH_SECONDS if observer else 0))
        return BridgeBerth(record.id, server, partial(self._let_go, record), record.hardware.cards)

    async def close(self) -> None:
        for record in list(self.known.values()) if not self.are_left else ():
            self._begin_removal(record)
        if self._removals:
            await asyncio.wait(self._removals.values(), timeout=_LEAVING_SECONDS)
        for record in self.known.values():
            self._event(left_behind(record))
        for timer in self._unclaimed.values():
            timer.cancel()
        for task in (tasks := [*self._removals.values(), *self._watches.values()]):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _claim(self, wanted: DeploymentRecord) -> DeploymentRecord:
        for name in self._unclaimed:
            if self.known[name] == replace(wanted, id=name):
                self._unclaimed.pop(name).cancel()
                return self.known[name]
        try:
            self._write(wanted := replace(wanted, asked_at=time.time()))
        except OSError as error:
            raise StartFailed(f"Nothing is deployed, since its record can't be written: {error}.") from None
        self._models.hold(wanted.model)
        return wanted

    def _write(self, record: DeploymentRecord) -> None:
        self._records.write(record.id, record)
        self.known[record.id] = record

    async def _watch(self, record: DeploymentRecord, server: BridgeServer, first_pause: float) -> None:
        await asyncio.sleep(first_pause)
        while True:
            with suppress(CloudError):
                if not await self._sites.envoy(record.site).call(Calls.is_deployed, record.id):
                    server.end("was undeployed from Vertex AI by someone else", "`stoker stop` keeps it undeployed.")
                    self._begin_removal(record)
                    return
            await asyncio.sleep(_WATCH_SECONDS)

    async def _let_go(self, record: DeploymentRecord) -> None:
        self._watches.pop(record.id).cancel()
        if not self.are_left and (removal := self._begin_removal(record)):
            await asyncio.wait([removal], timeout=_LEAVING_SECONDS)

    def _begin_removal(self, record: DeploymentRecord) -> asyncio.Task[None] | None:
        if timer := self._unclaimed.pop(record.id, None):
            timer.cancel()
        if record.id in self.known and record.id not in self._removals:
            self.known[record.id] = leaving = replace(record, stage="leaving")
            with suppress(OSError):  # a full disk must not keep it billing
                self._records.write(record.id, leaving)
            self._removals[record.id] = asyncio.create_task(self._remove(leaving))
        return self._removals.get(record.id)

    async def _remove(self, record: DeploymentRecord) -> None:
        told: set[object] = set()

        def tell(error: CloudError) -> None:
            if error.fault not in told:
                told.add(error.fault)
                self._event(
                    f"{record.workload} may still bill: {record.id} can't be undeployed yet. {error}", is_warning=True
                )

        await self._sites.remove(record.site, "endpoint", record.id, self._sites.owner, tell)
        if told:
            self._event(f"{record.id} has been undeployed")
        self._records.drop(record.id)
        del self.known[record.id], self._removals[record.id]
        self._models.release(record.model)
