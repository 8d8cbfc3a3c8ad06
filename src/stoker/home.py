"""The folder where a server keeps its state, and through which the command line finds it."""

import fcntl
import json
import os
import time
from collections.abc import Iterator, Mapping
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
    certificate: str | None = None  # in PEM: what to trust, in place of the system's


class Storage:
    """The folders that hold a server's large things. In each of the first three, an entry is a folder named by key."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.trees = root / "trees"  # snapshots of code and weights
        self.downloads = root / "downloads"
        self.envs = root / "envs"
        self.packages = root / "cache" / "packages"
        self.work = root / "work"  # where models run
        self.logs = root / "logs"
        self.runs = root / "runs"  # by id: each one's output, checkpoint and log
        self.notebooks = root / "notebooks"  # by owner and name: each one's files and settings
        self.tasks = root / "tasks"  # what outlives the server, for the next to find


class Home:
    def __init__(self) -> None:
        self.path = Path(os.environ.get("STOKER_HOME") or platformdirs.user_data_dir("stoker")).expanduser().absolute()
        self.database = self.path / "stoker.db"
        self.settings = self.path / "settings.json"
        self.login = self.path / "login.json"
        self.server_log = self.path / "server.log"
        self.storage = Storage(self.path)
        self.serve_storage = Storage(self.path / "cache" / "serve")
        self._lock = self.path / "server.lock"
        self._address = self.path / "server.json"

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Be this home's one server. The kernel drops the lock however the process ends."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(self._lock, "a") as lock:
            for _ in range(10):  # is_claimed holds the lock for a moment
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
        write_private(self._address, asdict(address))

    def is_claimed(self) -> bool:
        try:
            with open(self._lock) as lock:
                if _try_lock(lock, fcntl.LOCK_SH):
                    return False
        except FileNotFoundError:
            return False
        return True

    def find_server(self) -> ServerAddress | None:
        return read_address(self._address) if self.is_claimed() else None  # a killed one's port may be anyone's by now


def read_address(file: Path) -> ServerAddress | None:
    try:
        fields = json.loads(file.read_text())
    except FileNotFoundError:
        return None
    return ServerAddress(fields["url"], fields["token"], fields.get("certificate"))


def write_private(file: Path, fields: Mapping[str, object]) -> None:
    """Whole or not at all, readable by its owner alone, and still there after a power cut."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    partial = file.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as written:
        json.dump(fields, written)
        written.flush()
        os.fsync(written.fileno())
    partial.rename(file)
    folder = os.open(file.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _try_lock(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
