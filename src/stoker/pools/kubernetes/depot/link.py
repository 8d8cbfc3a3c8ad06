"""The server's way to a site's depot, which it keeps open to hear what pods are missing there."""

import asyncio
import logging
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from time import monotonic
from typing import TypeVar

from stoker.background import wait_at_most
from stoker.core.holdup import Holdup
from stoker.pod import transfers, wire
from stoker.pod.protocol import PROTOCOL
from stoker.pod.wire import Hello, News, Reply, Request, Waiting
from stoker.pools.interface import Observer, StartFailed
from stoker.pools.kubernetes.api import ClusterError, Object
from stoker.pools.kubernetes.depot.calls import calling, transferring
from stoker.pools.kubernetes.depot.housing import BUILD_COMMAND, Housing
from stoker.pools.kubernetes.sites import Site

BLOCKED_SECONDS = 60.0  # for which an outage, or a pod that can't be placed, is waited out
_OUTPUTS_SECONDS = 60  # for which a depot is not replaced while the server has yet to take outputs from it
_MEND_SECONDS = 120
_SECONDS_TO_LISTEN = 20  # of a container that has started
_SILENT = "its pod to answer"
_T = TypeVar("_T")
_log = logging.getLogger(__name__)


class Link:
    def __init__(
        self, site: Site, token: str, housing: Housing, on_news: Callable[[News], None], on_cut: Callable[[], None]
    ) -> None:
        self._site, self._token, self._housing = site, token, housing
        self._on_news, self._on_cut = on_news, on_cut
        self._port: int | None = None
        self._hello = Hello(PROTOCOL, "")
        self._holdup: Holdup | None = None
        self._failure: str | None = None
        self._changed, self._hurry = asyncio.Event(), asyncio.Event()
        self._replacing = asyncio.Lock()
        self._keeper: asyncio.Task[None] | None = None

    @property
    def is_up(self) -> bool:
        return self._port is not None

    def start(self) -> None:
        self._keeper = self._keeper or asyncio.create_task(self._keep_up())

    async def stop(self) -> None:
        """Whoever still waits for it starts it again."""
        if keeper := self._keeper:
            keeper.cancel()
            await asyncio.wait([keeper])
            if self._keeper is keeper:
                self._keeper = self._holdup = self._failure = self._housing.mark = None
                self._tell()

    async def ready(self, observer: Observer, as_applied: bool) -> None:
        """Unless it is wanted `as_applied`, any that is there will do. Raises StartFailed."""
        told, blocked_at, self._failure = None, None, None
        self._housing.is_newly_wanted = not self.is_up
        while True:
            self.start()
            changed = self._changed
            if as_applied and self._housing.is_outdated and not self._housing.is_to_be_replaced:
                await self._replace(observer)
                continue
            if self.is_up:
                break
            if self._failure:
                raise StartFailed(f"The depot, which holds the files for its pods, can't be used. {self._failure}")
            holdup = self._holdup
            if told is None or (holdup and holdup != told):
                told = holdup or Holdup("")
                self._hurry.set()
                observer.progress(f"Starting the depot{f', which waits for {told.reason}' * bool(holdup)}", 0, 0)
                if told.explanation:
                    observer.event(f"its depot waits for {told}")
            blocked_at = (blocked_at or monotonic()) if holdup and holdup.is_blocked else None
            if blocked_at and monotonic() > blocked_at + BLOCKED_SECONDS:
                raise StartFailed(f"The depot, which holds the files for its pods, still waits for {holdup}")
            await wait_at_most(1, changed)
        if as_applied and self._hello.protocol != PROTOCOL:
            raise StartFailed(
                f"The pool's runtime image has Stoker {self._hello.version} with protocol {self._hello.protocol}, and "
                f"this server speaks protocol {PROTOCOL}. Make a new one with {BUILD_COMMAND}, under a new tag."
            )

    async def ask(self, request: Request, body: object, on_news: Callable[[News], None] = lambda _: None) -> Reply:
        """Raises OSError. A Refusal is final, and after any other it may be asked again."""
        async with calling(self._port_now(), request, body) as next_reply:
            while isinstance(reply := await next_reply(), News | Waiting):
                if isinstance(reply, News):
                    on_news(reply)
            return reply

    async def transfer(self, work: Callable[[socket.socket], _T]) -> _T:
        return await transferring(self._port_now(), work)

    def _port_now(self) -> int:
        if self._port is None:
            raise ConnectionError("the connection was cut")
        return self._port

    async def _replace(self, observer: Observer) -> None:
        async with self._replacing:
            if not self._housing.is_outdated or self._housing.is_to_be_replaced:
                return
            observer.progress("Replacing the depot, since its pool has changed", 0, 0)
            for waited in range(_OUTPUTS_SECONDS):
                if not await self._may_have_outputs(waited):
                    break
                await asyncio.sleep(1)
            await self.stop()
            self._housing.is_to_be_replaced = True

    async def _may_have_outputs(self, waited: float) -> bool:
        try:
            hello = await self.ask(Request("listen", self._token), None)
        except OSError:
            return not (self._holdup or self._failure) and waited < _SECONDS_TO_LISTEN
        return isinstance(hello, Hello) and hello.unclaimed > 0

    async def _keep_up(self) -> None:
        pause = 0.0
        while True:
            began = monotonic()
            self._hurry.clear()
            try:
                await self._housing.provide()
                self._tell()
                if pod := await self._housing.running_pod(self._wait_for):
                    await self._stay_with(pod)
            except ClusterError as error:
                self._holdup = Holdup("the cluster's API", str(error), is_blocked=True)
                self._failure = None if error.is_passing else str(error)
            except (StartFailed, transfers.Refusal) as error:
                self._failure = str(error)
            except Exception as error:
                _log.exception("the depot of namespace %s could not be looked after", self._site.api.namespace)
                self._failure = f"Stoker failed with {type(error).__name__}. The server's log has the details."
            self._tell()
            pause = 0.2 if monotonic() > began + 30 else min(2 * pause + 0.2, 30 if self._failure else 5)
            await wait_at_most(pause, self._hurry)

    async def _stay_with(self, pod: Object) -> None:
        """Returns once the connection has been cut, or could not be made."""
        began = monotonic()
        if self._holdup and self._holdup.reason != _SILENT:  # which lasts until it answers
            self._holdup = None
        with closing(await self._site.api.tunnel(pod, wire.PORT)) as tunnel:
            while self._housing.is_live(pod) and monotonic() < began + _SECONDS_TO_LISTEN:
                try:
                    with suppress(ConnectionError, TimeoutError):
                        await self._listen(tunnel.port)
                    if self.is_up:
                        return
                finally:
                    if self.is_up:
                        self._port = None
                        self._on_cut()
                if tunnel.problem and not tunnel.problem.is_passing:
                    raise tunnel.problem
                if self._housing.has_failed(pod):
                    return
                await asyncio.sleep(0.1 + (monotonic() - began) / 10)
            if self._housing.is_live(pod):
                fix = f"Check that no NetworkPolicy keeps the server from its port {wire.PORT}."
                self._wait_for(Holdup(_SILENT, str(tunnel.problem or fix), is_blocked=True))

    async def _listen(self, port: int) -> None:
        async with calling(port, Request("listen", self._token), None, 3 * wire.BEAT_SECONDS + 10) as next_reply:
            if not isinstance(hello := await next_reply(), Hello):
                return
            self._port, self._hello, mended = port, hello, monotonic()
            self._holdup = self._failure = None
            self._tell()
            while True:
                if isinstance(news := await next_reply(), News):
                    self._on_news(news)
                if monotonic() > mended + _MEND_SECONDS:
                    with suppress(ClusterError):
                        await self._housing.mend()
                    mended = monotonic()

    def _wait_for(self, holdup: Holdup) -> None:
        self._holdup = holdup
        self._tell()

    def _tell(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
