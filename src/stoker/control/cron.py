"""Submits a run of each job and pipeline whose `cron` is due, and sleeps until the next one is."""

import asyncio
import math
import time
from typing import TYPE_CHECKING

from stoker.background import wait_at_most
from stoker.control.definition import Definition
from stoker.control.endpoints.refusals import iso_time
from stoker.control.errors import OverBudget
from stoker.control.registry import Update
from stoker.control.runs.run import Run
from stoker.core.schedules.cron import MOST_COUNTED, Due, due, next_time, was_put_back
from stoker.core.wording import counted
from stoker.spec.errors import SpecError
from stoker.spec.kinds import DefinedSpec, cron_of
from stoker.spec.schedules.cron import Cron
from stoker.store import tables
from stoker.store.schema import StoreError

if TYPE_CHECKING:
    from stoker.control.control import Control

_CLOCK_CHECK_SECONDS = 60  # timers don't follow the wall clock when it is set, or when the machine was suspended
_RETRY_SECONDS = 5
_CATCH_UP_SECONDS = 3


class Crons:
    def __init__(self, control: "Control") -> None:
        self.due_at: dict[str, float] = {}  # of those that are not paused for good
        self.problems: dict[str, str] = {}  # why the last time that came got no run
        self._control = control
        self._registry = control.registry
        self._has_changed = asyncio.Event()
        self._registry.on_defined.append(self._on_defined)

    async def run(self) -> None:
        for name in self._registry.definitions:
            self._look_ahead(name)
        # A run that ended while there was no server must not be taken to stand in the way of the next.
        if endings := [run.ended for name in self._come() if (run := self._unfinished(name))]:
            await asyncio.wait(endings, timeout=_CATCH_UP_SECONDS)
        while True:
            self._has_changed.clear()
            is_stuck = False
            for name in self._come():
                is_stuck |= not await self._see_to(name)
            wait = _RETRY_SECONDS if is_stuck else min(self.due_at.values(), default=math.inf) - time.time()
            await wait_at_most(min(max(wait, 0.001), _CLOCK_CHECK_SECONDS) if self.due_at else None, self._has_changed)

    def _on_defined(self, name: str) -> None:
        self.problems.pop(name, None)
        self._look_ahead(name)
        self._has_changed.set()

    def _look_ahead(self, name: str) -> None:
        definition = self._registry.definitions.get(name)
        self.due_at.pop(name, None)
        if definition and (cron := cron_of(definition.spec)) and math.isfinite(after := _counts_from(definition)):
            self.due_at |= {name: at} if (at := next_time(cron, after)) else {}

    def _come(self) -> list[str]:
        now, definitions = time.time(), self._registry.definitions
        come = (name for name, at in self.due_at.items() if at <= now or _is_ahead(definitions[name], now))
        return sorted(come, key=self.due_at.__getitem__)

    async def _see_to(self, name: str) -> bool:
        """False if the store has failed, and it is to be tried again."""
        async with self._registry.lock:
            try:
                if name in self.due_at and (cron := cron_of((definition := self._registry.definitions[name]).spec)):
                    await self._act(definition, cron, time.time())
            except StoreError as error:
                self._report(name, f"its cron is held up: {error}")
                return False
            self._look_ahead(name)
            return True

    async def _act(self, definition: Definition[DefinedSpec], cron: Cron, now: float) -> None:
        name, event = definition.name, self._control.journal.event
        if _is_ahead(definition, now):
            if definition.paused_until:  # its end is as far off
                await self._registry.commit(Update(definitions=[definition.with_pause(None)]))
            await self._pass(name, now)
            event(name, "the clock was put back by over a day, so its cron counts afresh from now")
        elif come := due(cron, _counts_from(definition), now):
            when = iso_time(come.at, cron)
            if earlier := self._unfinished(name):
                await self._pass(name, come.at)
                event(name, f"no run for {when}, since {earlier.label} has not ended")
                return
            try:
                await self._control.submitter.run_definition(definition, come.at)  # it stores the time with the run
            except (SpecError, OverBudget) as error:
                await self._pass(name, come.at)
                self._report(name, f"its run for {when} could not be submitted: {error}")
                return
            self._remember(name, come.at)
            self.problems.pop(name, None)
            if come.is_late or come.missed:
                event(name, _lateness(come, when))

    async def _pass(self, name: str, at: float) -> None:
        await self._control.store.run(tables.set_last_due, name, at)
        self._remember(name, at)

    def _remember(self, name: str, at: float) -> None:
        self._registry.definitions[name] = self._registry.definitions[name].seen_to(at)

    def _unfinished(self, name: str) -> Run | None:
        """One that a person started stands in nobody's way."""
        return next((run for run in self._control.runs.live.values() if _is_by_cron(run, name)), None)

    def _report(self, name: str, problem: str) -> None:
        if self.problems.get(name) != problem:
            self._control.journal.event(name, problem, is_warning=True)
        self.problems[name] = problem


def _counts_from(definition: Definition[DefinedSpec]) -> float:
    """The times that come while it is paused are not made up for."""
    record = definition.record
    return max(record.last_due or definition.revision.created_at, definition.paused_until)


def _is_ahead(definition: Definition[DefinedSpec], now: float) -> bool:
    return was_put_back(definition.record.last_due or 0, now)


def _is_by_cron(run: Run, name: str) -> bool:
    return run.record.name == name and run.record.due_at is not None and not run.record.is_over


def _lateness(come: Due, when: str) -> str:
    if not come.missed:
        return f"its run for {when} is late"
    missed = f"{'at least ' * (come.missed >= MOST_COUNTED)}{counted(come.missed, 'earlier time')}"
    return f"its cron missed {missed}, and runs once, for {when}"
