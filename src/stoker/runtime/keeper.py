"""Keeps one replica behind a route. How many containers run, and when, is the platform's to decide."""

import asyncio
from time import monotonic

from stoker.background import wait_at_most
from stoker.core.endpoints.lifecycle import is_crash_loop
from stoker.gateway.answers import error
from stoker.gateway.link import Link
from stoker.gateway.route import Route
from stoker.pools.interface import Observer, StartFailed
from stoker.pools.local.build import LocalBuild, LocalReplica
from stoker.spec.units import format_duration, unless_never

LOADING = "loading"  # not the gateway's "starting", which counts as ready since it holds requests
STOPPING = error(503, "stopping", "The server is stopping.", 1)


class Keeper:
    def __init__(self, build: LocalBuild, route: Route, observer: Observer) -> None:
        self._build, self._spec = build, build.spec
        self._route = route
        self._observer = observer
        self._news = asyncio.Event()

    async def run(self) -> None:
        """Until it is cancelled. Raises StartFailed, so that the platform sees the container fail."""
        unprovoked_exits = 0
        while True:
            began = monotonic()
            replica = await self._start()
            ready_at = monotonic()
            how, was_provoked = await self._serve(replica, ready_at - began)
            unprovoked_exits = 0 if was_provoked else unprovoked_exits + 1
            if is_crash_loop(unprovoked_exits, monotonic() - ready_at):
                raise StartFailed(f"The model's process keeps ending soon after it starts. Last time it {how}.")
            self._observer.event(f"the model's process {how}; replacing it")

    async def _start(self) -> LocalReplica:
        began, limit, cards = monotonic(), self._spec.start_timeout, self._build.cards
        try:
            async with asyncio.timeout(unless_never(limit)):
                replica = await self._build.start(
                    tuple(card.id for card in cards), self._spec.gpu.memory, lambda _: None
                )
        except TimeoutError:
            message = f"The model was not ready after {format_duration(limit)}."
            raise StartFailed(f"{message} If it needs longer, raise `start_timeout` and build again.") from None
        facts = replica.facts
        where = "the CPU" if facts.device == "cpu" else ", ".join(map(str, cards))
        note = f" ({facts.note})" if facts.note else ""
        self._observer.event(f"ready in {format_duration(monotonic() - began)}, on {where}{note}")
        return replica

    async def _serve(self, replica: LocalReplica, seconds: float) -> tuple[str, bool]:
        """How the replica ended, and whether a request may be to blame."""
        route, link, parting = self._route, Link(replica.facts.batch, self._news.set), STOPPING
        await link.connect(replica.requests)
        route.welcome(link, replica.facts.origin, seconds)
        self._change_state(LOADING, "running")
        route.publish([link], [], 0)
        try:
            has_hung = await self._until_it_fails(link)
            self._change_state("running", LOADING)
            route.publish([], [], 0)
            how = await replica.stop()
            if has_hung:
                how = f"gave no answer for {format_duration(self._spec.predict_timeout)}"
            status, code = (504, "model_hung") if has_hung else (502, "model_crashed")
            parting = error(status, code, f"The model's process {how}, and is being replaced.")
            return how, link.last_progress > 0
        finally:
            route.links.discard(link)
            link.close(parting)

    async def _until_it_fails(self, link: Link) -> bool:
        """True if it hangs, and False if it is lost."""
        while not link.is_lost and (link.is_admitting or link.owed):
            silence = monotonic() - link.last_progress if link.owed else 0
            if silence >= self._spec.predict_timeout:
                return True
            self._news.clear()
            await wait_at_most(unless_never(self._spec.predict_timeout - silence), self._news)
        return False

    def _change_state(self, before: str, after: str) -> None:
        """A route that is stopping stays so."""
        if self._route.state == before:
            self._route.state = after
