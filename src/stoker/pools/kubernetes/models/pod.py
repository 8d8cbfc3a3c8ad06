"""One agent's pod, from the moment that it is asked for until it has gone."""

import asyncio
import math
from collections.abc import Callable
from contextlib import closing, suppress
from time import monotonic

from stoker.core.holdup import Holdup
from stoker.core.pods.draft import Draft
from stoker.core.pods.endings import Ending, imposed_on
from stoker.pools.agents.agent import Agent, Refused
from stoker.pools.interface import PodLost, StartFailed
from stoker.pools.kubernetes.api import ClusterError, Tunnel
from stoker.pools.kubernetes.models.drafting import PORT
from stoker.pools.kubernetes.pods.launching import (
    EARLY_PAUSE,
    EARLY_SECONDS,
    OnHoldup,
    clear_away,
    ending,
    launch,
    see_off,
    until_placed,
)
from stoker.pools.kubernetes.pods.seating import Seating
from stoker.pools.kubernetes.sites import Site
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.worker.messages import Failed

_GREETING_SECONDS = 8
_API_SECONDS = 4
_UNREACHABLE_SECONDS = 15  # while the API answers. Then it is the pod or its node that is at fault


class AgentPod:
    def __init__(
        self, site: Site, pool: KubernetesPoolSpec, name: str, token: str, on_change: Callable[["AgentPod"], None]
    ) -> None:
        """`on_change` is called when it comes up, has new readings, or ends."""
        self.site, self.pool, self.name = site, pool, name
        self.agent = Agent(token, lambda: on_change(self), self._on_leaving)
        self.seating = Seating(site, name)
        self.is_up = False  # it has answered, though it may be out of reach now
        self.failure: StartFailed | None = None
        self.running_at = math.inf  # as the cluster has told, or its answer has shown
        self._on_change = on_change
        self._holdup: Holdup | None = None
        self._listeners: list[OnHoldup] = []
        self._news = asyncio.Event()
        self._is_told_to_run = asyncio.Event()

    def run(self, draft: Draft | None) -> None:
        """With no draft, it is there already."""
        self.is_adopted = draft is None
        self.task = asyncio.create_task(self._live(draft))

    async def ready(self, on_holdup: OnHoldup) -> None:
        """Raises StartFailed."""
        self._listeners.append(on_holdup)
        try:
            if self._holdup:
                on_holdup(self._holdup)
            while not (self.failure or self.agent.is_connected):
                self._news.clear()
                await self._news.wait()
        finally:
            self._listeners.remove(on_holdup)
        if self.failure:
            raise self.failure

    def end(self, end: Ending | None = None, failure: StartFailed | None = None, is_left: bool = False) -> None:
        """One that `is_left` goes on running for the next server."""
        if self.failure:
            return
        end = end or Ending(None, "was stopped", is_imposed=True)
        kind = PodLost if end.is_imposed else StartFailed
        self.failure = failure or kind(f"Its pod {end.how}. {end.advice}".strip())
        self.agent.end(Failed(str(self.failure)), f"ended with its pod (which {end.how})")
        self.task.cancel()
        if not is_left:
            clear_away(self.site, self.name)
            self.task = asyncio.create_task(see_off(self.site, self.name))
        self._news.set()
        self._on_change(self)

    async def _live(self, draft: Draft | None) -> None:
        try:
            signs = [asyncio.create_task(self._stay_in_touch())]
            try:
                if draft:
                    await launch(self.site, self.pool, draft, lambda why: None if self.is_up else self._report(why))
                self.running_at = min(self.running_at, monotonic())
                self._is_told_to_run.set()
                signs.insert(0, asyncio.create_task(ending(self.site, self.name)))
                done, _ = await asyncio.wait(signs, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for sign in signs:
                    sign.cancel()
            self.end((signs[0] if signs[0] in done else signs[1]).result())
        except (StartFailed, ClusterError) as error:
            self.end(failure=error if isinstance(error, StartFailed) else StartFailed(str(error)))
        except Exception as bug:  # or its pod would be forgotten
            self.end(failure=StartFailed(f"Stoker itself failed: {bug!r}"))
            raise

    async def _stay_in_touch(self) -> Ending:
        if self.is_adopted or self.site.api.is_inside:  # its address comes with the kubelet's report
            await self._is_told_to_run.wait()
        else:
            await until_placed(self.site, self.name)
        if not (pod := self.site.pods.objects.get(self.name)):
            return Ending(None, "was deleted from the cluster", is_imposed=True)
        with closing(await self.site.api.tunnel(pod, PORT)) as tunnel:
            if await self._connect_early(tunnel):
                await self.agent.disconnected()
            await self._is_told_to_run.wait()
            while not (end := await self._connect(tunnel)):
                await self.agent.disconnected()
            return end

    async def _connect_early(self, tunnel: Tunnel) -> bool:
        """Whatever goes wrong here is met again, and explained, once the pod is known to run."""
        with suppress(TimeoutError, Refused):
            async with asyncio.timeout(EARLY_SECONDS):
                while not self._is_told_to_run.is_set():
                    with suppress(OSError):
                        await self.agent.connect(tunnel.port)
                        self._note_connected()
                        return True
                    await asyncio.sleep(EARLY_PAUSE)
        return False

    async def _connect(self, tunnel: Tunnel) -> Ending | None:
        """An outage is waited out however long it lasts."""
        began, give_up_at, pause = monotonic(), math.inf, 0.01
        while True:
            try:
                async with asyncio.timeout(_GREETING_SECONDS):
                    await self.agent.connect(tunnel.port)
                break
            except Refused as refusal:
                advice = f"Give the pool a `runtime_image` of this version of Stoker. It has {self.pool.runtime_image}."
                return Ending(None, f"has an agent that {refusal}", advice if refusal.is_another_version else "")
            except OSError:
                problem = tunnel.problem
            if problem and problem.cause == "permission":
                raise problem
            if (failed_at := monotonic()) > began + 1:
                outage = await self._outage()
                give_up_at = math.inf if outage else min(give_up_at, monotonic() + _UNREACHABLE_SECONDS)
                self._report(Holdup("the cluster", outage) if outage else Holdup("its pod to answer"))
            if failed_at > give_up_at:
                advice = str(problem or f"Check that the server may reach port {PORT} of the namespace's pods.")
                return Ending(None, "could not be reached", advice, is_imposed=self.is_up)
            await asyncio.sleep(pause)
            pause = min(2 * pause, 2)
        self._note_connected()
        return None

    def _note_connected(self) -> None:
        self.is_up, self._holdup, self.running_at = True, None, min(self.running_at, monotonic())
        self._on_change(self)
        self._news.set()

    async def _outage(self) -> str | None:
        """The watch may have died without a word, so the API is asked."""
        try:
            async with asyncio.timeout(_API_SECONDS):
                await self.site.api.get("Pod", self.name)
        except (ClusterError, TimeoutError) as error:
            return str(error) or "Its API does not answer."
        return None

    def _on_leaving(self) -> None:
        pod = self.site.pods.objects.get(self.name)
        self.end((pod and imposed_on(pod)) or Ending(None, "was told to stop", is_imposed=True))

    def _report(self, holdup: Holdup) -> None:
        if holdup != self._holdup:
            self._holdup = holdup
            for listener in list(self._listeners):
                listener(holdup)
