"""The folder where a server keeps its state, and through which the command line finds it."""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

import platformdirs


class HomeInUse(Exception):
    pass


@dataclass(frozen=True)
class ServerAddress:
    url: str
    token: str


class Home:
    def __init__(self) -> None:
        self.path = Path(os.environ.get("STOKER_HOME") or platformdirs.user_data_dir("stoker")).expanduser().absolute()
        self.serve_cache = self.path / "cache" / "serve"
        self._lock = self.path / "server.lock"
        self._address = self.path / "server.json"

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Be this home's one server. The kernel drops the lock however the process ends."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(self._lock, "a") as lock:
            for _ in range(10):  # find_server holds the lock for a moment
                if _try_lock(lock, fcntl.LOCK_EX):
                    break
                time.sleep(0.02)
            else:
                raise HomeInUse(
                    f"A Stoker server is already using {self.path}; `stoker ls` shows what it serves. Stop it, or "
                    "give this one another folder in STOKER_HOME and another --port."
                )
            self._address.unlink(missing_ok=True)
            try:
                yield
            finally:
                self._address.unlink(missing_ok=True)

    def publish(self, address: ServerAddress) -> None:
        partial = self._address.with_suffix(".partial")
        partial.unlink(missing_ok=True)
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            json.dump(asdict(address), file)
        partial.rename(self._address)

    def find_server(self) -> ServerAddress | None:
        try:
            with open(self._lock) as lock:
                if _try_lock(lock, fcntl.LOCK_SH):  # a killed server's port may be anyone's by now
                    return None
            fields = json.loads(self._address.read_text())
        except FileNotFoundError:
            return None
        return ServerAddress(fields["url"], fields["token"])


def _try_lock(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
