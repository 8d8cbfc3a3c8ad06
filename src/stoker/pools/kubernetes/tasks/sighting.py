"""One rank's Job, pod and node, as the mirrors have them."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from stoker.background import wait_at_most
from stoker.core.pods.endings import is_node_lost
from stoker.core.pods.status import name_of, node_of
from stoker.pools.kubernetes.api import Object
from stoker.pools.kubernetes.sites import Site
from stoker.pools.kubernetes.tasks.drafting import JOB_INDEX, JOB_NAME
from stoker.pools.kubernetes.tasks.ledger import Member


class Sighting:
    def __init__(self, site: Site, member: Member, changed: asyncio.Event) -> None:
        self.site = site
        self._member, self._changed = member, changed
        # A Job that was suspended and resumed while no server was there has had another before.
        own = filter(self._is_own, site.pods.objects.values())
        self.pod = max(own, key=lambda pod: pod["metadata"]["creationTimestamp"], default=None)  # as it was last seen
        self.was_suspended = False  # since it has had that pod

    @property
    def job(self) -> Object | None:
        return self.site.jobs.objects.get(self._member.job)

    @property
    def node(self) -> Object | None:
        return self.site.nodes.objects.get(node_of(self.pod)) if self.pod else None

    @property
    def is_there(self) -> bool:
        return bool(self.pod and name_of(self.pod) in self.site.pods.objects)

    @property
    def is_cut_off(self) -> bool:
        return bool(self.pod and node_of(self.pod) and is_node_lost(self.pod, self.node))

    @contextmanager
    def kept(self) -> Iterator[None]:
        site = self.site
        with site.pods.listening(self._on_pod), site.jobs.listening(self._on_job), site.nodes.listening(self._on_node):
            self._note_suspension()
            yield

    async def next_change(self, patience: float | None = None) -> None:
        await wait_at_most(patience, self._changed)
        self._changed.clear()

    def _is_own(self, pod: Object) -> bool:
        metadata, member = pod["metadata"], self._member
        is_its_jobs = metadata.get("labels", {}).get(JOB_NAME) == member.job
        return bool(is_its_jobs and metadata.get("annotations", {}).get(JOB_INDEX) == str(member.index))

    def _on_pod(self, pod: Object) -> None:
        if self._is_own(pod) and (self.pod is None or name_of(pod) == name_of(self.pod)):
            self.pod = pod
            self._changed.set()

    def _on_job(self, job: Object) -> None:
        if name_of(job) == self._member.job:
            self._note_suspension()
            self._changed.set()

    def _note_suspension(self) -> None:
        self.was_suspended |= bool(self.pod and self.job and self.job["spec"].get("suspend"))

    def _on_node(self, node: Object) -> None:
        if self.pod and name_of(node) == node_of(self.pod):
            self._changed.set()
