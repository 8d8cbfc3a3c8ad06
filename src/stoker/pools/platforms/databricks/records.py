"""What is written down before anything is made in a workspace, for the next server to find."""

from collections.abc import Callable
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

import msgspec

from stoker.home import Storage
from stoker.pools.clouds.owner import folder_of
from stoker.pools.platforms.databricks.api import Access, Settings
from stoker.pools.platforms.records import Records
from stoker.pools.tasks import Ending, Log
from stoker.spec.units import format_duration


class Record(msgspec.Struct, kw_only=True):
    shelf: ClassVar[str]

    key: str  # names its file
    access: Access


class SiteRecord(Record, kw_only=True):
    """A workspace that has been used, where orphans are looked for."""

    shelf = "workspaces"

    volumes: list[str] = []


class Job(msgspec.Struct, kw_only=True):
    folder: str  # in the volume
    token: str
    seconds: int  # that Databricks allows the run
    grace: float
    kept: dict[str, str]  # the server's folders that come back, by variable
    watched: tuple[str, str] | None
    masked: list[str]
    run_id: int | None = None
    next_log: int = 0


class Session(msgspec.Struct, kw_only=True):
    idle_minutes: int
    host: str
    ended_before: int | None = None  # its cluster's last termination, which says nothing of this session


class TaskRecord(Record, kw_only=True):
    """Its key is the task's id."""

    shelf = "tasks"

    name: str  # its NAME_TAG
    workload: str
    settings: Settings
    logs: list[tuple[str, str]]
    job: Job | None = None
    session: Session | None = None
    is_supplied: bool = False  # its secrets and files are there
    is_asked: bool = False  # so it may be billing
    asked_at: float | None = None
    cards: int = 0  # of its node
    began_at: float | None = None
    stopped_at: float | None = None
    ending: Ending | None = None
    is_removed: bool = False  # control has let go of it, and its secrets and files are yet to be cleared

    @property
    def log_files(self) -> list[Log]:
        return [Log(Path(folder), prefix) for folder, prefix in self.logs]


class ClusterRecord(Record, kw_only=True):
    """A notebook's cluster. Its key is its NAME_TAG."""

    shelf = "clusters"

    volume: str  # the notebook's lasting identity
    pool: str
    cluster_id: str | None = None
    asked_at: float | None = None  # for one to be created, with no answer yet


class ServingRecord(Record, kw_only=True):
    shelf = "serving"

    name: str
    host: str = ""
    has_gpus: bool = False
    pool: str = ""
    joined_at: float = 0  # when it last got a replica, having had none
    replicas: list[tuple[str, str]] = []  # the workload and revision of each that is served by it
    is_ours_to_stop: bool = False
    started_at: float | None = None  # when it was told to, until that shows


_Record = TypeVar("_Record", bound=Record)


class Shelf(Generic[_Record]):
    """Records that are also in memory. Its writes block for a moment. They are rare, and nothing may overtake them."""

    def __init__(self, root: Path, kind: type[_Record], on_problem: Callable[[str], None]) -> None:
        self._records = Records(root / kind.shelf, kind)
        self.by_key = {record.key: record for record in self._records.read(on_problem)}

    def put(self, record: _Record) -> _Record:
        """Raises OSError."""
        self._records.write(record.key, record)
        self.by_key[record.key] = record
        return record

    def drop(self, record: _Record) -> None:
        self._records.drop(record.key)
        self.by_key.pop(record.key, None)


def still_billing(storage: Storage) -> list[str]:
    """What to tell of all that a server has left on, in whole sentences."""
    root, lines = folder_of(storage, "databricks"), []
    for task in Shelf(root, TaskRecord, lambda _: None).by_key.values():
        if task.is_asked and not task.ending:
            idle = task.session and f"once it has been idle for {format_duration(task.session.idle_minutes * 60)}"
            ends = f"Databricks stops it {idle}, but not at the end of any hours" if idle else "Its `timeout` holds"
            lines.append(
                f"{task.workload} is left running on Databricks, and billed, on a {task.settings.node}. {ends}."
            )
    for each in Shelf(root, ServingRecord, lambda _: None).by_key.values():
        if each.is_ours_to_stop:
            fix = "Stop it in the workspace, or start the server again"
            lines.append(f"The serving endpoint {each.name} is left running on Databricks, and billed. {fix}.")
    return lines
