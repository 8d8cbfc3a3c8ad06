"""A `stoker server`, and the project that is applied to it."""

import json
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from bench.contenders import SERVERS, Contender
from bench.results import Failure
from bench.server import Server, running_in
from stoker import Client, StokerError

Endpoints = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Project:
    server: Server
    client: Client

    def apply(self, endpoints: Endpoints, code: str | None = None, pools: Endpoints | None = None) -> float:
        """The seconds that `stoker apply` takes. `code` is a file in servers/ that the endpoints name."""
        folder = self.server.home / "project"
        folder.mkdir(exist_ok=True)
        if code:
            shutil.copy(SERVERS / code, folder)
        lines = [f"  {name}: {json.dumps(spec)}\n" for name, spec in endpoints.items()]
        (folder / "stoker.yaml").write_text("".join([f"pools: {json.dumps(pools or {})}\n", "endpoints:\n", *lines]))
        started = time.perf_counter()
        self.server.stoker("apply", str(folder / "stoker.yaml"))
        return time.perf_counter() - started

    def predict(self, name: str, instances: list[Any]) -> Any:
        match answer := self.server.request(f"/endpoints/{name}/predict", json.dumps({"instances": instances})):
            case {"predictions": predictions}:
                return predictions
        raise Failure(f"answered {answer!r} instead of predictions")


@contextmanager
def fresh_home() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="b") as home:
        yield Path(home)


@contextmanager
def serving(home: Path, contender: Contender) -> Iterator[Project]:
    published = home / "state" / "server.json"
    published.unlink(missing_ok=True)  # a server that was killed leaves its address behind
    with running_in(home, contender) as server:
        server.wait_for("its address", published.exists, interval=0.01)
        address = json.loads(published.read_text())
        try:
            client = Client(address["url"], address["token"])
            yield Project(replace(server, port=urlsplit(client.server().gateway_url).port), client)
        except StokerError as error:
            raise Failure(f"{error}: {server.log_tail()}") from error
