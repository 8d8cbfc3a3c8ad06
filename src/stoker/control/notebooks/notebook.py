"""Keeps one notebook to its hours, its visitors and what it is doing. It acts on events and deadlines."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from stoker.control.definition import Definition
from stoker.control.endpoints import refusals
from stoker.control.notebooks.endings import Failure
from stoker.control.notebooks.folders import NotebookFolders
from stoker.control.notebooks.session import Session
from stoker.control.notebooks.watch import Watch
from stoker.control.registry import Registry
from stoker.core.cost.budgets import Allotment
from stoker.core.endpoints.lifecycle import Stage, backoff
from stoker.core.hosted.limits import Limits, limits_at
from stoker.core.notebook_activity import reason_to_end
from stoker.core.schedules.duty import Mode, duty_at
from stoker.gateway.answers import error
from stoker.gateway.notebooks.door import Door
from stoker.gateway.route import Refusal
from stoker.pools.tasks import Log, Task
from stoker.spec.notebook import NotebookSpec
from stoker.spec.places.databricks import DatabricksPoolSpec
from stoker.store import notebooks
from stoker.store.notebooks import NotebookRecord

_CLOCK_CHECK_SECONDS = 60  # timers don't follow the wall clock
_LEAST_PAUSE = 5  # after a failure, so that a waiting page comes to rest on it and does not try again
_SOUND_SECONDS = 60  # one that has run this long is no longer failing


class Notebook:
    def __init__(
        self,
        definition: Definition[NotebookSpec],
        record: NotebookRecord,
        registry: Registry,
        places: tuple[NotebookFolders, Log],
        on_expired: Callable[["Notebook"], None],
    ) -> None:
        self.name, self.definition, self.record = definition.name, definition, record
        self.registry, self.services = registry, registry.services
        self.folders, self.log = places
        self.door = Door(self.name, record.inner_token, self._on_visit, lambda: self.waiting_for)
        self.duty = duty_at(definition.spec, definition.record.override, 0, time.time())
        self.session: Session | None = None
        self.failure: Failure | None = None
        self.starts = 0
        self.ended = asyncio.Event()  # once it has been removed, and holds nothing
        self._on_expired = on_expired
        self._removal: Refusal | None = None
        self._is_summoned = False  # by a visit, a command or the start of its hours
        self._is_dismissed = False  # its hours don't keep it until someone asks again
        self._failures, self._retry_at, self._closed_at = 0, 0.0, 0.0
        self._living: asyncio.Task[None] | None = None
        self._next_look: asyncio.TimerHandle | None = None

    @property
    def waiting_for(self) -> str:
        """Empty unless it is on its way."""
        if self.session and self.session.stage in (Stage.WAITING, Stage.LOADING):
            return self.session.waiting_for
        if not (self.session and self._is_summoned):
            return ""
        return "its platform to stop it first" if self.session.is_hosted else "its last JupyterLab to end"

    @property
    def loses_files(self) -> bool:
        """At each stop. Only its cluster is kept."""
        return isinstance(self.services.room.layout.pools.get(self.definition.spec.pool), DatabricksPoolSpec)

    @property
    def bar(self) -> Allotment | None:
        """The spent budget that keeps it from starting."""
        return self.services.bars.on_tasks([self.definition.spec])

    @property
    def shut_out_by(self) -> Allotment | None:
        return None if self.session and self.session.stage.is_live else self.bar

    @property
    def has_expired(self) -> bool:
        return time.time() >= (self.definition.revision.expires_at or math.inf)

    @property
    def limits(self) -> Limits:
        definition = self.definition
        return limits_at(definition.spec, definition.record.override, definition.revision.expires_at, time.time())

    def event(self, text: str, *, is_warning: bool = False) -> None:
        self.services.journal.event(self.name, text, is_warning=is_warning)

    async def save(self, **changes: Any) -> None:
        self.record = replace(self.record, **changes)
        if not self._removal:  # the name may be another's by now
            await self.services.store.run(notebooks.put, self.record)

    def adopt(self, found: dict[str, Task]) -> None:
        if (seat := self.record.seat) and (task := found.pop(seat.task, None)):
            self.session = Session(self)
            self.session.adopt(seat, task)

    def revise(self, definition: Definition[NotebookSpec]) -> None:
        """Its hours and its expiry change at once. What it runs as changes at its next start."""
        if definition.revision.number != self.definition.revision.number:
            self.failure, self._retry_at = None, 0
        self.definition = definition
        self.reconcile()

    def summon(self, is_afresh: bool = False) -> None:
        """A person's command, which waits for no pause after a failure."""
        if is_afresh and self.session:
            self.session.end()
        self._retry_at, self.door.used_at = 0, time.time()
        self._on_visit()

    def remove(self, refusal: Refusal) -> None:
        self._removal = refusal
        self.reconcile()

    async def leave(self) -> None:
        """Its task goes on, for the next server to find."""
        self._removal = self._removal or refusals.when_stopping()
        self.door.refuse(self._removal)
        self.session = None
        if self._living:
            self._living.cancel()
            await asyncio.wait([self._living], timeout=1)

    def on_ready(self, is_adopted: bool) -> None:
        self.failure, self.starts = None, self.starts + (not is_adopted)

    def on_looked(self, watch: Watch) -> None:
        self.reconcile()
        if not (self.session and self.session.stage is Stage.READY):
            return
        if why := reason_to_end(watch.activity, self.duty, self._closed_at, self.door.tab_seen_at, time.time()):
            self.session.end(why)
        elif not self.duty.floor:
            watch.tell_why_it_stays(self.duty.sleep_after if self.duty.is_open else 0)

    def reconcile(self) -> None:
        now, expires_at = time.time(), self.definition.revision.expires_at or math.inf
        self._update_duty(now)
        if now >= expires_at and not self._removal:
            self._on_expired(self)
        self._heed_the_budgets()
        may_run = self.duty.is_open and now < expires_at and not self._removal
        self._is_summoned &= may_run and not (self.session and self.session.stage.is_live)
        if self.session and not may_run:
            is_let_finish = self.duty.mode is Mode.CLOSED and self.session.stage is not Stage.WAITING
            if self._removal or self.session.is_hosted or not is_let_finish:
                self.session.end()
        elif self.session and self.session.stage is Stage.WAITING and self.session.is_outdated:
            self.session.end()
            self._is_summoned = True
        elif self.session:
            self.session.pass_on_limits()
        is_wanted = self._is_summoned or (self.duty.floor > 0 and not self._is_dismissed)
        if may_run and is_wanted and not self.session and now >= self._retry_at and not self.bar:
            self.session, self._is_summoned, self._is_dismissed = Session(self), False, False
        if self.session and not self._living:
            self._living = asyncio.create_task(self._live(self.session))
        if self._removal and not self.session:
            self.ended.set()
        self.door.refuse(self._refusal(now))
        removal_at = expires_at if now < expires_at else now + _CLOCK_CHECK_SECONDS  # a full disk may refuse it
        self._look_again(now, [self.duty.until, removal_at, self._retry_at])

    def _heed_the_budgets(self) -> None:
        self._is_summoned &= not self.bar
        bar = self.session and self.services.bars.on_tasks([self.session.spec])
        if self.session and bar and (bar.budget.stop_work or self.session.stage is Stage.WAITING):
            self.session.end(f"was stopped, since {bar.cause}")

    def _on_visit(self) -> None:
        self._is_summoned = True
        self.reconcile()

    def _update_duty(self, now: float) -> None:
        before, spec = self.duty.mode, self.definition.spec
        self.duty = duty_at(spec, self.definition.record.override, 0, now)
        if self.duty.mode is before or self._removal:
            return
        self.event(refusals.MODE_WORDS[self.duty.mode])
        self._is_dismissed, self._closed_at = False, now
        self._is_summoned |= self.duty.mode is Mode.IN_HOURS and spec.schedule is not None

    async def _live(self, session: Session) -> None:
        failure, now = await session.live(), time.time()
        self.session, self._living, self.failure = None, None, failure
        self._is_dismissed = session.has_given_way
        is_sound = (
            session.watch is not None and session.seat is not None and now > session.seat.started_at + _SOUND_SECONDS
        )
        self._failures = (0 if is_sound else self._failures) + 1 if failure else 0
        if failure:
            self._is_summoned, self._retry_at = False, now + max(_LEAST_PAUSE, backoff(self._failures))
            self.event(f"failed: {failure.message}", is_warning=True)
        self.reconcile()

    def _refusal(self, now: float) -> Refusal | None:
        if refusal := self._removal or refusals.when_shut(self.name, self.duty, self.definition.spec.schedule):
            return refusal
        if refusal := refusals.when_spent(self.name, self.shut_out_by):
            return refusal
        if (failure := self.failure) is None or now >= self._retry_at:
            return None
        message = f"{self.name} failed. {failure.message} A later visit tries again."
        return lambda: error(
            503, "start_failed", message, self._retry_at - time.time(), output="\n".join(failure.output)
        )

    def _look_again(self, now: float, deadlines: list[float]) -> None:
        if self._next_look:
            self._next_look.cancel()
        soonest = min((at for at in deadlines if at > now), default=math.inf)
        if math.isfinite(soonest) and not self._removal:
            wait = min(max(soonest - now, 0.001), _CLOCK_CHECK_SECONDS)
            self._next_look = asyncio.get_running_loop().call_later(wait, self.reconcile)
