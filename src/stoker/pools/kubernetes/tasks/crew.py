"""Tasks that are made and removed together: one alone, or a gang's ranks."""

import asyncio
import base64
import json
import time
from collections.abc import Awaitable, Coroutine, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from stoker.background import Background
from stoker.core.holdup import Holdup
from stoker.core.masking import Mask
from stoker.core.pods.status import name_of
from stoker.core.runs.gangs import patience_with
from stoker.core.wording import counted
from stoker.files import remove_folder
from stoker.pod.task.messages import Report
from stoker.pools.interface import StartFailed
from stoker.pools.kubernetes.api import ClusterError, Object
from stoker.pools.kubernetes.images import PodImages
from stoker.pools.kubernetes.pods.launching import clear_away, has_lost_its_node
from stoker.pools.kubernetes.sites import Site
from stoker.pools.kubernetes.supplies import Supplies
from stoker.pools.kubernetes.tasks.billing import TaskBill
from stoker.pools.kubernetes.tasks.drafting import CREW, MASKED, mask_name
from stoker.pools.kubernetes.tasks.endings import KILLED
from stoker.pools.kubernetes.tasks.ledger import Intent, Member, Notes, Papers
from stoker.pools.kubernetes.tasks.merging import merge
from stoker.pools.kubernetes.tasks.task import PodTask
from stoker.pools.kubernetes.tasks.waiting import APART, APART_SECONDS, has_failed_to_pull, is_gathering
from stoker.pools.tasks import Ending
from stoker.spec.places.kubernetes import KubernetesPoolSpec

_RETRY_SECONDS, _LAST_TRIES = 5, 3


