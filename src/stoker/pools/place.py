"""What `everywhere` needs of the code for one or more kinds of pool elsewhere."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from stoker.core.cost.bills import PoolBills
from stoker.core.gpus.cards import Card
from stoker.core.machines.holdings import Holding
from stoker.core.machines.sighting import MachineSighting
from stoker.core.models.payload import NOTHING_KNOWN, Payload
from stoker.core.pods.objections import Objection
from stoker.home import Storage
from stoker.pools.interface import (
    Blueprint,
    Inspector,
    Observer,
    PoolsInUse,
    RecordEvent,
    ScheduledBuild,
    StartFailed,
    Survivor,
)
from stoker.pools.tasks import Task, Workbench
from stoker.spec.pins import Pin, Pins
from stoker.spec.pool import PoolSpec
from stoker.spec.task import TaskSpec


@dataclass(frozen=True)
class Grounds:
    """What a place is given."""

    storage: Storage
    event: RecordEvent  # one of the server's own, which belongs to no workload
    on_sighting: Callable[[str, MachineSighting], None]  # with the pool's name


class Place:
    """A place overrides what it can do. `interface.Pool` and `tasks.Tasks` say what most of these mean.

    It is made when a pool first needs it, or at the start if an earlier server left its folder in the home. Then
    `set_pools`, `survivors` and `found_tasks` are called first, in that order.
    """

    def __init__(self, grounds: Grounds) -> None:
        self.grounds = grounds

    def set_pools(self, pools: Mapping[str, PoolSpec]) -> None:
        """Those of its kinds. What it has made for one that is gone, it removes."""

    async def survey(self, name: str, pool: PoolSpec) -> list[str]:
        """Asks, before a new or changed pool is applied, whether it can be used. It makes nothing that bills.

        Returns notes for the plan. Raises SpecError.
        """
        return []

    def inspector(self) -> Inspector:
        return Incurious()

    async def prepare(self, blueprint: Blueprint, cards: list[Card], observer: Observer) -> ScheduledBuild:
        raise StartFailed(f"A pool of kind {blueprint.pool.kind} runs no endpoints.")

    async def prepare_task(
        self, spec: TaskSpec, blueprint: Blueprint, cards: list[Card], observer: Observer
    ) -> Workbench:
        raise StartFailed(f"A pool of kind {blueprint.pool.kind} runs no jobs or notebooks.")

    async def images_now(self, blueprint: Blueprint) -> Pin | None:
        return None

    async def survivors(self, on_problem: Callable[[str], None]) -> list[Survivor]:
        return []

    async def found_tasks(self, on_problem: Callable[[str], None]) -> dict[str, Task]:
        return {}

    async def keep_only(self, needed: Iterable[Pins]) -> None:
        pass

    async def look_after(self, in_use: Callable[[], PoolsInUse]) -> None:
        """It may return at once."""

    async def remove_volume(self, volume: str) -> None:
        """All that it keeps under the `volume` of a task's Folder. Raises StartFailed."""

    async def holdings(self, on_problem: Callable[[str], None]) -> list[Holding]:
        """All with a HOME_TAG, whichever home's, as the provider lists them now wherever its pools are or have been."""
        return []

    async def discard(self, holding: Holding) -> None:
        """One that `holdings` has just given, and is not wanted. Returns once it is gone. Raises StartFailed."""

    def bills(self) -> Mapping[str, PoolBills]:
        """By pool, from what it knows already. One that it can't tell about yet is left out, and is caught up later."""
        return {}

    def leave_containers(self) -> None:
        pass

    async def close(self) -> None:
        pass


class Incurious:
    """An Inspector that finds nothing."""

    async def payload(self, blueprint: Blueprint, cards: list[Card]) -> Payload:
        return NOTHING_KNOWN

    async def objections(self, blueprint: Blueprint, task: TaskSpec | None) -> list[Objection]:
        return []
