"""One JupyterLab, from its environment and its place in the queue until its cards are free again."""

import asyncio
import secrets
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from stoker.control.journal import Reporter
from stoker.control.notebooks import launching
from stoker.control.notebooks.asking import until_it_answers
from stoker.control.notebooks.endings import Failure, event_for, failure_of
from stoker.control.notebooks.lodging import Lodging
from stoker.control.notebooks.places import cards_elsewhere, make_folders, order_of
from stoker.control.notebooks.referring import refer_visitors
from stoker.control.notebooks.watch import Watch
from stoker.control.queue import Request, Ticket
from stoker.control.runs.attempt import Attempt
from stoker.control.runs.preparing import prepare
from stoker.core.cost.entries import Use
from stoker.core.elsewhere import what_starts
from stoker.core.endpoints.lifecycle import Stage
from stoker.core.gpus.footprint import Need
from stoker.core.notebook_activity import idleness, time_between_looks
from stoker.core.queue.destinations import destination_of
from stoker.core.queue.requests import Destination
from stoker.core.runs.ranks import Rank
from stoker.core.wording import listed
from stoker.pools.interface import StartFailed
from stoker.pools.tasks import Ending, Hosted, Task, Workbench
from stoker.spec.errors import SpecError
from stoker.spec.notebook import NotebookSpec
from stoker.spec.places.platform import PlatformPoolSpec
from stoker.store.notebooks import Seat
from stoker.store.schema import StoreError

if TYPE_CHECKING:
    from stoker.control.notebooks.notebook import Notebook


