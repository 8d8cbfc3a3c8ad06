"""What differs in a session's start between this machine, a cluster or another machine, and a platform."""

import asyncio
import time
from typing import TYPE_CHECKING

from stoker.control.notebooks import launching
from stoker.core.gpus.cards import cards_in_pod, cards_on_platform
from stoker.pools.interface import StartFailed
from stoker.pools.tasks import Hosted, Order, Task
from stoker.spec.notebook import NotebookSpec
from stoker.spec.places.platform import PlatformPoolSpec
from stoker.spec.pool import PoolSpec
from stoker.store.notebooks import Seat

if TYPE_CHECKING:
    from stoker.control.notebooks.notebook import Notebook


async def make_folders(notebook: "Notebook", spec: NotebookSpec, seat: Seat, pool: PoolSpec | None) -> None:
    try:
        if seat.cluster and pool:
            await asyncio.to_thread(notebook.folders.note_volume_in, pool)
        else:
            await asyncio.to_thread(launching.configure, spec, notebook.folders, seat.port, notebook.record.inner_token)
    except OSError as error:
        raise StartFailed(f"Its folders can't be made: {error}. Check the server's disk.") from None


def order_of(notebook: "Notebook", spec: NotebookSpec, seat: Seat, pool: PoolSpec | None) -> Order:
    if isinstance(pool, PlatformPoolSpec):
        return launching.order_for_a_platform(seat, notebook.folders, notebook.log, notebook.limits, time.time())
    return launching.order_for(spec, seat, notebook.folders, notebook.log, notebook.record)


def cards_elsewhere(task: Task, seat: Seat, pool: PoolSpec | None) -> tuple[str, ...]:
    """Names for the cards that a cluster or a platform has given it."""
    count = seat.cluster.gpus if seat.cluster else 0
    if seat.cluster and isinstance(task, Hosted):
        return tuple(cards_on_platform(seat.pool_kind, count))
    return tuple(cards_in_pod(task.pod or task.id, count, bool(pool and pool.simulate_gpus)))
