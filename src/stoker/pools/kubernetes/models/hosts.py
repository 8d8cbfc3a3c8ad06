"""Which pods there are, who is in them, and when they go."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic

from stoker.core.pods.draft import Draft
from stoker.pools.kubernetes.models.lookout import mark_of
from stoker.pools.kubernetes.models.pod import AgentPod
from stoker.pools.kubernetes.sites import Site
from stoker.pools.kubernetes.supplies import Supplies
from stoker.pools.kubernetes.tokens import Tokens
from stoker.spec.places.kubernetes import KubernetesPoolSpec


@dataclass(frozen=True)
class Seat:
    """What a shared pod is there for."""

    pool: str
    card: str
    mark: str  # of the pool's settings, since one that has changed needs another pod


@dataclass(eq=False)
class Host:
    pod: AgentPod
    seat: Seat | None  # None where it is one replica's own
    users: int = 0
    is_vacated: bool = False
    idle_since: float = field(default_factory=monotonic)
    timer: asyncio.TimerHandle | None = None


class Hosts:
    def __init__(self, supplies: Supplies, tokens: Tokens, on_cards_changed: Callable[[], None]) -> None:
        self.all: dict[AgentPod, Host] = {}
        self.tokens = tokens
        self._supplies = supplies
        self._on_cards_changed = on_cards_changed
        self._leaving: set[asyncio.Task[None]] = set()

    def shared(self) -> dict[Seat, Host]:
        return {host.seat: host for host in self.all.values() if host.seat}

    def add(self, site: Site, pool: KubernetesPoolSpec, name: str, seat: Seat | None, draft: Draft | None) -> Host:
        """With no draft, it is an earlier server's."""
        pod = AgentPod(site, pool, name, self.tokens.of(name), self._on_change)
        host = self.all[pod] = Host(pod, seat)
        pod.run(draft)
        return host

    def leave(self, host: Host) -> None:
        host.users -= 1
        host.idle_since = monotonic()
        self.review(host)

    def review(self, host: Host) -> None:
        """Call this whenever it may have become less useful."""
        if host.timer:
            host.timer.cancel()
        if host.users or host.pod.failure:
            return
        if (wait := host.idle_since + self._patience_with(host) - monotonic()) <= 0:
            host.pod.end()
        elif wait < math.inf:
            host.timer = asyncio.get_running_loop().call_later(wait, self.review, host)

    async def close(self) -> None:
        for host in list(self.all.values()):
            host.pod.end(is_left=self._supplies.leaves_pods and host.seat is not None and host.pod.is_up)
        await asyncio.sleep(0)  # so that a launch that was cancelled takes its pod away
        for task in self._leaving:
            task.cancel()

    def _patience_with(self, host: Host) -> float:
        seat, agent = host.seat, host.pod.agent
        pool = self._supplies.pools.get(seat.pool) if seat else None
        if not (seat and pool and mark_of(pool) == seat.mark) or host.is_vacated or agent.readings.problem:
            return 0
        if int(seat.card.rpartition("-")[2]) >= pool.shared_gpus.count:
            return 0
        is_being_adopted = host.pod.is_adopted and not host.pod.is_up
        return pool.stop_after if agent.guests or is_being_adopted else 0

    def _on_change(self, pod: AgentPod) -> None:
        if not (host := self.all.get(pod)):
            return
        if pod.failure:
            del self.all[pod]
            self._leaving.add(pod.task)
            pod.task.add_done_callback(self._leaving.discard)
        if host.seat:
            self._on_cards_changed()
        asyncio.get_running_loop().call_soon(self.review, host)
