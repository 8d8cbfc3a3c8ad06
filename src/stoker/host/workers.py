"""Starts a replica from the nearest process that is fit to fork it: its template, else a base, else nothing."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import msgspec

from stoker.host.environment import worker_environment
from stoker.host.process import Outcome, Worker
from stoker.worker.messages import BeBase, BeReplica, BeTemplate, Failed, Order, Ready, Unforkable

_FORK_SECONDS = 10  # a parent that takes longer to fork is taken for stuck


class Origin(StrEnum):
    TEMPLATE = "template"
    BASE = "base"
    SPAWN = "spawn"


class StartReplica(msgspec.Struct, frozen=True):
    revision: str
    order: BeReplica
    folder: str
    imports: tuple[str, ...]
    nearest: Origin  # the nearest parent that it may have


@dataclass(frozen=True)
class Started:
    worker: Worker
    ready: Ready
    origin: Origin  # the nearest parent that was there already
    phases: dict[str, float]


class CannotStart(Exception):
    def __init__(self, failure: Failed) -> None:
        super().__init__(failure.summary)
        self.traceback = failure.traceback


@dataclass
class _Family:
    """One revision's processes."""

    nearest: Origin
    on_output: Callable[[str], None]
    on_note: Callable[[str], None]
    base: Worker | None = None
    template: Worker | None = None
    replica: Worker | None = None


class Workers:
    def __init__(self) -> None:
        self._families: dict[str, _Family] = {}
        self._all: set[Worker] = set()

    async def start(
        self, message: StartReplica, on_output: Callable[[str], None], on_note: Callable[[str], None]
    ) -> Started:
        family = self._families.setdefault(message.revision, _Family(message.nearest, on_output, on_note))
        origin = Origin.TEMPLATE if _alive(family.template) else Origin.BASE if _alive(family.base) else Origin.SPAWN
        phases: dict[str, float] = {}
        for _ in range(2 * len(Origin)):  # each failed try loses a parent or rules one out
            if started := await self._try(message, family, phases):
                return Started(*started, origin, phases)
        raise CannotStart(Failed("Worker processes keep ending as they fork. Is the machine out of memory?"))

    def pids(self, revision: str) -> dict[str, int | None]:
        family = self._families.get(revision)
        workers = {role: _alive(getattr(family, role, None)) for role in ("base", "template", "replica")}
        return {role: worker.pid if worker else None for role, worker in workers.items()}

    async def close(self) -> None:
        # Youngest first, so that each is reaped by its parent. In a container there may be no init to do it.
        for worker in sorted(self._all, key=lambda worker: -worker.generation):
            worker.kill()
            await asyncio.shield(worker.ended)

    async def _try(
        self, message: StartReplica, family: _Family, phases: dict[str, float]
    ) -> tuple[Worker, Ready] | None:
        order = message.order
        if family.nearest is not Origin.SPAWN and not _alive(family.template) and not _alive(family.base):
            base, outcome = await self._launch(BeBase(message.imports), None, message, family, phases)
            if not isinstance(outcome, Ready):
                return self._rule_out(family, Origin.SPAWN, "Importing the model's libraries", outcome)
            family.base = base
        if family.nearest is Origin.TEMPLATE and not _alive(family.template):
            to_template = BeTemplate(order.source, order.cards, order.env, warm_up=order.is_first)
            template, outcome = await self._launch(to_template, family.base, message, family, phases)
            if not isinstance(outcome, Ready):
                return self._rule_out(family, Origin.BASE, "Loading the model", outcome)
            family.template = template

        parent = {Origin.TEMPLATE: family.template, Origin.BASE: family.base, Origin.SPAWN: None}[family.nearest]
        replica, outcome = await self._launch(order, parent, message, family, phases)
        if not isinstance(outcome, Ready):
            return self._rule_out(family, Origin.SPAWN, "The model", outcome)
        family.replica = replica
        return replica, outcome

    async def _launch(
        self, order: Order, parent: Worker | None, message: StartReplica, family: _Family, phases: dict[str, float]
    ) -> tuple[Worker, Ready | Unforkable | None]:
        """The outcome is None if the parent turned out to be gone."""
        began = time.monotonic()
        if parent:
            worker = parent.fork(order, family.on_output)
        else:
            env = worker_environment(message.order.env, message.order.cards)
            worker = await Worker.spawn(order, env, Path(message.folder), family.on_output)
        self._all.add(worker)
        worker.ended.add_done_callback(lambda _: self._all.discard(worker))
        outcome: Outcome | None = None
        try:
            await asyncio.wait([worker.born], timeout=_FORK_SECONDS if parent else None)
            step = "fork" if parent else "spawn"
            phases[step] = phases.get(step, 0) + time.monotonic() - began
            if parent and worker.pid is None:
                parent.kill()
            else:
                outcome = await asyncio.shield(worker.outcome)
        finally:
            if not isinstance(outcome, Ready):
                worker.kill()
            if not (isinstance(outcome, Ready) and isinstance(order, BeReplica)):
                worker.requests.close()
        if isinstance(outcome, Ready):
            phases.update(outcome.phases)
        else:
            await asyncio.shield(worker.ended)  # it may hold the card
        if isinstance(outcome, Failed):
            raise CannotStart(outcome)
        return worker, outcome

    @staticmethod
    def _rule_out(family: _Family, nearest: Origin, subject: str, outcome: Unforkable | None) -> None:
        if outcome is None:
            return
        family.nearest = nearest
        for worker in (family.template, family.base if nearest is Origin.SPAWN else None):
            if worker:
                worker.kill()
        slower = "loads the model again" if nearest is Origin.BASE else "starts a new Python process"
        family.on_note(f"{subject} {outcome.reason}, so each wake {slower}.")


def _alive(worker: Worker | None) -> Worker | None:
    return worker if worker and worker.is_alive else None
