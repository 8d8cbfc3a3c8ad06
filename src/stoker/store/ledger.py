"""The ledger: what is added to it, and what is read from it.

The present hour is in `ledger_open`. When it ends it is added to its hour, day, month and year at once, so a year is
read from a few coarse sums. A period holds the hours that start in it, and likewise the days, months or years that
have been rolled up. So periods that adjoin always add up.
"""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any

from stoker.core.cost.entries import DAY, Account, Entry, Payer, Use
from stoker.core.cost.periods import Grain, Span
from stoker.store import ledger_rolling, ledger_spans
from stoker.store.ledger_rolling import ADDING, LINE
from stoker.store.ledger_spans import Tile

_ADD = f"INSERT INTO ledger_open VALUES ({', '.join('?' * 14)}) {ADDING.format(f'(hour, {LINE})')}"
_USES = {use.value: use for use in Use}
_IN_PERIOD = "hour >= :since AND hour < :until"


def add(database: sqlite3.Connection, entries: Iterable[Entry]) -> None:
    rows = [
        (hour, pool, machine, card, *payer, int(is_simulated), use.value, int(cost is not None), seconds, cost or 0.0)
        for hour, (pool, machine, card, payer, is_simulated), use, seconds, cost in entries
    ]
    hours = {int(row[0]) for row in rows}
    was_open = {hour for (hour,) in database.execute("SELECT hour FROM ledger_open LIMIT 1")}
    is_turning = not hours <= was_open
    for day in _days(hours) if is_turning else ():
        ledger_rolling.begin(database, day)
    database.executemany(_ADD, rows)
    if is_turning:
        for day in _days((hours | was_open) - {max(hours)}):
            ledger_rolling.close(database, day, but_for=max(hours))
        ledger_rolling.roll_up(database)


def totals(
    database: sqlite3.Connection, since: float, until: float, *, pool: str | None = None, workload: str | None = None
) -> list[Entry]:
    """One for each account and use, and apart from that one for its time with no price. Their `hour` is 0."""
    wanted = {"since": since, "until": until, "pool": pool, "workload": workload}
    sums = _sums(ledger_spans.tiles(database, since, until), pool, workload)
    rows = database.execute(
        f"""SELECT 0, {LINE}, sum(seconds), sum(cost) FROM (
            SELECT {LINE}, seconds, cost
            FROM (SELECT line, sum(seconds) AS seconds, sum(cost) AS cost FROM {sums} GROUP BY line)
            CROSS JOIN ledger_lines USING (line)
            UNION ALL SELECT {LINE}, seconds, cost FROM ledger_open WHERE {_IN_PERIOD} AND {_only(pool, workload)}
        ) GROUP BY {LINE}""",
        wanted,
    )
    return _entries(rows)


def over_time(
    database: sqlite3.Connection,
    since: float,
    until: float,
    grain: Grain,
    *,
    pool: str | None = None,
    workload: str | None = None,
) -> list[Entry]:
    """Each pool's sums, as fine as `grain` or finer where that is kept. Their `hour` is the start of that span."""
    wanted = {"since": since, "until": until, "pool": pool, "workload": workload}
    tiles = ledger_spans.tiles(database, since, until, grain)
    if workload is None:
        sums = f"{_joined(tiles, 'ledger_pool_sums')} WHERE {_only(pool, None)}"
    else:
        sums = f"(SELECT * FROM {_sums(tiles, pool, workload)}) CROSS JOIN ledger_lines USING (line)"
    rows = database.execute(
        f"""SELECT start, pool, use, is_priced, sum(seconds), sum(cost) FROM (
            SELECT start, pool, use, is_priced, seconds, cost FROM {sums}
            UNION ALL SELECT hour, pool, use, is_priced, seconds, cost FROM ledger_open
            WHERE {_IN_PERIOD} AND {_only(pool, workload)}
        ) GROUP BY 1, 2, 3, 4 ORDER BY start""",
        wanted,
    )
    return [
        Entry(start, Account(name, ""), _USES[use], seconds, cost if is_priced else None)
        for start, name, use, is_priced, seconds, cost in rows
    ]


def names(database: sqlite3.Connection) -> tuple[set[str], set[str]]:
    """Of the pools and the workloads that it knows, removed ones too."""
    pairs = database.execute("SELECT pool, workload FROM ledger_lines UNION SELECT pool, workload FROM ledger_open")
    found = pairs.fetchall()
    return {pool for pool, _ in found}, {workload for _, workload in found if workload}


def _days(hours: Iterable[int]) -> list[Span]:
    return [Span(Grain.DAY, start) for start in sorted({hour - hour % DAY for hour in hours})]


def _only(pool: str | None, workload: str | None) -> str:
    return f"{'1' if pool is None else 'pool = :pool'} AND {'1' if workload is None else 'workload = :workload'}"


def _sums(tiles: Sequence[Tile], pool: str | None, workload: str | None) -> str:
    narrowed = f" WHERE line IN (SELECT line FROM ledger_lines WHERE {_only(pool, workload)})"
    return _joined(tiles, "ledger_sums") + narrowed * (pool is not None or workload is not None)


def _joined(tiles: Sequence[Tile], table: str) -> str:
    """CROSS JOIN makes SQLite look each tile up, where it might otherwise scan the table."""
    keys = ", ".join(f"({grain:d}, {is_lump:d}, {start:d})" for grain, is_lump, start in tiles) or "(NULL, NULL, NULL)"
    return f"(VALUES {keys}) CROSS JOIN {table} ON (grain, is_lump, start) = (column1, column2, column3)"


def _entries(rows: Iterable[Sequence[Any]]) -> list[Entry]:
    return [
        Entry(
            hour,
            Account(pool, machine, card, Payer(*payer), bool(simulated)),
            _USES[use],
            seconds,
            cost if priced else None,
        )
        for hour, pool, machine, card, *payer, simulated, use, priced, seconds, cost in rows
    ]
