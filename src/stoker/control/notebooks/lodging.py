"""What a session has to mind elsewhere: the wait for its start, and in a cluster others that want its pod's GPUs."""

import time
from collections.abc import Callable
from contextlib import ExitStack

from stoker.control.crowding import Crowding
from stoker.control.queue import Ticket
from stoker.core.endpoints.lifecycle import Stage
from stoker.core.gpus.footprint import Need
from stoker.core.holdup import Holdup
from stoker.core.room.turns import Holder, Lease, Rank
from stoker.pools.tasks import Task


class Lodging:
    def __init__(self, ticket: Ticket, crowding: Crowding, event: Callable[[str], None], awaited: str) -> None:
        self.holdup: Holdup | None = Holdup(awaited)  # None once that runs
        self._ticket, self._crowding, self._event = ticket, crowding, event
        self._lease = Lease(ticket.request, time.time())

    async def move_in(self, task: Task, held: ExitStack) -> bool:
        """False if its task has ended first. It gives way to others until `held` is closed."""
        with self._crowding.for_a_task(self._ticket.request.name, self._on_holdup) as on_holdup:
            if await task.begun(on_holdup) is None:
                return False
        self.holdup = None
        self._ticket.set_begun()
        if task.pod:
            held.enter_context(self._crowding.for_a_notebook(task.pod, self))
        return True

    def as_holder_of_a_pod(self) -> Holder:
        ticket = self._ticket
        stage = Stage.DRAINING if ticket.evicted.done() else Stage.READY
        what = (id(self), ticket.request.name, Need(frozenset()), (), stage, Rank.ORDINARY)
        return Holder(*what, is_busy=ticket.idle_since is None, last_used=ticket.idle_since or 0, lease=self._lease)

    def make_room_for(self, name: str) -> None:
        self._ticket.evict(name)

    def _on_holdup(self, holdup: Holdup) -> None:
        before, self.holdup = self.holdup, holdup
        if holdup.explanation and not (before and before.explanation == holdup.explanation):
            self._event(f"is waiting for {holdup}")
