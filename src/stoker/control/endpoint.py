"""Carries out the lifecycle's decisions for one endpoint."""

import asyncio
import math
from contextlib import suppress
from time import monotonic

from stoker.control.status import Status, WakeTime
from stoker.core.lifecycle import Action, Snapshot, State, Wait, backoff, decide, is_crash_loop
from stoker.gateway.route import Route
from stoker.pools.interface import Observer, Pool, Replica, ReplicaFacts, Revision, StartFailed
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.units import format_duration

_CANNOT_START = "can't start. Its owner can see why in the server's terminal and with `stoker ls`."


class Endpoint:
    def __init__(self, spec: EndpointSpec, pool: Pool, url: str, observer: Observer) -> None:
        self._spec = spec
        self._pool = pool
        self._url = url
        self._observer = observer
        self._news = asyncio.Event()
        self.route = Route(spec.name, spec.hold_timeout, on_demand=self._news.set)
        self._state = State.STARTING
        self._revision: Revision | None = None
        self._replica: Replica | None = None
        self._lost: Replica | None = None
        self._facts: ReplicaFacts | None = None
        self._last_wake: WakeTime | None = None
        self._ready_at = self._retry_at = 0.0
        self._failed_starts = self._unprovoked_exits = 0
        self._failure: str | None = None
        self._shown_traceback = ""

    async def launch(self) -> ReplicaFacts:
        """Fetch the model and start it for the first time. Raises StartFailed."""
        try:
            self.route.waiting_for = "the model's files to be fetched"
            self._revision = await self._pool.prepare(self._spec, self._observer)
            self.route.waiting_for = "the model to load"
            self._observer.event("loading")
            return await self._start()
        except StartFailed as failure:
            self._fail(failure, retry_in=backoff(1))
            raise

    async def run(self) -> None:
        """Keep to the lifecycle until cancelled."""
        while True:
            self._news.clear()
            match decide(self._snapshot(), self._spec, monotonic()):
                case Wait(until):
                    with suppress(TimeoutError):
                        async with asyncio.timeout(until - monotonic() if math.isfinite(until) else None):
                            await self._news.wait()
                case Action.START:
                    await self._wake()
                case Action.SLEEP:
                    await self._sleep()
                case Action.REPLACE_HUNG:
                    await self._replace_hung()
                case Action.REPLACE_LOST:
                    await self._replace_lost()

    def stop_holding(self) -> None:
        """The server is stopping: no request waits for a replica any longer."""
        if self._state is not State.FAILED:
            self.route.refuse("stopping", "The server is stopping.", monotonic())

    def close(self) -> None:
        self.route.detach(503, "stopping", "The server stopped before the model answered.")

    def status(self) -> Status:
        facts = self._facts
        starting = f"waiting for {self.route.waiting_for}" if self._state is State.STARTING else None
        return Status(
            name=self._spec.name,
            kind="endpoint",
            state=self._state,
            url=self._url,
            gpus=list(facts.cards) if facts and self._replica else [],
            device=facts.device if facts else None,
            detail=self._failure or starting or (facts.note if facts else None),
            kernel=facts.kernel if facts else None,
            starts=self.route.starts,
            last_wake=self._last_wake,
            pids=self._revision.pids() if self._revision else dict.fromkeys(["base", "template", "replica"]),
        )

    def _snapshot(self) -> Snapshot:
        return Snapshot(
            state=self._state,
            last_used=self.route.last_used,
            open_requests=self.route.open_requests,
            held_requests=self.route.held_requests,
            last_progress=self.route.last_progress,
            replica_lost=self._replica is not None and self._lost is self._replica,
            retry_at=self._retry_at,
        )

    def _enter(self, state: State) -> None:
        self._state = self.route.state = state
        if state is not State.FAILED:
            self.route.hold()

    async def _start(self) -> ReplicaFacts:
        assert self._revision is not None
        self._enter(State.STARTING)
        began, limit = monotonic(), self._spec.start_timeout
        try:
            async with asyncio.timeout(limit if math.isfinite(limit) else None):
                replica = await self._revision.start()
        except TimeoutError:
            message = (
                f"The model was not ready after {format_duration(limit)}. If it needs longer, raise --start-timeout."
            )
            raise StartFailed(message) from None

        def on_lost() -> None:
            if replica is self._replica:
                self._lost = replica
                self._news.set()

        self._replica, self._facts = replica, replica.facts
        await self.route.attach(replica.requests, replica.facts.batch, on_lost)
        self._ready_at = monotonic()
        self._last_wake = WakeTime(replica.facts.origin, self._ready_at - began, replica.facts.phases)
        self._failed_starts, self._failure, self._shown_traceback = 0, None, ""
        self._enter(State.RUNNING)
        return replica.facts

    async def _wake(self) -> None:
        began = monotonic()
        try:
            await self._start()
        except StartFailed as failure:
            self._failed_starts += 1
            self._fail(failure, retry_in=backoff(self._failed_starts))
        else:
            self._observer.event(f"awake in {format_duration(monotonic() - began)}")

    def _fail(self, failure: StartFailed, retry_in: float) -> None:
        if failure.traceback != self._shown_traceback:
            for line in failure.traceback.splitlines():
                self._observer.output(line)
        if str(failure) != self._failure:
            # A traceback ends with the message already.
            self._observer.event("failed to load" if failure.traceback else f"failed: {failure}")
        self._failure, self._shown_traceback = str(failure), failure.traceback
        self._retry_at = monotonic() + retry_in
        self._enter(State.FAILED)
        self.route.refuse("start_failed", f"{self._spec.name} {_CANNOT_START}", self._retry_at)

    async def _stop_replica(self) -> str:
        how = await self._replica.stop() if self._replica else ""
        self._replica = None
        return how

    async def _sleep(self) -> None:
        # Nothing is awaited between the snapshot that found no work and this, so no request can slip in.
        self.close()
        await self._stop_replica()
        self._enter(State.SLEEPING)
        self._observer.event(f"asleep after {format_duration(self._spec.sleep_after)} idle")

    async def _replace_hung(self) -> None:
        silence = f"gave no answer for {format_duration(self._spec.predict_timeout)}"
        self.route.detach(504, "model_hung", f"The model {silence}, and is being replaced.")
        self._observer.event(f"the model {silence}; replacing it (--predict-timeout sets the limit)")
        await self._stop_replica()
        self._enter(State.STARTING)

    async def _replace_lost(self) -> None:
        provoked = self.route.last_progress is not None or self.route.last_used > self._ready_at
        how = await self._stop_replica()
        self.route.detach(502, "model_crashed", f"The model's process {how} before it answered, and is being replaced.")
        self._unprovoked_exits = 0 if provoked else self._unprovoked_exits + 1
        if is_crash_loop(self._unprovoked_exits, monotonic() - self._ready_at):
            failure = StartFailed(f"The model's process keeps ending soon after it starts. Last time it {how}.")
            self._fail(failure, retry_in=backoff(self._unprovoked_exits))
        else:
            self._observer.event(f"the model's process {how}; replacing it")
            self._enter(State.STARTING)
