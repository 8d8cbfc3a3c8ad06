"""A container's life: listen, load, serve, and drain when a signal comes."""

import asyncio
import gc
import os
import socket
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import uvloop

from stoker.core.masking import Mask
from stoker.files import remove_folder
from stoker.gateway import listener
from stoker.gateway.access import Access, is_loopback
from stoker.gateway.route import Route
from stoker.host.cards import BrokenDriver
from stoker.host.init import STOP_SIGNALS
from stoker.host.open_files import allow_many_connections
from stoker.host.workers import Workers
from stoker.pools.interface import StartFailed
from stoker.runtime.bundle import Bundle
from stoker.runtime.contracts import Start, read_start
from stoker.runtime.keeper import LOADING, STOPPING, Keeper
from stoker.runtime.log import Log
from stoker.runtime.model import prepare
from stoker.runtime.paths import ImageRoutes, OpenAccess
from stoker.runtime.variables import make_scratch
from stoker.runtime.weights import find_weights
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import SpecError
from stoker.spec.project import parse_endpoint

_DRAIN_SECONDS = 25  # SageMaker and Kubernetes kill a container 30 s after they have asked it to stop

_T = TypeVar("_T")


def main(arguments: Sequence[str]) -> int:
    log, scratch = Log(), make_scratch()
    try:
        start = read_start(arguments, os.environ)
        manifest = Bundle(start.folder).manifest()
        spec = parse_endpoint(manifest.endpoint)
        log.mask = Mask(filter(None, map(os.environ.get, spec.secrets)))
        if start.ignored:
            log.event(f"ignoring {', '.join(start.ignored)}")
        with _bind(start) as bound:
            uvloop.run(_Server(start, spec, scratch, log).run(manifest.name, bound))
    except (StartFailed, SpecError, BrokenDriver, OSError) as failure:
        for line in failure.traceback.splitlines() if isinstance(failure, StartFailed) else ():
            log.output(line)
        log.event(f"error: {failure}")
        return 1
    finally:
        if scratch:
            remove_folder(scratch)
    return 0


def _bind(start: Start) -> socket.socket:
    allow_many_connections()
    family = socket.AF_INET6 if ":" in start.host else socket.AF_INET
    try:
        return socket.create_server(
            (start.host, start.port), family=family, backlog=listener.BACKLOG, dualstack_ipv6=start.host == "::"
        )
    except OSError as error:
        raise SpecError(f"Port {start.port} can't be opened: {error}. Choose another with --http_port.") from None


class _Server:
    def __init__(self, start: Start, spec: EndpointSpec, scratch: Path | None, log: Log) -> None:
        self._start, self._spec, self._scratch, self._log = start, spec, scratch, log
        self._workers = Workers(template_budget=0)
        self._stops: asyncio.Queue[None] = asyncio.Queue()

    async def run(self, own_name: str, bound: socket.socket) -> None:
        start = self._start
        for number in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, self._stops.put_nowait, None)
        route = Route(start.name or own_name, on_demand=lambda: None)
        route.state, route.waiting_for, route.hold_timeout = LOADING, "the model to load", self._spec.hold_timeout
        route.set_aliases(tuple(name for name in (own_name, *self._spec.aliases) if name != route.name))
        routes = ImageRoutes(Access() if is_loopback(start.host) else OpenAccess(), route, start, self._log.failure)
        self._log.event(f"listening on port {bound.getsockname()[1]}, and loading {route.name}")
        gc.freeze()
        listening = asyncio.create_task(listener.listen(bound, routes, None))
        tasks = [asyncio.create_task(self._keep(route)), asyncio.create_task(self._drain_when_told(route)), listening]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)

        route.refuse_held(lambda: STOPPING)
        for task in tasks:
            task.cancel()
            await asyncio.wait([task])
        await self._workers.close()
        for task in done:
            task.result()

    async def _keep(self, route: Route) -> None:
        spec, start, scratch, log = self._spec, self._start, self._scratch, self._log
        weights = await _in_a_daemon_thread(lambda: find_weights(spec, start, scratch, log))
        await Keeper(prepare(spec, start, weights, scratch, self._workers, log), route, log).run()

    async def _drain_when_told(self, route: Route) -> None:
        await self._stops.get()
        self._log.event("stopping" + " once the open requests are answered" * bool(route.open_requests))
        if route.state == LOADING:
            route.refuse_held(lambda: STOPPING)
        route.state = "stopped"
        route.refuse(lambda: STOPPING)
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                while route.open_requests and self._stops.empty():  # noqa: ASYNC110
                    await asyncio.sleep(0.02)


def _in_a_daemon_thread(function: Callable[[], _T]) -> asyncio.Future[_T]:
    """A process waits for the threads of asyncio.to_thread, so a download would keep it from stopping."""
    outcome: Future[_T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(function())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(outcome)
