"""A server's life: load, listen, and drain when a signal comes."""

import asyncio
import gc
import os
import signal
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import uvloop

from stoker.api.app import create_app
from stoker.api.context import Context
from stoker.api.serving import ApiServer
from stoker.control.control import Control, Limits
from stoker.control.disk import MOST_UPLOADS
from stoker.control.endpoints.fleet import Fleet
from stoker.control.journal import Display
from stoker.gateway import listener
from stoker.home import Home, ServerAddress
from stoker.host.environment import host_memory
from stoker.pools.everywhere import Everywhere
from stoker.pools.local.pool import LocalPool
from stoker.server.listening import Listening
from stoker.server.settings import Settings
from stoker.spec.gpu import parse_simulated
from stoker.spec.places.platform import PlatformPoolSpec
from stoker.spec.units import parse_size
from stoker.store.folders import clear_unfinished
from stoker.store.schema import StoreError
from stoker.store.store import Store

_DRAIN_SECONDS = 10
_THREADS = min(32, (os.cpu_count() or 1) + 4) + MOST_UPLOADS  # asyncio's own number, and what uploads may hold


@dataclass(frozen=True)
class Setup:
    home: Home
    settings: Settings
    listening: Listening
    display: Display
    own_folder: Path | None = None  # for `stoker serve`: its code runs from here, and nothing is kept


def run(setup: Setup, on_listening: Callable[[Control], Coroutine[Any, Any, None]]) -> None:
    """Serve until a signal comes, or until `on_listening` raises."""
    with closing(Store(None if setup.own_folder else setup.home.database)) as store:
        uvloop.run(_Server(setup, store).run(on_listening))


class _Server:
    def __init__(self, setup: Setup, store: Store) -> None:
        self._setup = setup
        self._store = store
        self._stops = 0
        self._keeps_containers = True  # after SIGTERM or a failure, its manager is likely to start it again
        self._is_stopping = asyncio.Event()

    async def run(self, on_listening: Callable[[Control], Coroutine[Any, Any, None]]) -> None:
        setup, settings, listening = self._setup, self._setup.settings, self._setup.listening
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores it
                asyncio.get_running_loop().add_signal_handler(number, self._stop, number == signal.SIGTERM)
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
        storage = setup.home.serve_storage if setup.own_folder else setup.home.storage
        clear_unfinished(storage)
        templates = parse_size(settings.template_memory) if settings.template_memory else host_memory() // 2
        pool = Everywhere(storage, LocalPool(storage, templates, setup.own_folder))
        simulated = parse_simulated(settings.simulate_gpus) if settings.simulate_gpus else ()
        limits = Limits(parse_size(settings.disk_budget), simulated, not listening.is_private)
        control = Control(self._store, storage, pool, setup.display, limits)
        control.gateway_url = listening.gateway_url(None)
        control.notebooks.site = listening.site
        control.room.layout = replace(control.room.layout, is_machine_open=settings.local_pool != "off")
        await control.load()

        context = Context(
            control, listening.gateway_url, self._stop, not setup.own_folder, listening.certified_api_url()
        )
        api = ApiServer(create_app(context), listening.api, listening.tls, listening.crowd)
        serving_api = asyncio.create_task(api.run_until_told())
        duties = [
            asyncio.create_task(
                listener.listen(listening.gateway, control.routes, listening.tls, listening.public_url, listening.crowd)
            ),
            asyncio.create_task(control.room.run()),
            asyncio.create_task(control.budgets.run()),
            asyncio.create_task(control.meter.run()),
            asyncio.create_task(control.notices.run()),
            asyncio.create_task(control.disk.keep_to_budget()),
            caretaking := asyncio.create_task(pool.look_after(control.registry.pools_in_use)),
            crons := asyncio.create_task(control.crons.run()),
        ]
        setup.home.publish(ServerAddress(listening.api_url(), control.tokens.local_token, listening.certificate))
        gc.freeze()  # full collections would otherwise walk every imported module while requests wait
        errand = asyncio.create_task(on_listening(control))
        for task in (errand, serving_api, *duties):
            task.add_done_callback(self._stop_if_failed)
        await self._is_stopping.wait()

        errand.cancel()
        crons.cancel()
        caretaking.cancel()
        api.should_exit = True
        if self._keeps_containers:
            _leave_containers(control)
        control.notices.stop_looking()
        await control.runs.close()
        await control.notebooks.close()
        await control.registry.close(self._drained(control))
        with suppress(StoreError):  # the next server catches up
            if control.meter.is_running:  # or a driver that hangs would hold up the stop
                await control.meter.catch_up()
        await asyncio.gather(pool.close(), asyncio.wait([serving_api]))
        control.notices.close()
        control.journal.flush()
        for task in (errand, serving_api, *duties):
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

    def _stop(self, keeps_containers: bool) -> None:
        self._stops += 1
        self._keeps_containers = keeps_containers
        self._is_stopping.set()

    def _stop_if_failed(self, task: asyncio.Task[None]) -> None:
        """A server that has lost a part must not seem to work. Its manager can start it again."""
        if not task.cancelled() and task.exception():
            self._is_stopping.set()

    async def _drained(self, control: Control) -> None:
        routes = [endpoint.route for endpoint in (*control.registry.endpoints.values(), *control.registry.leaving)]
        if self._stops:
            hint = " once the open requests are answered (Ctrl-C again to stop now)"
            control.journal.event(None, "stopping" + hint * any(route.open_requests for route in routes))
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                while any(route.open_requests for route in routes) and self._stops < 2:  # noqa: ASYNC110
                    await asyncio.sleep(0.02)


def _leave_containers(control: Control) -> None:
    control.registry.services.pool.leave_containers()
    for endpoint in control.registry.endpoints.values():
        fleets = [fleet for fleet in endpoint.rollout.fleets() if not fleet.is_empty]
        if any(map(_leaves_containers, fleets)):
            control.journal.event(
                endpoint.name, "its containers are left for the next server; `stoker server stop` ends them"
            )


def _leaves_containers(fleet: Fleet) -> bool:
    """A platform says itself what it leaves, which only a running server can end."""
    spec = fleet.version.spec
    has_a_pod = fleet.is_in_a_cluster and spec.is_server and any(slot.berth for slot in fleet.slots)
    return has_a_pod or (spec.is_in_containers and not isinstance(fleet.pool, PlatformPoolSpec))
