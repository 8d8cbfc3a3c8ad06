"""Runs, and the queries on them. Each function is one transaction."""

from dataclasses import dataclass, field
from sqlite3 import Connection
from typing import Any

import msgspec

from stoker.spec.pins import Pins
from stoker.views import RunKind, RunState

_UNFINISHED = "state IN ('queued', 'running')"
_RESUMES = "json_extract(record, '$.resumes') IS NOT NULL"


@dataclass(frozen=True)
class RunRecord:
    """Stored as JSON, so a new field needs a default, and none is ever renamed."""

    id: int
    name: str  # the job's or the pipeline's, also for its steps and trials
    kind: RunKind
    project: str
    owner: str
    document: dict[str, Any]  # as in stoker.yaml, whose keys every later version reads
    created_at: float
    folder: str | None = None  # the project's own, if it runs there and not in the snapshot
    pins: Pins = field(default_factory=Pins)
    parameters: dict[str, str] = field(default_factory=dict)
    skips_checks: bool = False
    parent: int | None = None
    part: str = ""  # which of its parent's steps or trials it is
    inputs: dict[str, int] = field(default_factory=dict)  # the runs whose outputs it is given, by step
    resumes: int | None = None  # the run that it carries on from
    due_at: float | None = None  # the time of its `cron` that it is for
    is_command: bool = False  # it is from `stoker run -- COMMAND`, and in no file

    state: RunState = "queued"
    started_at: float | None = None
    ended_at: float | None = None
    exit_code: int | None = None
    detail: str | None = None  # how it ended; before that, why it is being cancelled
    is_cancelled: bool = False
    attempts: int = 0
    cards: tuple[str, ...] = ()  # those that it has, or had last
    environments: tuple[str, ...] = ()  # the keys of those that it uses
    progress: dict[str, Any] = field(default_factory=dict)  # what its kind needs to carry on after a restart

    @property
    def is_over(self) -> bool:
        return self.state not in ("queued", "running")


_decode = msgspec.json.Decoder(RunRecord).decode


def put(database: Connection, records: list[RunRecord]) -> None:
    rows = [(each.id, each.parent, each.name, each.state, msgspec.json.encode(each).decode()) for each in records]
    database.executemany(
        "INSERT INTO runs VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET state = ?4, record = ?5", rows
    )
    dues = [(each.due_at, each.name) for each in records if each.due_at]
    database.executemany("UPDATE workloads SET last_due = max(coalesce(last_due, 0), ?) WHERE name = ?", dues)


def last_id(database: Connection) -> int:
    return int(database.execute("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'runs'").fetchone()[0])


def one(database: Connection, run: int) -> RunRecord | None:
    return next(iter(_select(database, "id = ?", run)), None) if 0 <= run < 1 << 63 else None  # SQLite's range


def parts_of(database: Connection, run: int) -> list[RunRecord]:
    return _select(database, "parent = ? ORDER BY id", run)


def unfinished(database: Connection) -> list[RunRecord]:
    """With all of their parts, finished or not. Parents come first."""
    live = f"SELECT id FROM runs WHERE {_UNFINISHED}"
    return _select(database, f"id IN ({live}) OR parent IN ({live}) ORDER BY id")


def history(database: Connection, name: str | None, limit: int, only_unfinished: bool = False) -> list[RunRecord]:
    """Newest first, without steps and trials."""
    conditions = ["parent IS NULL", *["name = ?1"] * (name is not None), *[_UNFINISHED] * only_unfinished]
    return _select(database, f"{' AND '.join(conditions)} ORDER BY id DESC LIMIT ?2", name, limit)


def taker_of(database: Connection, run: RunRecord) -> RunRecord | None:
    """The last to have started of those that carry on from it, directly or not."""
    later = _select(database, f"parent IS NULL AND name = ? AND id > ? AND {_RESUMES} ORDER BY id", run.name, run.id)
    heirs, taker = {run.id}, None
    for record in later:
        if record.resumes in heirs:
            heirs.add(record.id)
            taker = record if record.attempts else taker
    return taker


def latest(database: Connection) -> dict[str, RunRecord]:
    """By name."""
    newest = "SELECT max(id) FROM runs WHERE parent IS NULL AND name IN (SELECT name FROM workloads) GROUP BY name"
    return {record.name: record for record in _select(database, f"id IN ({newest})")}


def finished(database: Connection, name: str | None = None) -> list[int]:
    """Oldest first, without steps and trials."""
    query = f"SELECT id FROM runs WHERE parent IS NULL AND NOT {_UNFINISHED} AND (?1 IS NULL OR name = ?1) ORDER BY id"
    return [run for (run,) in database.execute(query, [name])]


def owners_of_finished(database: Connection, name: str) -> dict[int, str]:
    query = (
        f"SELECT id, json_extract(record, '$.owner') FROM runs WHERE parent IS NULL AND name = ? AND NOT {_UNFINISHED}"
    )
    return dict(database.execute(query, [name]))


def names(database: Connection) -> dict[int, str]:
    return dict(database.execute("SELECT id, name FROM runs"))


def used_lately(database: Connection) -> list[tuple[str, Pins, tuple[str, ...]]]:
    """The pins and environments of each applied name's last run that succeeded, and of a later one that failed."""
    newest = "SELECT max(id) FROM runs WHERE parent IS NULL AND name IN (SELECT name FROM workloads) AND state"
    query = (
        f"WITH RECURSIVE family(id) AS ({newest} = 'succeeded' GROUP BY name "
        f"UNION {newest} IN ('succeeded', 'failed') GROUP BY name "
        "UNION SELECT runs.id FROM runs, family WHERE parent = family.id) "
        "SELECT DISTINCT name, json_extract(record, '$.pins', '$.environments') FROM runs WHERE id IN family"
    )
    decode = msgspec.json.Decoder(tuple[Pins, tuple[str, ...]]).decode
    return [(name, *decode(text)) for name, text in database.execute(query)]


def families(database: Connection, runs: list[int]) -> dict[int, list[int]]:
    """Each with itself, its parts and theirs."""
    query = (
        "WITH RECURSIVE family(id) AS (SELECT ? UNION ALL SELECT runs.id FROM runs, family WHERE parent = family.id) "
        "SELECT id FROM family"
    )
    return {run: [member for (member,) in database.execute(query, [run])] for run in runs}


def remove(database: Connection, runs: list[int]) -> None:
    """With their parts."""
    database.executemany("DELETE FROM runs WHERE id = ?", [[run] for run in runs])


def _select(database: Connection, condition: str, *arguments: object) -> list[RunRecord]:
    return [_decode(text) for (text,) in database.execute(f"SELECT record FROM runs WHERE {condition}", arguments)]