class Crew:
    def __init__(self, supplies: Supplies, papers: Papers, intent: Intent, crews: dict[str, "Crew"]) -> None:
        self.papers, self.intent = papers, intent
        self.tasks: list[PodTask] = []
        self.images: PodImages | None = None  # unless an earlier server made it
        self.masked: list[str] | None = None if intent.has_secrets else []
        self.may_have_jobs = False
        self._supplies, self._crews = supplies, crews
        self._site: Site | None = None
        self._making: asyncio.Task[None] | None = None
        self._is_settled = asyncio.Event()
        self.background = Background()
        self._writing, self._merging = asyncio.Lock(), asyncio.Lock()
        crews[intent.name] = self

    @property
    def pool(self) -> KubernetesPoolSpec:
        known = self._supplies.pools.get(self.intent.pool)
        return known or KubernetesPoolSpec(kind="kubernetes", runtime_image=self.intent.runtime_image)

    def add(self, member: Member, notes: Notes) -> PodTask:
        self.tasks.append(task := PodTask(self, member, notes))
        self._supplies.tally.add(TaskBill(task, self))
        return task

    def make(self, site: Site, making: Coroutine[Any, Any, None]) -> None:
        """`making` raises StartFailed."""

        async def see_through() -> None:
            try:
                await making
                self.intent.is_made = True
                await self.save_if_it_can()
            except StartFailed as failure:
                self.call_off(Ending(1, "unstarted", time.time(), str(failure)))

        self._site, self._making = site, self.background.start(see_through())
        self._making.add_done_callback(lambda _: making.close())  # it may be cancelled before its first step
        self._making.add_done_callback(lambda _: self._settle())

    def adopt(self, site: Awaitable[Site]) -> None:
        """Nothing is concluded until its cluster has answered."""

        async def look() -> None:
            self.tell(Holdup("the cluster's API"))
            self._site = found = await site
            self._supplies.depots.of(found, self.pool)  # its pods may be waiting for that to be filled
            await found.jobs.until("", lambda _: True)
            self.intent.is_made |= all(job in found.jobs.objects for job in self.intent.jobs)
            if not self.intent.is_made:
                self.call_off(Ending(KILLED, "displaced", time.time(), "was stopped by a restart as it began"))
            self._settle()

        self.may_have_jobs = True
        self.background.start(look())

    async def until_made(self) -> Site | None:
        """None if it was called off with nothing there."""
        await self._is_settled.wait()
        return self._site if self.may_have_jobs else None

    def call_off(self, ending: Ending) -> None:
        """Those of its tasks that have not begun end so."""
        if self.intent.called_off is None:
            self.intent.called_off = ending
            if self._making:
                self._making.cancel()
            if self._is_settled.is_set():
                self.background.start(self._withdraw())

    def stop_making(self, ending: Ending) -> None:
        if self._making and not self.intent.is_made:
            self.call_off(ending)

    def tell(self, holdup: Holdup) -> None:
        for task in self.tasks:
            task.tell(holdup)

    def learn(self, pod: Object) -> None:
        if self.images:
            self.images.learn(pod)

    def mind_its_image(self, pod: Object) -> None:
        images = self.images
        if images and has_failed_to_pull(pod, images.reference()) and images.take_the_nodes_copies():
            why = "could not pull its image, of which the nodes may have a copy"
            self.call_off(Ending(KILLED, "displaced", time.time(), why))

    async def mask(self) -> Mask | None:
        """An earlier server's secrets are read back from the cluster, as they may have changed since."""
        assert self._site is not None
        while self.masked is None:
            try:
                if not (secret := await self._site.api.get("Secret", mask_name(self.intent.name))):
                    return None
                self.masked = json.loads(base64.b64decode(secret["data"][MASKED]))
            except ClusterError as error:
                if not error.is_passing:
                    return None
                await asyncio.sleep(_RETRY_SECONDS)
        return Mask(filter(None, self.masked))

    async def take_back(self, member: Member, task: PodTask) -> Report | None:
        """None if nothing was handed in. It keeps trying, unless the task is to stop. Raises StartFailed."""
        assert self._site is not None
        parcel, tries, is_said = self.papers.folder / f".{member.id}", 0, False
        while True:
            try:
                await asyncio.to_thread(remove_folder, parcel)
                if not await self._supplies.depots.of(self._site, self.pool).take(member.parcel, parcel):
                    return None
                async with self._merging:
                    return await asyncio.to_thread(merge, parcel, self.intent.kept)
            except (StartFailed, OSError) as error:
                if (tries := tries + (task.is_stopping and not self._site.pods.problem)) >= _LAST_TRIES:
                    raise StartFailed(str(error)) from None
                if not is_said:
                    await task.say(f"It has ended, and Stoker keeps trying to fetch its files. {error}")
                is_said = True
                await asyncio.sleep(_RETRY_SECONDS)

    async def clear_if_unused(self) -> None:
        if not all(task.notes.is_removed for task in self.tasks) or self._crews.get(self.intent.name) is not self:
            return
        await self._is_settled.wait()
        if self._crews.pop(self.intent.name, None) and (site := self._site):
            remove_crew(site, self.intent.name, self.intent.jobs, self.intent.is_gang, self.intent.has_secrets)
            depot = self._supplies.depots.of(site, self.pool)
            handed = [member.parcel for member in self.intent.members if self.intent.kept and self.may_have_jobs]
            # The depot counts who has put each, but not across a restart.
            shared = set() if self._making else {name for crew in self._crews.values() for name in crew.intent.parcels}
            given = [name for name in self.intent.parcels if name not in shared]
            await asyncio.gather(*map(depot.discard, [*handed, *given]))
        await self.close()
        await asyncio.to_thread(self.papers.erase)

    async def save(self) -> None:
        """Raises OSError."""
        async with self._writing:
            await asyncio.to_thread(self.papers.save_intent, msgspec.structs.replace(self.intent))

    async def save_if_it_can(self) -> None:
        with suppress(OSError):
            await self.save()

    async def close(self) -> None:
        """Its pods go on."""
        self._site = None
        await self.background.close()

    def _settle(self) -> None:
        if self._site is None:  # the server is stopping
            return
        if not (self.intent.is_made or self.intent.called_off):
            self.intent.called_off = Ending(1, "unstarted", time.time(), "Stoker itself failed.")
        self._is_settled.set()
        if self.intent.called_off:
            self.background.start(self._withdraw())
        elif self.intent.is_gang:
            self.background.start(self._keep_together(self._site))

    async def _withdraw(self) -> None:
        """A Job in which a rank has begun stays for that one's log."""
        if (site := self._site) and self.may_have_jobs:
            await self.save_if_it_can()
            for job in self.intent.jobs:
                own = [task for task in self.tasks if task.member.job == job]
                if not any(task.has_begun for task in own):
                    site.remove("Job", job)
                    continue
                for pod in filter(None, (task.seen_pod for task in own if not task.has_begun)):
                    site.remove("Pod", name_of(pod))
        for task in self.tasks:
            task.wake()

    async def _keep_together(self, site: Site) -> None:
        """Cards that only some of the ranks have got are given back."""
        since = all_there_since = None
        while not any(task.has_begun or task.notes.ending for task in self.tasks):
            await asyncio.sleep(1)
            are_all_there = all(is_gathering(task.seen_pod) for task in self.tasks) and not site.pods.problem
            all_there_since = (all_there_since or time.monotonic()) if are_all_there else None
            if all_there_since and time.monotonic() >= all_there_since + APART_SECONDS:
                self.tell(APART)
            missing = [task.holdup for task in self.tasks if not task.is_placed]
            is_partial = 0 < len(missing) < len(self.tasks) and not site.pods.problem
            since = (since or time.monotonic()) if is_partial else None
            if since and time.monotonic() >= since + patience_with(missing):
                placed = f"{len(self.tasks) - len(missing)} of its {counted(len(self.tasks), 'rank')}"
                why = f"gave back the room that it had found for only {placed}"
                self.call_off(Ending(KILLED, "displaced", time.time(), why))
                return


def remove_crew(site: Site, name: str, jobs: Sequence[str], has_a_service: bool, has_secrets: bool) -> None:
    for job in jobs:
        site.remove("Job", job)
        clear_away(site, job)
    for pod in [each for each in site.pods.objects.values() if each["metadata"]["labels"].get(CREW) == name]:
        if has_lost_its_node(site, pod):  # no kubelet would confirm its deletion
            site.remove("Pod", name_of(pod), 0)
    if has_a_service:
        site.remove("Service", name)
    if has_secrets:
        site.remove("Secret", mask_name(name))
