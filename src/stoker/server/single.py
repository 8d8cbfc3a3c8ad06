"""`stoker serve`: one endpoint, with its code run where it is and nothing kept."""

import asyncio
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from stoker.control.apply.applying import Application
from stoker.control.control import Control
from stoker.control.journal import Display
from stoker.control.showing import status
from stoker.files import remove_folder
from stoker.home import Home
from stoker.pools.interface import ReplicaFacts
from stoker.server.listening import listen
from stoker.server.running import Setup, run
from stoker.server.settings import Settings
from stoker.snapshots.archive import copy_in
from stoker.snapshots.inputs import weights
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import SpecError
from stoker.spec.model import PathModel
from stoker.spec.pins import Pins
from stoker.spec.project import parse_endpoint
from stoker.store import folders
from stoker.views import Workload

_NO_BUDGET = "1000TiB"  # only this model's files are kept


class AlreadyShown(Exception):
    """The model could not be started, and the display has said why."""


def serve(
    name: str,
    document: dict[str, Any],
    port: int,
    skip_checks: bool,
    display: Display,
    on_ready: Callable[[Workload, ReplicaFacts], None],
) -> None:
    home, settings = Home(), Settings(port=port, api_port=0, disk_budget=_NO_BUDGET)
    with home.claim(), listen(settings) as listening:
        remove_folder(home.serve_storage.logs)

        async def launch(control: Control) -> None:
            pins = await _copy_weights(parse_endpoint(document), home, display)
            file = {"project": "serve", "endpoints": {name: document}}
            application = Application(file, {name: pins}, skip_checks=skip_checks)
            await control.applier.apply(application, control.tokens.local_admin)
            endpoint = control.registry.find(name)
            while not (shown := status.workload(endpoint, listening.gateway_url(None))).is_settled:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            if shown.rollout and shown.rollout.state == "deferred":
                raise SpecError(f"There is no room for it: it is {shown.rollout.detail}.")
            if shown.rollout or (facts := endpoint.rollout.main.facts) is None:
                raise AlreadyShown
            on_ready(shown, facts)
            await control.disk.report(prune=True)

        run(Setup(home, settings, listening, display, Path.cwd()), launch)


async def _copy_weights(spec: EndpointSpec, home: Home, display: Display) -> Pins:
    key, reference = ("model", spec.model) if isinstance(spec.model, PathModel) else ("files", spec.files)
    if not isinstance(reference, PathModel):
        return Pins()
    loop, cancelled = asyncio.get_running_loop(), threading.Event()

    def progress(what: str, done: int, total: int) -> None:
        if cancelled.is_set():
            raise InterruptedError
        loop.call_soon_threadsafe(display.progress, what, done, total)

    def copy() -> Pins:
        pin, tree = weights(reference, spec, Path.cwd(), key == "model", progress, [home.path])
        for other in folders.entries(home.serve_storage.trees):
            if other.name != tree.key:
                remove_folder(folders.hide(other))
        copy_in(tree, home.serve_storage.trees, progress)
        return Pins(**{key: pin})

    try:
        return await asyncio.to_thread(copy)
    finally:
        cancelled.set()
