"""A replica's place in an agent's pod, and the replica."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from stoker.core.cost.bills import Seat
from stoker.host.family import Heritage
from stoker.pools.agents.agent import Agent, Call
from stoker.pools.interface import ReplicaFacts, StartFailed
from stoker.pools.kubernetes.models.hosts import Host, Hosts
from stoker.pools.orders import Orders, reporting


@dataclass(frozen=True)
class AgentReplica:
    facts: ReplicaFacts
    requests: socket.socket
    agent: Agent
    call: Call

    async def stop(self) -> str:
        return await self.agent.stop(self.call)


@dataclass
class AgentBerth:
    orders: Orders
    host: Host
    hosts: Hosts
    key: str
    heritage: Heritage
    cards: tuple[str, ...]
    phases: dict[str, float] = field(default_factory=dict)  # of the wait for it
    is_given_up: bool = False

    @property
    def pod(self) -> str:
        return self.host.pod.name

    def seats(self) -> tuple[Seat, ...]:
        """On a shared card, `Room` has placed it."""
        return () if self.host.seat else self.host.pod.seating.seats()

    async def start(self, share: int | None, on_born: Callable[[int], None]) -> AgentReplica:
        agent = self.host.pod.agent
        order = self.orders.for_a_replica(self.heritage, self.cards, share, agent.cores)
        with self.reporting():
            call, started, requests = await agent.start(self.key, order, on_born)
        facts = self.orders.note_ready(order, started.ready, started.origin, self.phases | started.phases)
        return AgentReplica(facts, requests, agent, call)

    async def give_up(self) -> None:
        if not self.is_given_up:
            self.is_given_up = True
            self.seats()  # while its pod is still there
            self.hosts.leave(self.host)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            with reporting(self.heritage.setting.folder):
                yield
        except StartFailed as failure:
            raise self.host.pod.failure or failure from None
