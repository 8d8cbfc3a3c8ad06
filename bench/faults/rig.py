"""One home and its server, which may be killed and started again."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import psutil

from bench import processes
from bench.results import Failure
from bench.server import environment
from stoker import Client

_T = TypeVar("_T")
PATIENCE = 120
_SOURCES = Path(__file__).parent / "project"


class Rig:
    patience: float = PATIENCE  # for what is left over to go
    client: Client
    process: subprocess.Popen[bytes]

    def __init__(self, folder: Path, variables: Mapping[str, str] | None = None) -> None:
        self.folder = folder
        self.home, self.book, self.log = folder / "disk" / "home", folder / "book", folder / "server.log"
        self.temporary = folder / "tmp"
        self.port = 0
        self.life = 0  # odd while the server is up, so a caller can tell whether it has gone meanwhile
        self.home.mkdir(parents=True)
        self.book.mkdir()
        self.temporary.mkdir()
        self._variables = environment() | {"STOKER_HOME": str(self.home), "TMPDIR": str(self.temporary)}
        self._variables |= variables or {}

    def start(self) -> None:
        published = self.home / "server.json"
        published.unlink(missing_ok=True)  # a server that was killed leaves its address behind
        options = ["--port", "0", "--api-port", "0", "--simulate-gpus", "2xL4"]
        with open(self.log, "ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "stoker", "server", *options],
                env=self._variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        wait_for("the server's address", lambda: published.exists() or self.process.poll() is not None)
        if self.process.poll() is not None:
            raise Failure(f"the server did not start: {self.log.read_text()[-600:]}")
        address = json.loads(published.read_text())
        self.client = Client(address["url"], address["token"])
        self.port = urlsplit(self.client.server().gateway_url).port or 0
        self.life += 1

    def stop(self, how: signal.Signals) -> None:
        if self.process.poll() is not None:
            raise Failure(f"the server ended by itself: {self.log.read_text()[-600:]}")
        self.life += 1
        self.process.send_signal(how)
        wait_for(f"the server to end on {how.name}", lambda: self.process.poll() is not None)

    def was_up_since(self, life: int) -> bool:
        return self.life == life and life % 2 == 1

    def processes(self) -> list[psutil.Process]:
        """All that its servers have started and that still run. This process inherits the orphans, and reaps them."""
        found = []
        for process in processes.descendants():
            with suppress(psutil.NoSuchProcess, ProcessLookupError, ChildProcessError):
                if process.pid == self.process.pid or os.getsid(process.pid) == os.getsid(0):
                    continue
                if process.ppid() != os.getpid() or not os.waitpid(process.pid, os.WNOHANG)[0]:
                    found.append(process)
        return found

    def end(self) -> None:
        processes.end(self.process, grace=15)

    def write(self, project: str, workloads: Mapping[str, Any], version: str) -> Path:
        """A project's file, beside code that answers with this version."""
        folder = self.folder / "projects" / project
        folder.mkdir(parents=True, exist_ok=True)
        for source in _SOURCES.glob("*.py"):
            (folder / source.name).write_text(source.read_text().replace("the version that was applied", version))
        (folder / "stoker.yaml").write_text(json.dumps({"pools": {"local": {"price": 3600}}, **workloads}))
        return folder / "stoker.yaml"

    def on_a_card(self, name: str, mib: int) -> dict[str, Any]:
        return {"gpu": f"{mib}MiB", "env": {"NAME": name, "MIB": mib, "BOOK": str(self.book)}}


def wait_for(what: str, probe: Callable[[], _T], patience: float = PATIENCE) -> _T:
    deadline = time.monotonic() + patience
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise Failure(f"waited {patience:g} s for {what}")
        time.sleep(0.05)
    return found
