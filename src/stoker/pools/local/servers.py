"""Brings a command or a group of containers to the point where it is ready, and answers for it afterwards."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import replace

from stoker.core import diagnosis
from stoker.host import health, listeners
from stoker.host.running import Launch, Running
from stoker.pools.interface import Observer, ReplicaFacts, StartFailed
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import SpecError
from stoker.spec.units import unless_never

_LAST_LINES = 200  # vLLM prints several tracebacks after the one with the cause
_LOOK_CLOSER_SECONDS = 1
_STEADY_SECONDS = 2

OnOutput = Callable[[str], None]


class Servers:
    def __init__(self) -> None:
        self.leaves_containers = False  # for the next server to adopt
        self._all: set[LocalServer] = set()

    def leaders(self) -> dict[int, int]:
        """For each root of a process tree, the pid under which its server's GPU memory is counted."""
        return {pid: server.pid for server in self._all for pid in server.running.pids if server.pid}

    async def start(
        self,
        launch: Callable[[OnOutput], Awaitable[Running]],
        spec: EndpointSpec,
        cards: tuple[str, ...],
        observer: Observer,
    ) -> "LocalServer":
        """`launch` starts one, or attaches to one that runs, and leaves nothing behind if it fails or is cancelled.

        Its SpecError or OSError becomes StartFailed.
        """
        began, last_lines = time.monotonic(), deque[str](maxlen=_LAST_LINES)

        def on_output(line: str) -> None:
            last_lines.append(line)
            observer.output(line)

        try:
            running = await launch(on_output)
        except (SpecError, OSError) as error:
            raise StartFailed(f"{error} {diagnosis.likely_cause(None, [str(error)])}".strip()) from None
        device = "cpu" if not cards else "simulated" if cards[0].startswith("SIM-") else "cuda"
        facts = ReplicaFacts(device, None, None, None, None, "spawn", {"launch": time.monotonic() - began})
        server = LocalServer(running, spec, facts, last_lines, self)
        self._all.add(server)
        return server

    async def close(self) -> None:
        await asyncio.gather(*(server.stop() for server in list(self._all)))

    def forget(self, server: "LocalServer") -> None:
        self._all.discard(server)


class LocalServer:
    """Implements pools.interface.Server."""

    def __init__(
        self, running: Running, spec: EndpointSpec, facts: ReplicaFacts, last_lines: deque[str], owner: Servers
    ) -> None:
        self.running = running
        self.facts = facts
        self.port = running.port
        self.pid = running.pids[0] if running.pids else None
        self.trouble = "it has not been asked yet"
        self._spec = spec
        self._last_lines = last_lines
        self._owner = owner
        self._stopping: asyncio.Task[None] | None = None

    async def become_ready(self, observer: Observer, is_trial: bool) -> None:
        await self._until_healthy_or_ended(observer)
        if is_trial and len(self._spec.containers) > len(self.running.probes):
            # Only time tells whether a member with no health route has started.
            await asyncio.wait([self.running.ended], timeout=_STEADY_SECONDS)
        if self.running.ended.done():
            message = f"It {await self.ending()} while it was starting. {self.likely_cause()}".strip()
            raise StartFailed(message, is_out_of_gpu_memory=diagnosis.is_out_of_gpu_memory(self._last_lines))

    async def _until_healthy_or_ended(self, observer: Observer) -> None:
        began = looked_at = time.monotonic()
        misplacement = ""
        while not self.running.ended.done():
            if (unwell := await health.examine(self.running.probes)) is None:
                self.facts = replace(self.facts, phases={**self.facts.phases, "ready": time.monotonic() - began})
                return
            if (now := time.monotonic()) > looked_at + _LOOK_CLOSER_SECONDS:
                looked_at = now
                misplacement = "" if unwell.status else await asyncio.to_thread(listeners.misplacement, self.running)
                observer.progress(f"waiting for it to be ready: {misplacement or unwell}", 0, 0)
            self.trouble = misplacement or str(unwell)
            # A server logs each probe that it answers, so a slow one is asked less often.
            pause = min(max((now - began) / 100, 0.005), 1 if unwell.status else 0.05)
            await asyncio.wait([self.running.ended], timeout=pause)

    async def is_healthy(self) -> bool | None:
        if (unwell := await health.examine(self.running.probes)) is None:
            return True
        self.trouble = str(unwell)
        return False if unwell.status else None

    async def is_exposed(self) -> bool:
        return await asyncio.to_thread(listeners.is_exposed, self.running)

    async def post(self, route: str, patience: float) -> str | None:
        status = await health.ask("POST", self.port, route, unless_never(patience))
        return None if status and status < 300 else f"{route} {f'answered {status}' if status else 'gave no answer'}"

    async def ending(self) -> str:
        return diagnosis.describe_ending(await asyncio.shield(self.running.ended))

    def likely_cause(self) -> str:
        ended = self.running.ended
        return diagnosis.likely_cause(ended.result() if ended.done() else None, self._last_lines)

    def entering(self, arguments: tuple[str, ...], container: str | None, has_terminal: bool) -> Launch:
        return self.running.entering(arguments, container, has_terminal)

    async def stop(self) -> str:
        how = await self.ending() if self.running.ended.done() else "was stopped"
        if self._stopping is None:
            is_left = self._owner.leaves_containers and not self.running.ended.done()
            self._stopping = asyncio.create_task(self.running.leave() if is_left else self.running.stop())
            self._stopping.add_done_callback(lambda _: self._owner.forget(self))
        await asyncio.shield(self._stopping)
        return how
