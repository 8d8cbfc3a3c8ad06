"""Makes room in a cluster, where only the scheduler knows that there is none."""

import asyncio
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from time import monotonic
from typing import TYPE_CHECKING

from stoker.core.gpus.footprint import Need
from stoker.core.holdup import Holdup
from stoker.core.room.crowding import Pending, clear
from stoker.core.room.turns import Rank, Waiter
from stoker.pools.interface import Pool

if TYPE_CHECKING:
    from stoker.control.endpoints.fleet import Fleet
    from stoker.control.endpoints.slot import Slot
    from stoker.control.notebooks.lodging import Lodging

_LOOK_SECONDS = 0.25  # requests don't report to control, so a busy replica that falls idle has to be noticed
_LONGEST_STANDING_BACK = 60

OnHoldup = Callable[[Holdup], None]


@dataclass(eq=False)
class _Wait:
    as_waiter: Callable[[], Waiter]
    on_news: OnHoldup
    cards: tuple[str, ...] = ()  # replicas that share one wait for the same pod
    holdup: Holdup | None = None
    displaced: set["Fleet"] = field(default_factory=set)
    is_over: asyncio.Event = field(default_factory=asyncio.Event)


class Crowding:
    def __init__(self, pool: Pool) -> None:
        self.seated: set[Slot] = set()  # those that have a berth
        self._pool = pool
        self._waits: list[_Wait] = []
        self._notebooks: dict[str, Lodging] = {}  # by pod
        self._going: set[str] = set()
        self._next_look: asyncio.Handle | None = None

    @contextmanager
    def for_a_task(self, name: str, on_news: OnHoldup) -> Iterator[OnHoldup]:
        """Stay in this while its pod waits, and pass on each holdup. It comes back unblocked if room is being made."""
        waiter = Waiter(0, name, Need(frozenset()), Rank.ORDINARY, monotonic(), math.inf)
        with self._waiting(_Wait(lambda: waiter, on_news)) as on_holdup:
            yield on_holdup

    @contextmanager
    def for_a_replica(self, slot: "Slot") -> Iterator[Callable[[Holdup | None], None]]:
        """Pass None once it has its pod. Stay in this until it is ready, as those that it displaces wait for that."""
        fleet, since = slot.fleet, monotonic()

        def as_waiter() -> Waiter:
            replaces = frozenset(map(id, fleet.predecessor.slots if fleet.predecessor else ()))
            patience = fleet.policy.hold_timeout
            return Waiter(0, fleet.name, Need(frozenset()), slot.rank, since, patience, replaces=replaces)

        with self._waiting(_Wait(as_waiter, slot.wait_for_its_pod, slot.cards)) as on_holdup:
            yield on_holdup

    @contextmanager
    def for_a_notebook(self, pod: str, lodging: "Lodging") -> Iterator[None]:
        """Stay in this while its pod runs. It is asked for its GPUs when it is idle, and may yet keep them."""
        self._notebooks[pod] = lodging
        try:
            yield
        finally:
            del self._notebooks[pod]
            if self._waits:
                self._going.add(pod)

    def reconsider(self) -> None:
        """At once, so that whoever has changed what a waiter may displace is not told that it is still blocked."""
        self._look()

    async def stand_back(self, fleet: "Fleet") -> None:
        """Or the scheduler might give a displaced replica's GPU to its successor, and not to the waiter."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_STANDING_BACK):
                for wait in [wait for wait in self._waits if fleet in wait.displaced]:
                    await wait.is_over.wait()

    @contextmanager
    def _waiting(self, wait: _Wait) -> Iterator[Callable[[Holdup | None], None]]:
        def on_holdup(holdup: Holdup | None) -> None:
            wait.holdup = holdup
            if holdup and holdup.shortfalls:
                self._look()
            elif holdup:
                wait.on_news(holdup)

        self._waits.append(wait)
        try:
            yield on_holdup
        finally:
            self._waits.remove(wait)
            wait.is_over.set()

    def _look(self) -> None:
        if self._next_look:
            self._next_look.cancel()
        short = {wait: wait.holdup for wait in self._waits if wait.holdup and wait.holdup.shortfalls}
        self._going &= {name for holdup in short.values() for each in holdup.shortfalls for name, _ in each.pods}
        if not short:
            return
        self._next_look = asyncio.get_running_loop().call_later(_LOOK_SECONDS, self._look)
        speakers = {wait.cards or wait: wait for wait in sorted(short, key=lambda wait: wait.as_waiter().rank)}
        by_id = {id(wait): wait for wait in speakers.values()}
        pending = [Pending(replace(wait.as_waiter(), id=number), short[wait]) for number, wait in by_id.items()]
        pods: dict[str, list[Slot]] = {pod: [] for pod in self._pool.idle_pods()}
        for slot in self.seated:
            if slot.berth:
                pods.setdefault(slot.berth.pod, []).append(slot)
        holders = {pod: [slot.as_holder_of_a_pod() for slot in slots] for pod, slots in pods.items()}
        holders |= {pod: [lodging.as_holder_of_a_pod()] for pod, lodging in self._notebooks.items()}
        clearing = clear(pending, holders, self._going, monotonic())
        for pod, number in clearing.evictions.items():
            if pod in self._notebooks:
                self._notebooks[pod].make_room_for(by_id[number].as_waiter().name)
            else:
                self._evict(pod, pods[pod], by_id[number])
        for wait, holdup in short.items():
            is_hopeful = id(speakers[wait.cards or wait]) in clearing.hopeful
            turn = replace(holdup, reason="its turn on a GPU", explanation="", is_blocked=False)  # nothing to fix
            wait.on_news(turn if is_hopeful else holdup)

    def _evict(self, pod: str, slots: list["Slot"], wait: _Wait) -> None:
        if is_shared := all(slot.claim for slot in slots):
            self._pool.vacate(pod)
        if not (is_shared and slots):  # another model may yet wake in a shared one
            self._going.add(pod)
        for slot in (slot for slot in slots if slot.stage.is_live):
            wait.displaced.add(slot.fleet)
            slot.make_room_for(wait.as_waiter().name)
