"""Moves the hours that have ended into the ledger's sums, and rolls up old detail.

Detail is kept for the spans that were last written to. No clock is read, so a wrong one can't throw it all away.
"""

import sqlite3

from stoker.core.cost.periods import Grain, Span, span_at
from stoker.store import ledger_spans

# So many days keep their hours, so many months their days, and so many years their months.
WITH_PARTS = {Grain.DAY: 15, Grain.MONTH: 14, Grain.YEAR: 3}

LINE = "pool, machine, card, workload, kind, project, owner, step, is_simulated, use, is_priced"
_UNPLACED_LINE = LINE.replace("machine, card", "'', ''")
_KEYS = {"ledger_sums": "line", "ledger_pool_sums": "pool, use, is_priced"}
ADDING = "ON CONFLICT {} DO UPDATE SET seconds = seconds + excluded.seconds, cost = cost + excluded.cost"


def begin(database: sqlite3.Connection, day: Span) -> None:
    """Before an hour of that day is first written to."""
    for span in (span_at(grain, day.start) for grain in WITH_PARTS):
        known = ledger_spans.kept(database, span.grain, span.start, span.start + 1)
        is_reopened = any(not each.has_parts for each in known)
        for table, key in _KEYS.items() if is_reopened else ():
            database.execute(
                f"""INSERT INTO {table} SELECT grain, 1, start, {key}, seconds, cost FROM {table}
                WHERE grain = ? AND is_lump = 0 AND start = ?""",
                span,
            )
        database.execute(
            """INSERT OR REPLACE INTO ledger_spans
            VALUES (?, ?, 1, ?, (SELECT coalesce(max(turn), 0) + 1 FROM ledger_spans))""",
            (*span, is_reopened or any(each.has_lump for each in known)),
        )


def close(database: sqlite3.Connection, day: Span, but_for: int) -> None:
    """Adds that day's open hours, but for one, to their hour, day, month and year."""
    closing = "hour >= :start AND hour < :end AND hour != :open"
    hours = {"start": day.start, "end": day.end, "open": but_for}
    database.execute(
        f"INSERT OR IGNORE INTO ledger_lines ({LINE}) SELECT {LINE} FROM ledger_open WHERE {closing}", hours
    )
    sources = {"ledger_sums": f"ledger_open CROSS JOIN ledger_lines USING ({LINE})", "ledger_pool_sums": "ledger_open"}
    for grain in Grain:
        start = "hour" if grain == Grain.HOUR else str(span_at(grain, day.start).start)
        for table, key in _KEYS.items():
            database.execute(
                f"""INSERT INTO {table} SELECT {grain:d}, 0, {start}, {key}, seconds, cost FROM {sources[table]}
                WHERE {closing} {ADDING.format(f"(grain, is_lump, start, {key})")}""",
                hours,
            )
    database.execute(f"DELETE FROM ledger_open WHERE {closing}", hours)


def roll_up(database: sqlite3.Connection) -> None:
    for grain, count in WITH_PARTS.items():
        query = "SELECT start FROM ledger_spans WHERE grain = ? AND has_parts ORDER BY turn DESC LIMIT -1 OFFSET ?"
        for (start,) in database.execute(query, (grain, count)).fetchall():
            _drop_parts(database, Span(grain, start))
            if grain == Grain.YEAR:
                _drop_machines(database, Span(grain, start))


def _drop_parts(database: sqlite3.Connection, span: Span) -> None:
    finer = [(grain, span.start, span.end) for grain in range(span.grain)]
    within = "grain = ? AND start >= ? AND start < ?"
    for table in _KEYS:
        database.executemany(f"DELETE FROM {table} WHERE is_lump IN (0, 1) AND {within}", finer)
        database.execute(f"DELETE FROM {table} WHERE is_lump = 1 AND grain = ? AND start = ?", span)
    database.executemany(f"DELETE FROM ledger_spans WHERE {within}", finer)
    database.execute("UPDATE ledger_spans SET has_parts = 0, has_lump = 0 WHERE grain = ? AND start = ?", span)


def _drop_machines(database: sqlite3.Connection, year: Span) -> None:
    """Nodes come and go, and a year is kept for good."""
    its_own = "grain = ? AND is_lump = 0 AND start = ?"
    rows = database.execute(
        f"SELECT seconds, cost, {_UNPLACED_LINE} FROM ledger_sums JOIN ledger_lines USING (line) WHERE {its_own}", year
    ).fetchall()
    database.execute(f"DELETE FROM ledger_sums WHERE {its_own}", year)
    blanks = ", ".join("?" for _ in LINE.split(","))
    database.executemany(f"INSERT OR IGNORE INTO ledger_lines ({LINE}) VALUES ({blanks})", (row[2:] for row in rows))
    database.executemany(
        f"""INSERT INTO ledger_sums SELECT ?, 0, ?, line, ?, ? FROM ledger_lines WHERE ({LINE}) = ({blanks})
        {ADDING.format("(grain, is_lump, start, line)")}""",
        ((*year, *row) for row in rows),
    )
    database.execute(
        "DELETE FROM ledger_lines WHERE line NOT IN (SELECT line FROM ledger_sums WHERE grain = ?)", (Grain.YEAR,)
    )
