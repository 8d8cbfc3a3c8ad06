"""Follows one pod through the mirrors, and asks the API nothing while nothing changes."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from time import monotonic

from stoker.background import wait_at_most
from stoker.core.holdup import Holdup
from stoker.core.pods.endings import DELETED, Ending, ending_of
from stoker.core.pods.events import concerns, in_order
from stoker.core.pods.status import condition, holds_room, name_of, node_of
from stoker.core.pods.unplaced import PATIENCES, SCHEDULER_SECONDS, STARTING, Scene, refusal_of, why_unplaced
from stoker.core.pods.unstarted import TROUBLE_SECONDS, Failure, why_unstarted
from stoker.manifests.own_pods import pod_of
from stoker.pools.kubernetes.api import ClusterError, Object
from stoker.pools.kubernetes.pods.surroundings import surroundings_of
from stoker.pools.kubernetes.sites import Site

_QUIET_SECONDS = 2.0  # a pod that starts within this costs no watch of events
_GATHERING_SECONDS = 0.05  # other pods change in bursts, and all that wait would be explained anew for each


class Vigil:
    def __init__(self, site: Site, name: str) -> None:
        self.pod = site.pods.objects.get(name)  # as it was last seen
        self._site, self._name = site, name
        self._changed = asyncio.Event()
        self._is_node_gone = False  # one that was never seen may only be new

    @contextmanager
    def kept(self) -> Iterator[None]:
        with self._site.pods.listening(self._on_pod), self._site.nodes.listening(self._on_node):
            yield

    def ending(self) -> Ending | None:
        if self.pod is None:
            return DELETED
        node = self._site.nodes.objects.get(node_of(self.pod))
        return ending_of(self.pod, node, self._name not in self._site.pods.objects, self._is_node_gone)

    async def next_change(self) -> None:
        await self._changed.wait()
        self._changed.clear()

    def _on_pod(self, pod: Object) -> None:
        if name_of(pod) == self._name:
            self.pod = pod
            self._changed.set()

    def _on_node(self, node: Object) -> None:
        if self.pod and name_of(node) == node_of(self.pod):
            self._is_node_gone = name_of(node) not in self._site.nodes.objects
            self._changed.set()


class Wait(Vigil):
    """For one that has not started, which also depends on events, on other pods and on the time."""

    def __init__(self, site: Site, name: str, resource: str) -> None:
        super().__init__(site, name)
        self._resource = resource
        self._began = monotonic()
        self._refused_at = self._troubled_at = math.inf
        self._room_made_at = -math.inf
        self._holders: set[str] = set()
        self._events: dict[str, Object] = {}
        self._hearing: asyncio.Task[None] | None = None

    @contextmanager
    def kept(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(super().kept())
            stack.enter_context(self._site.events.listening(self._on_event))
            stack.enter_context(self._site.pods.minding_problems(self._changed.set))
            stack.callback(lambda: self._hearing and self._hearing.cancel())
            self._holders = {name_of(pod) for pod in self._site.pods.objects.values() if self._holds_gpus(pod)}
            yield

    async def explained(self) -> Holdup | Failure:
        site = self._site
        assert self.pod is not None
        if problem := site.pods.problem:
            return Holdup("the cluster's API", str(problem), is_blocked=not problem.is_passing)
        said = refusal_of(self.pod)
        if not self._hearing and (said is not None or monotonic() >= self._began + _QUIET_SECONDS):
            self._hearing = asyncio.create_task(self._hear())
        if said is not None:
            return await self._unplaced(self.pod, said)
        if condition(self.pod, "PodScheduled").get("reason") == "SchedulingGated":
            return Holdup("its turn in the cluster's queue")
        found = why_unstarted(self.pod, in_order(self._events.values()), monotonic() - self._troubled_at)
        is_trouble = isinstance(found, Holdup) and found.explanation
        self._troubled_at = min(self._troubled_at, monotonic()) if is_trouble else self._troubled_at
        return found

    async def next_change(self) -> None:
        """Or the next moment at which the same facts mean something else."""
        now = monotonic()
        moments = (
            *(self._refused_at + patience for patience in PATIENCES),
            *(
                self._troubled_at + TROUBLE_SECONDS,
                self._room_made_at + SCHEDULER_SECONDS,
                self._began + _QUIET_SECONDS,
            ),
        )
        soonest = min((moment - now for moment in moments if now < moment < math.inf), default=None)
        await wait_at_most(soonest, self._changed)
        if self.pod and refusal_of(self.pod) is not None:
            await asyncio.sleep(_GATHERING_SECONDS)
        self._changed.clear()

    async def _unplaced(self, pod: Object, said: str) -> Holdup:
        around, read = surroundings_of(self._site), pod_of(pod)
        self._refused_at = min(self._refused_at, monotonic())
        if "Insufficient" in said:
            await around.learn_of_others(read)
        if self.pod is None or refusal_of(self.pod) is None:  # it has been placed meanwhile
            return STARTING
        problem, now = self._site.events.problem, monotonic()
        events = None if problem and not problem.is_passing else in_order(self._events.values())
        waited, is_room_new = now - self._refused_at, now < self._room_made_at + SCHEDULER_SECONDS
        return why_unplaced(
            Scene(pod, read, self._resource, around.cluster(), around.own(), events, waited, is_room_new)
        )

    async def _hear(self) -> None:
        with suppress(ClusterError):
            await self._site.events.ready()
        for event in self._site.events.objects.values():
            self._on_event(event)
        self._changed.set()

    def _holds_gpus(self, pod: Object) -> bool:
        limits = (each.get("resources", {}).get("limits", {}) for each in pod["spec"]["containers"])
        return holds_room(pod) and any(self._resource in each for each in limits)

    def _on_pod(self, pod: Object) -> None:
        super()._on_pod(pod)
        name = name_of(pod)
        if name in self._site.pods.objects and self._holds_gpus(pod):
            self._holders.add(name)
        elif name in self._holders:
            self._holders.remove(name)
            self._room_made_at = monotonic()
        if node_of(pod) and self.pod and not node_of(self.pod):
            self._changed.set()

    def _on_node(self, node: Object) -> None:
        super()._on_node(node)
        if self.pod and not node_of(self.pod):
            self._changed.set()

    def _on_event(self, event: Object) -> None:
        if self.pod and name_of(event) in self._site.events.objects and concerns(event, self.pod):
            self._events[name_of(event)] = event
            self._changed.set()
