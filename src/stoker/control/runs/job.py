"""A job's run: prepare, wait for room, start its ranks, and try again where it may."""

import asyncio
import random
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from stoker.control.queue import Request
from stoker.control.runs.attempt import Attempt
from stoker.control.runs.idleness import watch_use
from stoker.control.runs.orders import orders_for, orders_in_a_cluster, task_id
from stoker.control.runs.pending import Pending
from stoker.control.runs.preparing import need_of, prepare
from stoker.control.runs.progress import Progress, Setback, after_a_failure, after_a_setback
from stoker.control.runs.run import Outcome, Run, label_of
from stoker.core.attempts import code_of, culprit, in_words, pause_before_asking_again, pause_before_retry
from stoker.core.cards import cards_in_pod
from stoker.core.cost.budgets import Allotment
from stoker.core.cost.entries import Use
from stoker.core.dispatch import destination_of, gpus_of
from stoker.core.elsewhere import what_starts
from stoker.core.footprint import Need
from stoker.core.ranks import Rank, ports_needed, ranks_of
from stoker.core.requests import Destination
from stoker.core.wording import counted, listed
from stoker.pools.interface import StartFailed
from stoker.pools.tasks import Task, Workbench
from stoker.spec.errors import SpecError
from stoker.spec.job import JobSpec
from stoker.spec.pool import PoolSpec
from stoker.spec.project import parse_job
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
        self._workbenches: list[Workbench] = []  # each rank's
        self._pool: PoolSpec | None = None  # as it was when those were prepared
        self._pending: Pending | None = None
        self._is_outdated = False  # its pods were stopped before they began, since their pool has changed
        self._held = ExitStack()
        self._preparing = "its environment or image"

    @cached_property
    def spec(self) -> JobSpec:
        return parse_job(self.record.document)

    @property
    def tasks(self) -> Iterable[JobSpec]:
        return self.spec.tasks().values()

    @property
    def waiting_for(self) -> str | None:
        progress, ticket = self._progress, self._attempt and self._attempt.ticket
        if progress.halted_since:
            return f"it to stop, since {progress.halted_since}"
        if progress.seats is None and (bar := self._bar):
            return bar.awaited
        if progress.seats is not None and self.record.state == "queued":
            return self._pending.holdup.reason if self._pending else what_starts(self._pool_now)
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
        if (seats := self._progress.seats) is None:
            return
        needs = [
            Need(frozenset(cards), len(cards), rank.spec.gpu.memory) if cards else None
            for rank, cards in zip(self._ranks, seats, strict=True)
        ]
        ticket = self.runs.services.queue.reinstate(self._request(needs), seats, self._progress.seated_at)
        self._attempt, self._pool = Attempt(self._ranks, ticket), self._pool_now
        self._attempt.open_tab(self.runs.services.tabs, self.payer)
        is_running = self.record.state == "running"
        self._attempt.backdate(self._progress.seated_at, Use.BUSY if is_running else Use.STARTING, self._is_elsewhere)
        if is_running:
            ticket.set_begun()
            self._attempt.set_running(self._is_idle)
        for at in range(len(seats)):
            if task := found.pop(task_id(self.record, at), None):
                self._attempt.add(at, task)

    async def work(self) -> Outcome:
        while True:
            try:
                outcome = await self._see_out(self._attempt or await self._start())
            except StartFailed as failure:
                outcome = Outcome(1, str(failure))
            if isinstance(outcome, Outcome) and (outcome.code == 0 or self._progress.failures >= self.spec.retries):
                tries = f"After {counted(self._progress.failures + 1, 'attempt')}: "
                return replace(outcome, detail=outcome.detail and tries * bool(self.spec.retries) + outcome.detail)
            await self._queue_again(outcome)

    def mind_the_pools(self) -> None:
        """One that waits asks again, in its old place, for the cards that its pool has now."""
        if self._attempt and self._pending and not self._pending.began_at and self._has_moved:
            self._is_outdated = True
            self._attempt.stop()
        if self._attempt and not ((ticket := self._attempt.ticket).granted.done() or self.record.is_cancelled):
            with suppress(SpecError):
                if self._needs() == ticket.request.needs and not (self._has_moved or self._bar):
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

    @cached_property
    def _ranks(self) -> list[Rank]:
        return ranks_of(self.spec)

    @property
    def _progress(self) -> Progress:
        return msgspec.convert(self.record.progress, Progress)

    @property
    def _pool_now(self) -> PoolSpec | None:
        return self.runs.services.room.layout.pools.get(self.spec.pool)

    @property
    def _bar(self) -> Allotment | None:
        return self.runs.services.bars.on_tasks(self.tasks)

    @property
    def _destination(self) -> Destination | None:
        return destination_of([rank.spec for rank in self._ranks], self.runs.services.room.layout.pools)

    @property
    def _is_elsewhere(self) -> bool:
        return self._pool is not None and self._pool.kind != "local"

    @property
    def _has_moved(self) -> bool:
        """Whether what was prepared is of no use any more."""
        before, now = self._pool, self._pool_now
        return bool(before and now and before != now and {before.kind, now.kind} != {"local"})

    def _progress_with(self, **changes: Any) -> dict[str, Any]:
        return asdict(replace(self._progress, **changes))

    def _request(self, needs: Sequence[Need | None]) -> Request:
        spec, record = self.spec, self.record
        return Request(
            *(self.label, record.owner, tuple(needs), record.created_at, spec.priority),
            duration=spec.timeout and spec.timeout + spec.grace,
            is_preemptible=spec.preemptible,
            was_preempted=self._progress.was_preempted,
            grace=spec.grace,
            destination=self._destination,
        )

    async def _prepare(self) -> None:
        record, made, self._pool = self.record, list[Workbench](), self._pool_now
        for at, rank in enumerate(self._ranks):
            if at and rank.spec == self._ranks[at - 1].spec:
                made.append(made[-1])
                continue
            what = (rank.spec, record.name, record.pins, record.folder, record.skips_checks)
            made.append((await prepare(self.runs.services, *what, self))[0])
            self._held.callback(made[-1].release)
        self._workbenches = made
        environments = tuple(dict.fromkeys(each.environment for each in made if each.environment))
        self.record = replace(self.record, environments=environments, pins=replace(record.pins, image=made[0].images))

    async def _start(self) -> Attempt:
        progress = self._progress
        if (pause := progress.retry_at - time.time()) > 0:
            longest = pause_before_retry(self.spec.retry_after, progress.failures)
            await asyncio.sleep(
                min(pause, pause_before_asking_again(progress.refusals, 1) if progress.refusals else longest)
            )
        async with self.runs.in_turn():
            earlier = [] if self.record.attempts else await self.runs.resumed_by(self.record)
            if not self._workbenches:
                await self._prepare()
        attempt = await self._take_room()
        self._make_folders(earlier)
        await (self._start_elsewhere if self._is_elsewhere else self._start_here)(attempt)
        return attempt

    async def _start_here(self, attempt: Attempt) -> None:
        seats, now = attempt.ticket.cards, time.time()
        cards = tuple(dict.fromkeys(card for seat in seats for card in seat))
        ports = attempt.held.enter_context(self.runs.services.tasks.take_ports(ports_needed(self.spec)))
        await self.save(
            state="running",
            started_at=self.record.started_at or now,
            attempts=self.record.attempts + 1,
            cards=cards,
            progress=self._progress_with(seats=seats, seated_at=now),
        )
        await attempt.start(list(zip(self._workbenches, orders_for(self, self.spec, seats, ports), strict=True)))
        attempt.set_running(self._is_idle)
        self._tell_of_the_start()

    async def _start_elsewhere(self, attempt: Attempt) -> None:
        """It stays queued until its command runs."""
        progress = self._progress_with(seats=attempt.ticket.cards, seated_at=time.time())
        await self.save(attempts=self.record.attempts + (not self._progress.refusals), progress=progress)
        if attempt.ticket.request.destination:
            orders = orders_in_a_cluster(self, self.spec)
        else:
            ports = attempt.held.enter_context(self.runs.services.tasks.take_ports(ports_needed(self.spec)))
            orders = orders_for(self, self.spec, attempt.ticket.cards, ports)
        await attempt.start(list(zip(self._workbenches, orders, strict=True)))

    async def _wait_for_the_pods(self, attempt: Attempt) -> None:
        self._pending = pending = Pending(attempt, self.runs.services.crowding, self.event, what_starts(self._pool))
        try:
            await pending.see_out()
        finally:
            self._pending = None
        if pending.began_at:
            attempt.set_running(self._is_idle, pending.began_at)
            is_simulated = bool(self._pool and self._pool.simulate_gpus)
            pods = ((task.pod, gpus_of(rank.spec)) for rank, task in zip(self._ranks, attempt.tasks, strict=True))
            cards = tuple(card for pod, count in pods if pod for card in cards_in_pod(pod, count, is_simulated))
            seated = tuple(dict.fromkeys(card for seat in attempt.ticket.cards for card in seat))
            pins = (
                replace(self.record.pins, image=self._workbenches[0].images) if self._workbenches else self.record.pins
            )
            await self.save(
                state="running", started_at=self.record.started_at or pending.began_at, cards=seated or cards, pins=pins
            )
            self._tell_of_the_start()
            if cards and self.spec.idle_notice and "idle_notice" in self.record.document:
                self.event("gets no `idle_notice`, since the server can't read a cluster's cards")

    def _tell_of_the_start(self) -> None:
        cards, again = self.record.cards, f", attempt {self.record.attempts}" * (self.record.attempts > 1)
        self.event(f"started{f' on {listed(cards)}' * bool(cards)}{again}")

    def _needs(self) -> tuple[Need | None, ...]:
        """Raises SpecError."""
        layout, pairs = self.runs.services.room.layout, zip(self._ranks, self._workbenches, strict=True)
        return tuple(need_of(rank.spec, workbench, self.record.skips_checks, layout) for rank, workbench in pairs)

    async def _take_room(self) -> Attempt:
        while True:
            while self._has_moved or self._bar:
                self._attempt = None
                await (self._prepare() if self._has_moved else self._wait_for_a_budget())
            ticket = self.runs.services.queue.join(self._request(self._needs()), self._on_queue_news)
            self._attempt = attempt = Attempt(self._ranks, ticket)
            with suppress(_PoolChanged):
                await asyncio.shield(ticket.granted)
                attempt.open_tab(self.runs.services.tabs, self.payer)
                return attempt
            await attempt.let_go()

    async def _wait_for_a_budget(self) -> None:
        if bar := self._bar:
            self.event(f"is waiting for {bar.awaited}")
        while self._bar:
            await self.runs.services.bars.next_change()

    def _make_folders(self, earlier: list[RunRecord]) -> None:
        """A resumed run that ended before it started has left the checkpoint with the one before it."""
        places = [self.folders, *(self.runs.folders_of(each.id) for each in earlier)]
        holder = next((each for each in places if each.checkpoint.is_dir()), None)
        try:
            self.folders.make(holder)
        except OSError as error:
            raise StartFailed(f"Its folders can't be made: {error}. Check the server's disk.") from None
        if not holder and (ran := next((each for each in earlier if each.attempts), None)):
            self.output(f"It starts with no checkpoint, since another run has taken over that of {label_of(ran)}.")

    async def _see_out(self, attempt: Attempt) -> Outcome | Setback:
        if not attempt.is_whole:  # the last server ended while it started them
            return Setback("was stopped by a restart as it began", self.record.state == "running")
        watchers = [asyncio.create_task(self._give_way(attempt))]
        if is_pending := self.record.state == "queued":
            watchers.append(asyncio.create_task(self._wait_for_the_pods(attempt)))
        watchers.append(asyncio.create_task(self._heed_the_budgets(attempt)))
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
        has_begun = self.record.state == "running"
        if self._progress.preempted_for and failed.cause != "timed_out":
            return Setback(f"was stopped to make room for {self._progress.preempted_for}")
        if self._progress.halted_since and failed.cause != "timed_out":
            return Setback(
                f"was {'stopped' if has_begun else 'withdrawn'}, since {self._progress.halted_since}", has_begun
            )
        if self._is_outdated and failed.cause == "stopped":
            return Setback("was withdrawn, as its pool has changed", has_begun)
        if failed.cause == "displaced":
            return Setback(failed.explanation, has_begun)
        if failed.cause == "lost" and self.spec.preemptible and self._is_elsewhere:
            return Setback(f"was lost ({failed.explanation.rstrip('.')})", has_begun)
        return Outcome(code_of(failed), in_words(failed, self.spec.timeout), at)

    async def _give_way(self, attempt: Attempt) -> None:
        if not self._progress.preempted_for:
            for_whom = await asyncio.shield(attempt.ticket.evicted)
            await self.save(progress=self._progress_with(preempted_for=for_whom))
        attempt.stop()

    async def _heed_the_budgets(self, attempt: Attempt) -> None:
        """One that still waits for a node or a machine is new work, so any spent budget withdraws it."""
        while not self._progress.halted_since:
            has_begun = self.record.state == "running" or bool(self._pending and self._pending.began_at)
            if (bar := self._bar) and (bar.budget.stop_work or not has_begun):
                await self.save(progress=self._progress_with(halted_since=bar.cause))
            else:
                await self.runs.services.bars.next_change()
        attempt.stop()

    async def _queue_again(self, failure: Outcome | Setback) -> None:
        attempt, progress = self._attempt, self._progress
        if attempt:
            await attempt.let_go()
        if isinstance(failure, Outcome):
            after, news = after_a_failure(progress, failure.detail or "", self.spec.retry_after, time.time())
        else:
            setback = replace(failure, needs_a_pause=not (self._is_outdated or progress.halted_since))
            after, news = after_a_setback(progress, setback, random.random(), time.time())
        self.event(news)
        await self.save(state="queued", cards=(), progress=asdict(after))
        self._attempt, self.notice, self._is_outdated = None, None, False
        if attempt:
            await asyncio.shield(attempt.remove())

    def _on_queue_news(self) -> None:
        if self._attempt and self._attempt.ticket.is_blocked:
            self.event(f"is waiting for {self._attempt.ticket.waiting_for}")

    def _is_idle(self, seconds: float) -> bool:
        return bool(self.notice or (self._attempt and self._attempt.ticket.has_left_cards_unused(seconds)))

    def _on_idleness(self, is_idle: bool) -> None:
        held, patience = counted(len(self.record.cards), "card"), format_duration(self.spec.idle_notice or 0)
        self.notice = f"holds {held} and has done no work there for {patience}" if is_idle else None
        fix = "Check that it computes on the GPU, or leave `gpu` out"
        self.event(f"{self.notice}. {fix}" if is_idle else "is using its cards again")
