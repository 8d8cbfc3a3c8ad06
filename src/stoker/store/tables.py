"""The queries. Each function runs in one transaction."""

import json
from dataclasses import astuple, replace
from sqlite3 import Connection
from typing import Any

import msgspec

from stoker.core.models.payload import NOTHING_KNOWN, Payload
from stoker.core.schedules.duty import Override
from stoker.spec.pins import Pins
from stoker.store import memos
from stoker.store.records import (
    Changes,
    EventRecord,
    Learnt,
    PoolRecord,
    RevisionRecord,
    SecretRecord,
    ServerKeyRecord,
    TokenRecord,
    WorkloadRecord,
)

KEPT_REVISIONS = 10  # of each finished status, so that failed applies never push out one to roll back to
KEPT_EVENTS = 50_000
_SERVER_KEYS = "server_keys"

_pins = msgspec.json.Decoder(Pins).decode


def workloads(database: Connection) -> list[WorkloadRecord]:
    return [
        WorkloadRecord(name, kind, project, owner, None if start is None else Override(bool(start), until), *rest)
        for name, kind, project, owner, start, until, *rest in database.execute("SELECT * FROM workloads")
    ]


def revisions(database: Connection, workload: str | None = None) -> list[RevisionRecord]:
    """Oldest first."""
    where, arguments = ("", []) if workload is None else ("WHERE workload = ?", [workload])
    rows = database.execute(f"SELECT * FROM revisions {where} ORDER BY number", arguments)
    return list(map(_revision, rows))


def pools(database: Connection) -> list[PoolRecord]:
    return [PoolRecord(name, owner, json.loads(text)) for name, owner, text in database.execute("SELECT * FROM pools")]


def server_keys(database: Connection) -> dict[str, ServerKeyRecord]:
    return {key: ServerKeyRecord(*each) for key, each in (memos.read(database, _SERVER_KEYS) or {}).items()}


def commit(database: Connection, changes: Changes) -> None:
    if changes.server_keys is not None:
        memos.write(database, _SERVER_KEYS, {key: astuple(each) for key, each in changes.server_keys.items()})
    database.executemany("DELETE FROM workloads WHERE name = ?", [[name] for name in changes.removed_workloads])
    database.executemany("DELETE FROM pools WHERE name = ?", [[name] for name in changes.removed_pools])
    for pool in changes.pools:
        database.execute("REPLACE INTO pools VALUES (?, ?, ?)", (pool.name, pool.project, json.dumps(pool.document)))
    for workload in changes.workloads:
        override = astuple(workload.override) if workload.override else (None, None)
        naming = (workload.name, workload.kind, workload.project, workload.owner)
        database.execute(
            "INSERT INTO workloads VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE SET "
            "override_is_start = ?5, override_until = ?6, last_due = coalesce(max(last_due, ?7), last_due, ?7)",
            (*naming, *override, workload.last_due, workload.preview_of),
        )
    for revision in changes.revisions:
        content = (revision.workload, revision.number, json.dumps(revision.document), _json(revision.pins))
        database.execute(
            "INSERT INTO revisions VALUES (?, ?, ?, ?, ?, ?, ?, '', '', NULL, NULL, NULL, NULL, ?, '', ?)",
            (
                *content,
                revision.created_at,
                revision.author,
                revision.expires_at,
                revision.skips_checks,
                revision.folder,
            ),
        )
    update_revisions(database, [*changes.superseded, *changes.revisions])


def set_last_due(database: Connection, workload: str, at: float) -> None:
    database.execute("UPDATE workloads SET last_due = ? WHERE name = ?", (at, workload))


def update_revisions(database: Connection, changed: list[RevisionRecord]) -> None:
    """Only what has become of them changes. Those of a workload that has been removed are left out."""
    for revision in changed:
        database.execute(
            "UPDATE revisions SET note = ?, status = ?, canary_percent = ?, environment = ?, peak_bytes = ?, "
            "cold_start_seconds = ?, pins = ?, payload = ? WHERE workload = ? AND number = ? AND created_at = ?",
            (
                *(revision.note, revision.status, revision.canary_percent, *astuple(revision.learnt)),
                *(_json(revision.pins), _json(revision.payload)),
                *(revision.workload, revision.number, revision.created_at),
            ),
        )
        database.execute(
            "DELETE FROM revisions WHERE workload = ?1 AND number IN (SELECT number FROM revisions "
            "WHERE workload = ?1 AND status = ?2 ORDER BY number DESC LIMIT -1 OFFSET ?3)",
            (revision.workload, revision.status, KEPT_REVISIONS),
        )


def secrets(database: Connection) -> list[SecretRecord]:
    return [SecretRecord(*row) for row in database.execute("SELECT * FROM secrets")]


def put_secret(database: Connection, secret: SecretRecord) -> None:
    database.execute("REPLACE INTO secrets VALUES (?, ?, ?, ?)", astuple(secret))


def remove_secret(database: Connection, name: str) -> None:
    database.execute("DELETE FROM secrets WHERE name = ?", [name])


def tokens(database: Connection) -> list[TokenRecord]:
    return [
        TokenRecord(holder, digest, role, tuple(json.loads(endpoints)), gpu_limit, created_at)
        for holder, digest, role, endpoints, gpu_limit, created_at in database.execute("SELECT * FROM tokens")
    ]


def put_token(database: Connection, token: TokenRecord) -> None:
    values = (token.holder, token.digest, token.role, json.dumps(token.endpoints), token.gpu_limit, token.created_at)
    database.execute("INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?)", values)


def remove_token(database: Connection, holder: str) -> None:
    database.execute("DELETE FROM tokens WHERE holder = ?", [holder])


def add_events(database: Connection, added: list[EventRecord]) -> None:
    rows = [(event.time, event.workload, event.message) for event in added]
    database.executemany("INSERT INTO events (time, workload, message) VALUES (?, ?, ?)", rows)
    database.execute("DELETE FROM events WHERE id <= (SELECT max(id) FROM events) - ?", [KEPT_EVENTS])


def events(database: Connection, workload: str | None, after: int | None, limit: int) -> list[EventRecord]:
    """The first ones after an id, or else the last ones. Oldest first."""
    rows = database.execute(
        f"SELECT time, workload, message, id FROM events WHERE id > :after {'AND workload = :name' * bool(workload)} "
        f"ORDER BY id {'DESC' if after is None else 'ASC'} LIMIT :limit",
        {"after": after or 0, "name": workload, "limit": limit},
    )
    return [EventRecord(*row) for row in sorted(rows, key=lambda row: row[3])]


def _revision(row: tuple[Any, ...]) -> RevisionRecord:
    name, number, spec, pins, at, by, ends, note, status, share, *learnt, skips_checks, payload, folder = row
    return RevisionRecord(
        *(name, number, json.loads(spec), _pins(pins), at, by, ends, note, status, share),
        learnt=Learnt(*learnt),
        skips_checks=bool(skips_checks),
        payload=_payload(payload),
        folder=folder,
    )


def _payload(text: str) -> Payload:
    """It is read afresh before the revision's next start, so one that another version of Stoker wrote may be lost."""
    try:
        return replace(msgspec.json.decode(text, type=Payload), is_binding=False)
    except msgspec.DecodeError:
        return NOTHING_KNOWN


def _json(value: Pins | Payload) -> str:
    return msgspec.json.encode(value).decode()
