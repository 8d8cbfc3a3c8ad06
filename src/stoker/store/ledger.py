"""The ledger's tables."""

import sqlite3
from collections.abc import Iterable

from stoker.core.cost.entries import Account, Entry, Payer, Use

_ADD = """
    INSERT INTO ledger_draft VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
"""


def add(database: sqlite3.Connection, entries: Iterable[Entry]) -> None:
    rows = ((e.hour, *e.account[:3], *e.account.payer, e.account.is_simulated, *e[2:]) for e in entries)
    database.executemany(_ADD, rows)


def totals(database: sqlite3.Connection, since: float, until: float) -> list[Entry]:
    """One for each account and use, and apart from that one for its time with no price. Their `hour` is 0."""
    rows = database.execute(
        """SELECT pool, machine, card, workload, kind, project, owner, step, simulated, use, sum(seconds), sum(cost)
        FROM ledger_draft WHERE hour >= ? AND hour < ? GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, cost IS NULL""",
        (since, until),
    )
    return [Entry(0, Account(*r[:3], Payer(*r[3:8]), bool(r[8])), Use(r[9]), r[10], r[11]) for r in rows]
