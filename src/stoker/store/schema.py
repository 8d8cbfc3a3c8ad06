"""The database's versions. A released step is never edited: a change is a new step at the end."""

import sqlite3
from contextlib import closing
from pathlib import Path

STEPS = (
    """
    CREATE TABLE workloads (
        name TEXT PRIMARY KEY, kind TEXT NOT NULL, project TEXT NOT NULL, owner TEXT NOT NULL,
        override_is_start INTEGER, override_until REAL
    );
    CREATE TABLE revisions (
        workload TEXT NOT NULL REFERENCES workloads ON DELETE CASCADE, number INTEGER NOT NULL,
        document TEXT NOT NULL, pins TEXT NOT NULL, created_at REAL NOT NULL, author TEXT NOT NULL,
        expires_at REAL, note TEXT NOT NULL, status TEXT NOT NULL, canary_percent INTEGER,
        environment TEXT, peak_bytes INTEGER, cold_start_seconds REAL,
        PRIMARY KEY (workload, number)
    );
    CREATE TABLE pools (name TEXT PRIMARY KEY, project TEXT NOT NULL, document TEXT NOT NULL);
    CREATE TABLE secrets (name TEXT PRIMARY KEY, value TEXT NOT NULL, owner TEXT NOT NULL, updated_at REAL NOT NULL);
    CREATE TABLE tokens (
        holder TEXT PRIMARY KEY, digest TEXT NOT NULL UNIQUE, role TEXT NOT NULL, endpoints TEXT NOT NULL,
        gpu_limit REAL, created_at REAL NOT NULL
    );
    CREATE TABLE events (
        id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, workload TEXT, message TEXT NOT NULL
    );
    CREATE INDEX events_by_workload ON events (workload, id);
    """,
    """
    ALTER TABLE revisions ADD COLUMN skips_checks INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE revisions ADD COLUMN payload TEXT NOT NULL DEFAULT '{}';
    """,
    """
    ALTER TABLE workloads ADD COLUMN last_due REAL;
    ALTER TABLE revisions ADD COLUMN folder TEXT;
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY AUTOINCREMENT, parent INTEGER REFERENCES runs ON DELETE CASCADE,
        name TEXT NOT NULL, state TEXT NOT NULL, record TEXT NOT NULL
    );
    CREATE INDEX runs_by_parent ON runs (parent, name, id);
    CREATE INDEX runs_by_state ON runs (state);
    CREATE TABLE notebooks (name TEXT PRIMARY KEY REFERENCES workloads ON DELETE CASCADE, record TEXT NOT NULL);
    CREATE TABLE cached (run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE, key TEXT NOT NULL);
    CREATE INDEX cached_by_key ON cached (key);
    """,
    "ALTER TABLE workloads ADD COLUMN preview_of TEXT",
    """
    CREATE TABLE memos (name TEXT PRIMARY KEY, document TEXT NOT NULL);
    CREATE TABLE traffic (
        workload TEXT NOT NULL REFERENCES workloads ON DELETE CASCADE, day INTEGER NOT NULL, counts BLOB NOT NULL,
        PRIMARY KEY (workload, day)
    );
    CREATE TABLE ledger_open (
        hour INTEGER, pool TEXT, machine TEXT, card TEXT, workload TEXT, kind TEXT, project TEXT, owner TEXT, step TEXT,
        is_simulated INTEGER, use TEXT, is_priced INTEGER, seconds REAL NOT NULL, cost REAL NOT NULL,
        PRIMARY KEY (hour, pool, machine, card, workload, kind, project, owner, step, is_simulated, use, is_priced)
    ) WITHOUT ROWID;
    CREATE TABLE ledger_lines (
        line INTEGER PRIMARY KEY, pool TEXT, machine TEXT, card TEXT, workload TEXT, kind TEXT, project TEXT,
        owner TEXT, step TEXT, is_simulated INTEGER, use TEXT, is_priced INTEGER,
        UNIQUE (workload, pool, machine, card, kind, project, owner, step, is_simulated, use, is_priced)
    );
    CREATE TABLE ledger_sums (
        grain INTEGER, is_lump INTEGER, start INTEGER, line INTEGER, seconds REAL NOT NULL, cost REAL NOT NULL,
        PRIMARY KEY (grain, is_lump, start, line)
    ) WITHOUT ROWID;
    CREATE TABLE ledger_pool_sums (
        grain INTEGER, is_lump INTEGER, start INTEGER, pool TEXT, use TEXT, is_priced INTEGER,
        seconds REAL NOT NULL, cost REAL NOT NULL, PRIMARY KEY (grain, is_lump, start, pool, use, is_priced)
    ) WITHOUT ROWID;
    CREATE TABLE ledger_spans (
        grain INTEGER, start INTEGER, has_parts INTEGER NOT NULL, has_lump INTEGER NOT NULL, turn INTEGER NOT NULL,
        PRIMARY KEY (grain, start)
    ) WITHOUT ROWID;
    """,
)


class StoreError(Exception):
    """Its message gives the cause and the fix."""


def connect(path: Path | None, steps: tuple[str, ...] = STEPS) -> sqlite3.Connection:
    """The database at its newest version; in memory if there is no path."""
    if path:
        path.touch(mode=0o600)  # it holds secrets. SQLite gives its other files the same mode
    database = sqlite3.connect(path or ":memory:", check_same_thread=False)
    try:
        version = require_known(database, str(path), steps)
        database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON")
        if path and 0 < version < len(steps):
            copy(database, path.with_name(f"{path.name}.v{version}"))
        for number, step in enumerate(steps[version:], version + 1):
            database.executescript(f"BEGIN; {step}; PRAGMA user_version={number}; COMMIT")
        database.execute("PRAGMA foreign_keys=ON")
    except sqlite3.DatabaseError as error:
        database.close()
        is_the_disk = error.sqlite_errorname.startswith(("SQLITE_FULL", "SQLITE_IOERR"))
        fix = "Check that its disk has room" if is_the_disk else "If it is damaged, use `stoker restore`"
        raise StoreError(f"{path} can't be opened: {error}. {fix}.") from None
    except StoreError:
        database.close()
        raise
    return database


def require_known(database: sqlite3.Connection, shown_as: str, steps: tuple[str, ...] = STEPS) -> int:
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version > len(steps):
        raise StoreError(f"{shown_as} is from a newer Stoker (format {version}; this one reads {len(steps)}). Upgrade.")
    return version


def copy(database: sqlite3.Connection, to: Path) -> None:
    to.touch(mode=0o600)
    with closing(sqlite3.connect(to)) as target:
        database.backup(target)
        target.execute("PRAGMA journal_mode=DELETE")  # one file, whole
