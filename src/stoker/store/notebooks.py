"""Each notebook's address, and the task that it runs as. Each function is one transaction."""

from dataclasses import dataclass, field
from sqlite3 import Connection

import msgspec

from stoker.core.queue.requests import Destination
from stoker.spec.pins import Pins


@dataclass(frozen=True)
class Seat:
    """What JupyterLab was started with. It is stored before its task is there."""

    task: str
    recipe: str  # a digest of the settings that can't change while it runs
    port: int  # JupyterLab's, as its task sees it
    other_ports: tuple[int, ...]
    cards: tuple[str, ...]
    share: int | None
    started_at: float
    expires_at: float | None
    pins: Pins
    environment: str | None
    has_answered: bool = False
    cluster: Destination | None = None  # and then it has none of this server's `cards`
    gpus: tuple[str, ...] = ()  # as those of its pod are shown
    pool_kind: str = ""

    @property
    def is_elsewhere(self) -> bool:
        return bool(self.cluster) or self.pool_kind not in ("", "local")


@dataclass(frozen=True)
class NotebookRecord:
    """Stored as JSON, so a new field needs a default, and none is ever renamed."""

    name: str
    port: int  # of its address. 0 until it has one
    token: str = field(repr=False)
    inner_token: str = field(repr=False)  # JupyterLab's own, which is of no use from another machine
    seat: Seat | None = None


def put(database: Connection, record: NotebookRecord) -> None:
    """Unless the notebook has been removed."""
    database.execute(
        "REPLACE INTO notebooks SELECT name, ? FROM workloads WHERE name = ? AND kind = 'notebook'",
        (msgspec.json.encode(record).decode(), record.name),
    )


def by_name(database: Connection) -> dict[str, NotebookRecord]:
    rows = database.execute("SELECT name, record FROM notebooks")
    return {name: msgspec.json.decode(text, type=NotebookRecord) for name, text in rows}
