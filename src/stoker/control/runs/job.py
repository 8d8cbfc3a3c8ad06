"""A job's run: prepare, wait for room, start its ranks, and try again where it may."""

import asyncio
import random
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec

from stoker.control.queue import Request
from stoker.control.runs.attempt import Attempt
from stoker.control.runs.idleness import watch_use
from stoker.control.runs.orders import task_id
from stoker.control.runs.outfit import Outfit
from stoker.control.runs.pending import Pending
from stoker.control.runs.progress import Progress, Setback, after_a_failure, after_a_setback, setback_in
from stoker.control.runs.run import Outcome, Run
from stoker.control.runs.starting import make_folders, set_begun_elsewhere, start_elsewhere, start_here
from stoker.control.runs.yielding import give_way, heed_the_budgets, wait_for_a_budget
from stoker.core.cost.budgets import Allotment
from stoker.core.cost.entries import Use
from stoker.core.elsewhere import what_starts
from stoker.core.gpus.footprint import Need
from stoker.core.queue.destinations import destination_of
from stoker.core.queue.requests import Destination
from stoker.core.runs.attempts import code_of, culprit, in_words
from stoker.core.runs.ranks import Rank, ranks_of
from stoker.core.wording import counted
from stoker.pools.interface import StartFailed
from stoker.pools.tasks import Task
from stoker.spec.errors import SpecError
from stoker.spec.project import parse_job
from stoker.spec.runs.job import JobSpec
from stoker.spec.units import format_duration, format_size
from stoker.store.runs import RunRecord

if TYPE_CHECKING:
    from stoker.control.runs.runs import Runs


class _PoolChanged(Exception):
    pass


