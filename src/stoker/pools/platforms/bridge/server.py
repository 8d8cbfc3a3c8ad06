"""A bridge as control sees it."""

import asyncio
import pickle
import socket
from collections.abc import Awaitable, Callable
from functools import partial
from time import monotonic

from stoker.core.cost.bills import Seat
from stoker.core.diagnosis import describe_exit
from stoker.core.hosted.billing import hosted_seats
from stoker.host import health
from stoker.host.output import Lines
from stoker.host.process import Lifeline
from stoker.host.running import Launch
from stoker.pools.interface import Observer, ReplicaFacts, StartFailed
from stoker.pools.platforms.bridge.crossing import Plan
from stoker.spec.errors import SpecError

_PROBE_SECONDS = 30
_AGAIN_SECONDS = 1


class BridgeServer:
    """Implements Server. Its health is the bridge's: whoever watches the platform calls `end` if the model has gone."""

    pid: int | None = None

    def __init__(
        self, plan: Plan, observer: Observer | None, device: str, phases: dict[str, float] | None = None
    ) -> None:
        """`device` is cuda or cpu. Nothing is started before `become_ready`, whose observer a survivor takes."""
        self.facts = ReplicaFacts(device, None, None, None, None, "spawn", phases or {})
        self.port = 0
        self.trouble = "its bridge to the platform has not answered"
        self._plan, self._observer = plan, observer
        self._ended: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._cause = self._last_line = ""
        self._has_answered = False
        self._keeping: asyncio.Task[None] | None = None

    def end(self, how: str, cause: str = "") -> None:
        """`how` follows "it", as in "was undeployed". `cause` is in whole sentences."""
        if not self._ended.done():
            self._cause = cause
            self._ended.set_result(how)

    async def become_ready(self, observer: Observer, is_trial: bool) -> None:
        listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port = listener.getsockname()[1]
        self._keeping = asyncio.create_task(self._keep(listener, self._observer or observer))
        self._keeping.add_done_callback(lambda _: listener.close())
        while not self._ended.done():
            if await self.is_healthy():
                self._has_answered = True
                return
            await asyncio.wait([self._ended], timeout=0.05)
        raise StartFailed(f"It {self._ended.result()}. {self._cause}".strip())

    async def is_healthy(self) -> bool | None:
        status = await health.ask("GET", self.port, health.USUAL_ROUTE, _PROBE_SECONDS)
        return None if status is None else status == 200

    async def is_exposed(self) -> bool:
        return False

    async def post(self, route: str, patience: float) -> str | None:
        return "a managed platform's model can't sleep in place"

    async def ending(self) -> str:
        return await asyncio.shield(self._ended)

    def likely_cause(self) -> str:
        return self._cause

    def entering(self, arguments: tuple[str, ...], container: str | None, has_terminal: bool) -> Launch:
        raise SpecError("A managed platform lets no command into a model's container. Try it on another pool.")

    async def stop(self) -> str:
        self.end("was stopped")
        if self._keeping:
            self._keeping.cancel()
            await asyncio.wait([self._keeping])
        return self._ended.result()

    async def _keep(self, listener: socket.socket, observer: Observer) -> None:
        """A bridge that dies is started again on the same socket, since the model behind it is well."""
        while True:
            began = monotonic()
            try:
                how = describe_exit(await self._run(listener, observer))
            except OSError as error:
                how = f"could not be started ({error})"
            if not self._has_answered:
                self.end(f"has no bridge to the platform: that {how}", self._last_line)
                return
            observer.event(f"its bridge to the platform {how}; starting that again", is_warning=True)
            await asyncio.sleep(began + _AGAIN_SECONDS - monotonic())

    async def _run(self, listener: socket.socket, observer: Observer) -> int:
        lifeline, lines = Lifeline(), Lines(partial(self._on_line, observer))
        process = None
        try:
            process = await lifeline.start_module(
                "stoker.pools.platforms.bridge.process",
                str(listener.fileno()),
                pass_fds=[listener.fileno()],
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
            )
            assert process.stdin is not None
            assert process.stdout is not None
            process.stdin.write(pickle.dumps(self._plan))  # it may hold a token, which arguments would show to all
            process.stdin.close()
            while data := await process.stdout.read(1 << 16):
                lines.feed(data)
            return await process.wait()
        finally:
            lifeline.cut()
            if process:
                await process.wait()

    def _on_line(self, observer: Observer, line: str) -> None:
        self._last_line = line
        observer.output(line)


class BridgeBerth:
    """Implements Berth, for a model that the platform has ready."""

    def __init__(self, name: str, server: BridgeServer, let_go: Callable[[], Awaitable[None]], cards: int) -> None:
        """`let_go` is called once, when the bridge has gone. It never raises."""
        self.pod = name
        self.server = server
        self._let_go, self._cards = let_go, cards
        self._leaving: asyncio.Task[None] | None = None

    def seats(self) -> tuple[Seat, ...]:
        return hosted_seats(self.pod, self._cards)

    async def start(self, share: int | None, on_born: Callable[[int], None]) -> BridgeServer:
        return self.server

    async def give_up(self) -> None:
        self._leaving = self._leaving or asyncio.create_task(self._leave())
        await asyncio.shield(self._leaving)

    async def _leave(self) -> None:
        await self.server.stop()
        await self._let_go()
