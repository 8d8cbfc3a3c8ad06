"""Starts one worker, by fork or by spawn, and waits for what becomes of it."""

import asyncio
import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from stoker.host.process import Interpreter, Outcome, Worker
from stoker.worker.messages import BeReplica, Failed, Order, Ready, Unforkable

_FORK_SECONDS = 10  # a parent that takes longer to fork is taken for stuck


class CannotStart(Exception):
    def __init__(self, failure: Failed) -> None:
        super().__init__(failure.summary)
        self.failure = failure


@dataclass
class Attempt:
    """One wake's way through the generations."""

    on_output: Callable[[str], None]
    on_replica_born: Callable[[int], None] = lambda _: None
    phases: dict[str, float] = field(default_factory=dict)


class Launcher:
    def __init__(self) -> None:
        self._all: set[Worker] = set()

    async def launch(
        self, order: Order, parent: Worker | Interpreter, attempt: Attempt
    ) -> tuple[Worker, Ready | Unforkable | None]:
        """The outcome is None if the parent turned out to be gone."""
        began = time.monotonic()
        if isinstance(parent, Worker):
            worker, step = parent.fork(order, attempt.on_output), "fork"
        else:
            worker, step = await Worker.spawn(order, parent, attempt.on_output), "spawn"
        self._all.add(worker)
        worker.ended.add_done_callback(lambda _: self._all.discard(worker))
        outcome: Outcome | None = None
        try:
            await asyncio.wait([worker.born], timeout=_FORK_SECONDS if step == "fork" else None)
            attempt.phases[step] = attempt.phases.get(step, 0) + time.monotonic() - began
            if worker.pid and isinstance(order, BeReplica):
                attempt.on_replica_born(worker.pid)
            if isinstance(parent, Worker) and worker.pid is None:
                parent.kill()
            else:
                outcome = await asyncio.shield(worker.outcome)
        finally:
            if not (isinstance(outcome, Ready) and isinstance(order, BeReplica)):
                worker.requests.close()
            if not isinstance(outcome, Ready):
                worker.kill()
                if worker.pid:
                    await asyncio.shield(worker.ended)  # it may hold the card
        if isinstance(outcome, Failed):
            raise CannotStart(outcome)
        if isinstance(outcome, Ready):
            attempt.phases.update(outcome.phases)
        return worker, outcome

    async def close(self) -> None:
        # Youngest first, so that each is reaped by its parent. In a container there may be no init to do it.
        youngest_first = sorted(self._all, key=lambda worker: -worker.generation)
        for _, generation in itertools.groupby(youngest_first, lambda worker: worker.generation):
            workers = list(generation)
            for worker in workers:
                worker.kill()
            await asyncio.wait([worker.ended for worker in workers])


def alive(worker: Worker | None) -> Worker | None:
    return worker if worker and worker.is_alive else None
