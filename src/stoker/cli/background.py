"""Starts and stops this home's server from another process."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from stoker.cli.text import note
from stoker.client.errors import StokerError
from stoker.client.transport import Transport, find
from stoker.home import Home
from stoker.server.settings import Settings, remembered

_PATIENCE_SECONDS = 60
_LOG_BYTES = 4 << 20


@contextmanager
def running_server(is_needed_afterwards: bool) -> Iterator[Transport]:
    try:
        server, is_ours = find(None, None), False
    except StokerError as error:
        if error.code != "no_server":
            raise
        home = Home()
        try:
            settings = remembered(home)
        except OSError as problem:
            raise StokerError(str(problem), "bad_home") from None
        try:
            is_ours = start(home, settings)
        except StokerError as problem:
            raise StokerError(f"{problem} Run `stoker server` yourself to give it options.", problem.code) from None
        server = find(None, None)
        if is_ours and is_needed_afterwards:
            say_started(home)
    try:
        yield server
    finally:
        if is_ours and not is_needed_afterwards:
            stop(Home(), keeps_containers=True)  # as it found them


def say_started(home: Home) -> None:
    server = _ask(home, "GET", "/server")
    gateway_url = server["gateway_url"]
    simulated = f", with simulated cards ({cards})" if (cards := remembered(home).simulate_gpus) else ""
    note(
        f"Started a server in the background at {gateway_url}{simulated}.\n"
        f"It logs to {home.server_log}. `stoker server stop` stops it; `stoker server unit` helps to start it at boot."
    )
    if server["needs_token"]:
        unsafe = " Without --tls-cert, tokens cross the network unencrypted." * gateway_url.startswith("http:")
        note(f"It can be reached from other machines, so callers need a token.{unsafe}")


def start(home: Home, settings: Settings) -> bool:
    """Returns once a server answers: True, or False if another command started one first."""
    try:
        home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if home.server_log.exists() and home.server_log.stat().st_size > _LOG_BYTES:
            home.server_log.unlink()
        with open(home.server_log, "a") as log:
            offset = log.tell()
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "stoker", "server", "--quiet", *settings.arguments()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                env=os.environ | {"STOKER_HOME": str(home.path)},
                start_new_session=True,
            )
    except OSError as error:
        raise StokerError(f"{error}. STOKER_HOME must be a folder that you can write to.", "bad_home") from None
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while home.find_server() is None:
        if (process.poll() is not None and not home.is_claimed()) or time.monotonic() > deadline:
            said = home.server_log.read_bytes()[offset:].decode(errors="replace").strip().removeprefix("Error: ")
            raise StokerError(f"A server could not be started in the background. {said}", "no_server")
        time.sleep(0.02)
    return process.poll() is None


def stop(home: Home, keeps_containers: bool = False) -> bool:
    """Returns once it has gone: True, or False if none was running."""
    if home.find_server() is None:
        return False
    _ask(home, "POST", f"/server/stop?keep_containers={keeps_containers}")
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while home.is_claimed():
        if time.monotonic() > deadline:
            raise StokerError(f"The server is still running {_PATIENCE_SECONDS} s after it was told to stop.", "failed")
        time.sleep(0.02)
    return True


def running_runs(home: Home) -> list[str]:
    found = _ask(home, "GET", "/runs?unfinished=true&limit=20000") if home.find_server() else []
    return [run["label"] for run in found if run["state"] == "running"]


def _ask(home: Home, method: str, path: str) -> Any:
    """This home's server, whichever one the user is logged in to."""
    if (address := home.find_server()) is None:
        raise StokerError(f"The server has ended. See {home.server_log}.", "no_server")
    return Transport(address, is_local=True).send(method, f"{address.url}/api/v1{path}", None, _PATIENCE_SECONDS)