class JobRun(Run):
    def __init__(self, record: RunRecord, parent: Run | None, runs: "Runs") -> None:
        super().__init__(record, parent, runs)
        self._attempt: Attempt | None = None
        self._pending: Pending | None = None
        self._is_outdated = False  # its pods were stopped before they began, since their pool has changed
        self._held = ExitStack()
        self._preparing = "its environment or image"

    @cached_property
    def spec(self) -> JobSpec:
        return parse_job(self.record.document)

    @cached_property
    def outfit(self) -> Outfit:
        return Outfit(self.runs.services, self.spec.pool, self._ranks, self._held)

    @property
    def tasks(self) -> Iterable[JobSpec]:
        return self.spec.tasks().values()

    @property
    def so_far(self) -> Progress:
        return msgspec.convert(self.record.progress, Progress)

    @property
    def bar(self) -> Allotment | None:
        return self.runs.services.bars.on_tasks(self.tasks)

    @property
    def waiting_for(self) -> str | None:
        progress, ticket = self.so_far, self._attempt and self._attempt.ticket
        if progress.halted_since:
            return f"it to stop, since {progress.halted_since}"
        if progress.seats is None and (bar := self.bar):
            return bar.awaited
        if progress.seats is not None and self.record.state == "queued":
            return self._pending.holdup.reason if self._pending else what_starts(self.outfit.pool_now)
        if progress.seats is not None:
            return f"it to stop, to make room for {progress.preempted_for}" if progress.preempted_for else None
        if progress.retry_at > time.time() and progress.refusals:
            return f"another try{' in the cluster' * bool(self._destination)}, since it {progress.setback}"
        if progress.retry_at > time.time():
            return f"retry {progress.failures} of {self.spec.retries}, since {progress.setback}"
        if ticket:
            return None if ticket.granted.done() else ticket.waiting_for
        return self._preparing

    @property
    def explanation(self) -> str:
        return f"is waiting for {holdup}" if self._pending and (holdup := self._pending.holdup).explanation else ""

    def adopt(self, found: dict[str, Task]) -> None:
        if (seats := self.so_far.seats) is None:
            return
        needs = [
            Need(frozenset(cards), len(cards), rank.spec.gpu.memory) if cards else None
            for rank, cards in zip(self._ranks, seats, strict=True)
        ]
        ticket = self.runs.services.queue.reinstate(self._request(needs), seats, self.so_far.seated_at)
        self._attempt, self.outfit.pool = Attempt(self._ranks, ticket), self.outfit.pool_now
        self._attempt.open_tab(self.runs.services.tabs, self.payer)
        is_running = self.record.state == "running"
        self._attempt.backdate(
            self.so_far.seated_at, Use.BUSY if is_running else Use.STARTING, self.outfit.is_elsewhere
        )
        if is_running:
            ticket.set_begun()
            self._attempt.set_running(self.is_idle)
        for at in range(len(seats)):
            if task := found.pop(task_id(self.record, at), None):
                self._attempt.add(at, task)

    async def work(self) -> Outcome:
        while True:
            try:
                outcome = await self._see_out(self._attempt or await self._start())
            except StartFailed as failure:
                outcome = Outcome(1, str(failure))
            if isinstance(outcome, Outcome) and (outcome.code == 0 or self.so_far.failures >= self.spec.retries):
                tries = f"After {counted(self.so_far.failures + 1, 'attempt')}: "
                return replace(outcome, detail=outcome.detail and tries * bool(self.spec.retries) + outcome.detail)
            await self._queue_again(outcome)

    def mind_the_pools(self) -> None:
        """One that waits asks again, in its old place, for the cards that its pool has now."""
        if self._attempt and self._pending and not self._pending.began_at and self.outfit.has_moved:
            self._is_outdated = True
            self._attempt.stop()
        if self._attempt and not ((ticket := self._attempt.ticket).granted.done() or self.record.is_cancelled):
            with suppress(SpecError):
                if self.outfit.needs(self.record.skips_checks) == ticket.request.needs and not (
                    self.outfit.has_moved or self.bar
                ):
                    return
            self.runs.services.queue.leave(ticket)
            ticket.granted.set_exception(_PoolChanged())

    async def wind_down(self) -> None:
        if self._attempt:
            await self._attempt.let_go()
        self._held.close()
        self.notice = None
        if self.record.attempts:
            await asyncio.to_thread(self.folders.seal_output)

    async def clear_up(self) -> None:
        if self._attempt:
            await self._attempt.remove()

    def progress(self, what: str, done: int, total: int) -> None:
        size = f": {100 * done // total}% of {format_size(total)}" if total else ""
        self._preparing = self.runs.services.secrets.mask.apply(f"its environment or image ({what}{size})")

    def is_idle(self, seconds: float) -> bool:
        return bool(self.notice or (self._attempt and self._attempt.ticket.has_left_cards_unused(seconds)))

    @cached_property
    def _ranks(self) -> list[Rank]:
        return ranks_of(self.spec)

    @property
    def _destination(self) -> Destination | None:
        return destination_of([rank.spec for rank in self._ranks], self.runs.services.room.layout.pools)

    def _request(self, needs: Sequence[Need | None]) -> Request:
        spec, record = self.spec, self.record
        return Request(
            *(self.label, record.owner, tuple(needs), record.created_at, spec.priority),
            duration=spec.timeout and spec.timeout + spec.grace,
            is_preemptible=spec.preemptible,
            was_preempted=self.so_far.was_preempted,
            grace=spec.grace,
            destination=self._destination,
        )

    async def _prepare(self) -> None:
        await (outfit := self.outfit).prepare(self.record, self)
        self.record = replace(self.record, environments=outfit.environments, pins=outfit.pinned(self.record.pins))

    async def _start(self) -> Attempt:
        if (pause := self.so_far.pause_left(self.spec.retry_after, time.time())) > 0:
            await asyncio.sleep(pause)
        async with self.runs.in_turn():
            earlier = [] if self.record.attempts else await self.runs.resumed_by(self.record)
            if not self.outfit.workbenches:
                await self._prepare()
        attempt = await self._take_room()
        make_folders(self, earlier)
        await (start_elsewhere if self.outfit.is_elsewhere else start_here)(self, attempt)
        return attempt

    async def _wait_for_the_pods(self, attempt: Attempt) -> None:
        self._pending = pending = Pending(
            attempt, self.runs.services.crowding, self.event, what_starts(self.outfit.pool)
        )
        try:
            await pending.see_out()
        finally:
            self._pending = None
        if pending.began_at:
            await set_begun_elsewhere(self, attempt, pending.began_at)

    async def _take_room(self) -> Attempt:
        while True:
            while self.outfit.has_moved or self.bar:
                self._attempt = None
                await (self._prepare() if self.outfit.has_moved else wait_for_a_budget(self))
            ticket = self.runs.services.queue.join(
                self._request(self.outfit.needs(self.record.skips_checks)), self._on_queue_news
            )
            self._attempt = attempt = Attempt(self._ranks, ticket)
            with suppress(_PoolChanged):
                await asyncio.shield(ticket.granted)
                attempt.open_tab(self.runs.services.tabs, self.payer)
                return attempt
            await attempt.let_go()

    async def _see_out(self, attempt: Attempt) -> Outcome | Setback:
        if not attempt.is_whole:  # the last server ended while it started them
            return Setback("was stopped by a restart as it began", self.record.state == "running")
        watchers = [asyncio.create_task(give_way(self, attempt))]
        if is_pending := self.record.state == "queued":
            watchers.append(asyncio.create_task(self._wait_for_the_pods(attempt)))
        watchers.append(asyncio.create_task(heed_the_budgets(self, attempt, self._has_begun)))
        if any(attempt.ticket.cards) and self.spec.idle_notice:
            watchers.append(asyncio.create_task(watch_use(attempt, self.spec.idle_notice, self._on_idleness)))
        try:
            ends = await attempt.ends()
            if is_pending:
                await watchers[1]
        finally:
            for watcher in watchers:
                watcher.cancel()
        failed, at = culprit(ends), max(end.at for end in ends)
        if failed is None:
            return Outcome(0, at=at)
        setback = setback_in(
            *(failed, self.so_far),
            has_begun=self.record.state == "running",
            is_outdated=self._is_outdated,
            may_be_lost=self.spec.preemptible and self.outfit.is_elsewhere,
        )
        return setback or Outcome(code_of(failed), in_words(failed, self.spec.timeout), at)

    def _has_begun(self) -> bool:
        return self.record.state == "running" or bool(self._pending and self._pending.began_at)

    async def _queue_again(self, failure: Outcome | Setback) -> None:
        attempt, progress = self._attempt, self.so_far
        if attempt:
            await attempt.let_go()
        if isinstance(failure, Outcome):
            after, news = after_a_failure(progress, failure.detail or "", self.spec.retry_after, time.time())
        else:
            setback = replace(failure, needs_a_pause=not (self._is_outdated or progress.halted_since))
            after, news = after_a_setback(progress, setback, random.random(), time.time())
        self.event(news, is_warning=isinstance(failure, Outcome))
        await self.save(state="queued", cards=(), progress=asdict(after))
        self._attempt, self.notice, self._is_outdated = None, None, False
        if attempt:
            await asyncio.shield(attempt.remove())

    def _on_queue_news(self) -> None:
        if self._attempt and self._attempt.ticket.is_blocked:
            self.event(f"is waiting for {self._attempt.ticket.waiting_for}")

    def _on_idleness(self, is_idle: bool) -> None:
        held, patience = counted(len(self.record.cards), "card"), format_duration(self.spec.idle_notice or 0)
        self.notice = f"holds {held} and has done no work there for {patience}" if is_idle else None
        fix = "Check that it computes on the GPU, or leave `gpu` out"
        self.event(f"{self.notice}. {fix}" if is_idle else "is using its cards again", is_warning=is_idle)
