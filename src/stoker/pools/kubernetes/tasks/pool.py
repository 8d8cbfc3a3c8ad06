"""Prepares and finds tasks."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from stoker.background import Background
from stoker.core.gpus.cards import Card
from stoker.core.pods.status import name_of
from stoker.core.pods.writing import ROLE
from stoker.pools.interface import Blueprint, Observer, StartFailed
from stoker.pools.kubernetes.api import ClusterError
from stoker.pools.kubernetes.sites import Site
from stoker.pools.kubernetes.supplies import Supplies
from stoker.pools.kubernetes.tasks.bench import PodBench
from stoker.pools.kubernetes.tasks.crew import Crew, remove_crew
from stoker.pools.kubernetes.tasks.drafting import CREW, TASK, kept_by, short_name
from stoker.pools.kubernetes.tasks.ledger import Intent, Member, Notes, Papers, earlier_crews
from stoker.pools.kubernetes.tasks.making import make
from stoker.pools.tasks import Order, Task, Workbench
from stoker.spec.errors import SpecError
from stoker.spec.task import TaskSpec

_STEM = 24  # a role and a number are added to a crew's name, and the whole is a host's


class PodTasks:
    def __init__(self, supplies: Supplies) -> None:
        self._supplies = supplies
        self._root = supplies.storage.tasks / ".crews"
        self._crews: dict[str, Crew] = {}
        self._forming: dict[str, tuple[Crew, list[tuple[PodBench, Order]]]] = {}  # by gang
        self._sweeps = Background()

    async def prepare(self, spec: TaskSpec, blueprint: Blueprint, cards: list[Card], observer: Observer) -> Workbench:
        site, _ = await self._supplies.place_of(blueprint, observer)
        if blueprint.folder and not blueprint.pins.code:
            raise StartFailed(
                "Its pool has become a cluster, which needs a snapshot of its code. Apply or run it again."
            )
        try:
            await (bench := PodBench(self._supplies, site, spec, blueprint, observer, self._enlist)).prepare()
        except (ClusterError, SpecError, OSError) as error:
            raise StartFailed(str(error)) from None
        return bench

    async def found(self, on_problem: Callable[[str], None]) -> dict[str, Task]:
        """From the server's own disk, so it waits for no cluster."""
        sites: dict[str, asyncio.Future[Site]] = defaultdict(asyncio.get_running_loop().create_future)
        for papers, intent in await asyncio.to_thread(lambda: list(earlier_crews(self._root, on_problem))):
            crew = Crew(self._supplies, papers, intent, self._crews)
            for member in intent.members:
                crew.add(member, papers.notes(member.id))
            crew.adopt(asyncio.shield(sites[intent.site]))

        def on_open(site: Site) -> None:
            if not sites[site.key].done():
                sites[site.key].set_result(site)
                self._sweeps.start(self._remove_strays(site))

        self._supplies.sites.each_used_before(on_open, on_problem)
        return {task.id: task for crew in self._crews.values() for task in crew.tasks}

    async def close(self) -> None:
        """Its tasks go on."""
        await asyncio.gather(
            self._sweeps.close(), *(crew.close() for crew in self._crews.values()), return_exceptions=True
        )

    def _enlist(self, bench: PodBench, order: Order) -> Task:
        gang, key = order.gang, order.gang.id if order.gang else order.id
        crew, orders = self._forming[key] = self._forming.get(key) or (self._new_crew(bench, order), [])
        job = f"{crew.intent.name}-{gang.role}" if gang else crew.intent.name
        logs = [(str(log.folder.absolute()), log.prefix) for log in order.logs]
        index = sum(each.job == job for each in crew.intent.members)
        watched = order.watched and (short_name(order.watched[0]), order.watched[1])
        crew.intent.members.append(member := Member(order.id, job, index, logs, order.ports, watched))
        blueprint, task = bench.blueprint, crew.add(member, Notes())
        crew.masked = [
            *{*(crew.masked or ()), *blueprint.secrets.values(), *blueprint.secrets_by_name.values(), *order.masked}
        ]
        orders.append((bench, order))
        if not gang or len(orders) == gang.size:
            crew.intent.has_secrets = bool(crew.masked)
            crew.make(bench.site, make(*self._forming.pop(key)))
        return task

    def _new_crew(self, bench: PodBench, order: Order) -> Crew:
        stem = bench.blueprint.name[:_STEM].rstrip("-")
        name = bench.site.new_name(stem if stem[:1].isalpha() else f"job-{stem}")  # as a Service's has to start
        what = (name, bench.site.key, bench.spec.pool, bench.runtime_image, list[Member](), kept_by(order))
        intent = Intent(*what, is_gang=bool(order.gang), is_interactive=order.is_interactive)
        crew = Crew(self._supplies, Papers(self._root / name), intent, self._crews)
        crew.images = bench.pod_images
        return crew

    async def _remove_strays(self, site: Site) -> None:
        """As after the server's state has come back from a backup."""
        with suppress(ClusterError):
            for job in await site.find("Job", f"{ROLE}={TASK}"):
                if (crew := job["metadata"]["labels"].get(CREW, "")) and crew not in self._crews:
                    remove_crew(site, crew, [name_of(job)], has_a_service=True, has_secrets=True)