class Session:
    def __init__(self, notebook: "Notebook") -> None:
        self.stage = Stage.WAITING
        self.seat: Seat | None = None
        self.attempt: Attempt | None = None
        self.watch: Watch | None = None
        self.lodging: Lodging | None = None
        self.is_hosted = False  # it runs on a platform, which alone can tell whether it is idle
        self.has_given_way = False  # so its hours must not start it again at once
        self._notebook, self._services = notebook, notebook.services
        self._definition = notebook.definition
        self._pool = launching.pool_elsewhere(self._definition.spec, self._services.room.layout.pools)
        self._preparing = "its image" if self._definition.spec.is_in_a_container else "its environment"
        self._progress = ""
        self._held = ExitStack()
        self._working: asyncio.Task[None] | None = None
        self._ending_event = ""

    @property
    def is_outdated(self) -> bool:
        """Whether it would be started in another way now."""
        own, newest = self._definition.revision, self._notebook.definition.revision
        pool = launching.pool_elsewhere(self._definition.spec, self._services.room.layout.pools)
        if self.stage is Stage.WAITING and pool != self._pool:
            return True  # the change may be what its pod waits for
        if self.seat:
            return self.seat.recipe != launching.recipe_of(newest)
        return (launching.recipe_of(own), own.expires_at) != (launching.recipe_of(newest), newest.expires_at)

    @property
    def spec(self) -> NotebookSpec:
        """As it was started."""
        return self._definition.spec

    @property
    def waiting_for(self) -> str:
        if self.attempt is None:
            return self._preparing + f" ({self._progress})" * bool(self._progress)
        if self.lodging and self.lodging.holdup:
            return str(self.lodging.holdup).removesuffix(".")
        return f"{self.noun} to start" if self.attempt.ticket.granted.done() else self.attempt.ticket.waiting_for

    @property
    def noun(self) -> str:
        return f"its {what_starts(self._pool)} notebook" if isinstance(self._pool, PlatformPoolSpec) else "JupyterLab"

    @property
    def is_blocked(self) -> bool:
        hindered = (self.lodging and self.lodging.holdup) or (self.attempt and self.attempt.ticket)
        return bool(self.stage is Stage.WAITING and hindered and hindered.is_blocked)

    def adopt(self, seat: Seat, task: Task) -> None:
        need = Need(frozenset(seat.cards), len(seat.cards), seat.share) if seat.cards else None
        request = self._request(need, seat.cluster, seat.started_at, seat.expires_at)
        ticket = self._services.queue.reinstate(request, (seat.cards,), seat.started_at)
        self.seat, self.stage, self.attempt = seat, Stage.LOADING, Attempt([self._rank], ticket)
        self.attempt.add(0, task)
        self.attempt.open_tab(self._services.tabs, self._definition.record.payer)
        self.attempt.backdate(seat.started_at, Use.IDLE if seat.has_answered else Use.STARTING, seat.is_elsewhere)
        if seat.is_elsewhere and not seat.has_answered:
            self.stage = Stage.WAITING
        elif seat.has_answered and not seat.is_elsewhere:  # so it may be at work, however silent it is now
            self._let_in(task, seat)

    def end(self, event: str = "") -> None:
        """`event` is recorded once its cards are free."""
        if self.stage is not Stage.LEAVING:
            self.stage, self._ending_event = Stage.LEAVING, event
            self._notebook.door.disconnect()
            if self._working:
                self._working.cancel()

    def pass_on_limits(self) -> None:
        for task in self.attempt.tasks if self.attempt and self.stage is not Stage.LEAVING else ():
            if isinstance(task, Hosted):
                task.keep_to(self._notebook.limits)

    async def live(self) -> Failure | None:
        """If this is cancelled, its task goes on, for the next server to find."""
        journal, name = self._services.journal, self._notebook.name
        log_began_at = 0 if self.attempt else (await journal.lines(name, None, 0))[1]
        problem = None if self.stage is Stage.LEAVING else await self._problem()
        self.end()
        if self.attempt:
            await self.attempt.let_go()
            await self.attempt.remove()
        self._held.close()
        with suppress(StoreError):  # a seat whose task is gone means nothing
            await self._notebook.save(seat=None)
        if self._ending_event:
            self._notebook.event(self._ending_event)
        return None if problem is None else await failure_of(journal, name, problem, log_began_at)

    @property
    def _rank(self) -> Rank:
        return Rank("", self._definition.spec, True)

    def _request(self, need: Need | None, to: Destination | None, now: float, expires_at: float | None) -> Request:
        record, duration = self._definition.record, expires_at and expires_at - now + launching.GRACE_SECONDS
        return Request(record.name, record.owner, (need,), now, duration=duration, is_notebook=True, destination=to)

    async def _problem(self) -> str | None:
        self._working = working = asyncio.create_task(self._work())
        try:
            await asyncio.wait([working])
        finally:
            working.cancel()
        failure = None if working.cancelled() else working.exception()
        if failure is None or isinstance(failure, SpecError | StartFailed | StoreError):
            return str(failure) if failure else None
        asyncio.get_running_loop().call_exception_handler({"message": self._notebook.name, "exception": failure})
        return f"Stoker itself failed: {failure!r}"

    async def _work(self) -> None:
        prepared = None
        while True:
            if not (attempt := self.attempt):
                prepared = prepared or await self._prepare()  # once, as it learns how its image can be had
                attempt = await self._start(*prepared)
            ending = await self._attend(attempt, is_adopted=prepared is None)
            if ending.cause != "displaced" or self.stage is not Stage.WAITING:
                event = event_for(ending, self.is_hosted)
                self.has_given_way = ending.cause == "exited"
                return self.end(event)
            await attempt.let_go()
            await attempt.remove()
            self.attempt = self.lodging = None

    async def _attend(self, attempt: Attempt, is_adopted: bool) -> Ending:
        ending = asyncio.create_task(attempt.tasks[0].ending())
        serving = asyncio.create_task(self._serve(attempt, is_adopted))
        try:
            await asyncio.wait([ending, serving], return_when=asyncio.FIRST_COMPLETED)
            if not ending.done():
                serving.result()  # it returns only for a pod that never began
            return await ending
        finally:
            ending.cancel()
            serving.cancel()

    async def _prepare(self) -> tuple[Workbench, Need | None]:
        name, spec, revision = self._notebook.name, self._definition.spec, self._definition.revision
        if not self._pool:
            launching.require_jupyter(spec)
        reporter = Reporter(name, self._services.journal, self._on_progress)
        spec = spec if isinstance(self._pool, PlatformPoolSpec) else launching.with_jupyter(spec)
        what = (spec, name, revision.pins, revision.folder, revision.skips_checks)
        workbench, need = await prepare(self._services, *what, reporter)
        self._held.callback(workbench.release)
        self._services.journal.flush()  # before its task writes to the same log
        return workbench, need

    async def _start(self, workbench: Workbench, need: Need | None) -> Attempt:
        notebook, spec, revision = self._notebook, self._definition.spec, self._definition.revision
        pins = replace(revision.pins, image=workbench.images)
        learnt = replace(revision.learnt, environment=workbench.environment)
        notebook.registry.note_learnt(replace(revision, pins=pins, learnt=learnt))
        cluster = destination_of([spec], {spec.pool: self._pool}) if self._pool else None
        request = self._request(need, cluster, time.time(), revision.expires_at)
        ticket = self._services.queue.join(request, self._on_queue_news)
        self.attempt = attempt = Attempt([self._rank], ticket)
        await asyncio.shield(ticket.granted)
        attempt.open_tab(self._services.tabs, self._definition.record.payer)
        self.stage = Stage.WAITING if self._pool else Stage.LOADING
        ports = attempt.held.enter_context(self._services.tasks.take_ports(len(spec.ports) + 1))
        port = next(port for port in ports if port not in spec.ports)
        self.seat = seat = Seat(
            task=f"notebook-{secrets.token_hex(8)}",
            recipe=launching.recipe_of(revision),
            port=port,
            other_ports=spec.ports,
            cards=ticket.cards[0],
            share=spec.gpu.memory,
            started_at=time.time(),
            expires_at=revision.expires_at,
            pins=pins,
            environment=workbench.environment,
            cluster=cluster,
            pool_kind=self._pool.kind if self._pool else "local",
        )
        await make_folders(notebook, spec, seat, self._pool)
        await notebook.save(seat=seat)
        await attempt.start([(workbench, order_of(notebook, spec, seat, self._pool))])
        attempt.held.close()
        return attempt

    async def _serve(self, attempt: Attempt, is_adopted: bool) -> None:
        assert self.seat is not None
        notebook, task, ticket = self._notebook, attempt.tasks[0], attempt.ticket
        if self.seat.is_elsewhere and not await self._until_it_has_begun(task, ticket):
            return None
        attempt.note_pids()
        seat = self.seat
        if isinstance(task, Hosted):
            await notebook.save(seat=replace(seat, has_answered=True))
            self.stage, self.is_hosted = Stage.READY, True
            attempt.set_running(lambda _: False)
            return await refer_visitors(notebook, task, is_adopted)
        if not seat.has_answered:
            await until_it_answers(task, seat, notebook.record.inner_token)
            await notebook.save(seat=replace(seat, has_answered=True))
        if self.stage is not Stage.READY:
            self._let_in(task, seat)
        self.watch = watch = Watch(task, ticket, seat, notebook.door, notebook.record.inner_token, notebook.event)
        attempt.set_running(lambda _: ticket.idle_since is not None)
        on_cards = f" on {listed(seat.cards or seat.gpus)}" * bool(seat.cards or seat.gpus)
        notebook.event(f"{'was found running' if is_adopted else 'started'}{on_cards}")
        notebook.on_ready(is_adopted)
        ports = dict(task.ports)
        while True:
            if task.ports != ports and task.ports.get(seat.port):  # its machine was out of reach for long
                ports = dict(task.ports)
                notebook.door.disconnect()
                self._let_in(task, seat)
            if for_whom := await watch.look():
                self.has_given_way = True
                self.end(f"went to sleep to make room for {for_whom}: {idleness(watch.activity, time.time())}")
            notebook.on_looked(watch)
            await asyncio.wait([ticket.evicted], timeout=time_between_looks(notebook.duty.sleep_after))

    async def _until_it_has_begun(self, task: Task, ticket: Ticket) -> bool:
        self.lodging = Lodging(ticket, self._services.crowding, self._notebook.event, what_starts(self._pool))
        if not await self.lodging.move_in(task, self._held):
            return False
        assert self.seat is not None
        self.stage = Stage.LOADING
        if not self.seat.has_answered:  # its time to start counts from now
            self.seat = replace(self.seat, started_at=time.time(), gpus=cards_elsewhere(task, self.seat, self._pool))
        return True

    def _let_in(self, task: Task, seat: Seat) -> None:
        self.stage, others = Stage.READY, {port: task.ports.get(port, 0) for port in seat.other_ports}
        self._notebook.door.connect(task.ports.get(seat.port, 0), others)

    def _on_progress(self, text: str) -> None:
        self._progress = text.partition(": ")[2] or text

    def _on_queue_news(self) -> None:
        if self.attempt and self.attempt.ticket.is_blocked:
            self._notebook.event(f"is waiting for {self.attempt.ticket.waiting_for}")
