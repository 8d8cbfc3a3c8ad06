"""Small JSON documents that belong to the whole server, by name."""

import json
import sqlite3
from typing import Any


def read(database: sqlite3.Connection, name: str) -> Any:
    """None if there is none."""
    row = database.execute("SELECT document FROM memos WHERE name = ?", (name,)).fetchone()
    return json.loads(row[0]) if row else None


def write(database: sqlite3.Connection, name: str, document: object) -> None:
    database.execute("INSERT OR REPLACE INTO memos VALUES (?, ?)", (name, json.dumps(document)))
