"""Which days, months and years the ledger has, and which of their sums make up a period.

A span is rolled up by deleting its parts, since its own sums already hold them. If time is recorded in it again, what
it had by then is set aside as its lump, and the new time gets parts. So its sums are always its lump plus its parts.
"""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from stoker.core.cost.entries import HOUR
from stoker.core.cost.periods import Grain, Span


class Kept(NamedTuple):
    span: Span
    has_parts: bool
    has_lump: bool


class Tile(NamedTuple):
    """The key of some sums."""

    grain: int
    is_lump: bool
    start: int


def kept(database: sqlite3.Connection, grain: Grain, since: float, until: float) -> list[Kept]:
    """Those that start in that time, in order."""
    rows = database.execute(
        "SELECT start, has_parts, has_lump FROM ledger_spans WHERE grain = ? AND start >= ? AND start < ? ORDER BY 1",
        (grain, since, until),
    )
    return [Kept(Span(grain, start), bool(has_parts), bool(has_lump)) for start, has_parts, has_lump in rows]


def tiles(database: sqlite3.Connection, since: float, until: float, coarsest: Grain = Grain.YEAR) -> list[Tile]:
    """The fewest that hold the period once. What has been rolled up counts as if it were all at its span's start."""

    def inside(grain: Grain, start: float, end: float) -> Iterator[Tile]:
        if grain == Grain.HOUR:
            yield from (Tile(grain, False, hour) for hour in range(int(start), int(end), HOUR) if since <= hour < until)
            return
        for span, has_parts, has_lump in kept(database, grain, start, min(end, until)):
            if span.start >= since and (not has_parts or (grain <= coarsest and span.end <= until)):
                yield Tile(grain, False, span.start)
            elif has_parts and span.end > since:
                if has_lump and span.start >= since:
                    yield Tile(grain, True, span.start)
                yield from inside(Grain(grain - 1), span.start, span.end)

    return list(inside(Grain.YEAR, float("-inf"), until))


def rolled_up(database: sqlite3.Connection) -> list[Span]:
    """Those with no parts. They never overlap."""
    rows = database.execute("SELECT grain, start FROM ledger_spans WHERE NOT has_parts ORDER BY start")
    return [Span(Grain(grain), start) for grain, start in rows]


def first_start(database: sqlite3.Connection) -> int | None:
    query = "SELECT min(start) FROM ledger_spans WHERE grain = ? OR has_lump OR NOT has_parts"
    start: int | None = database.execute(query, (Grain.DAY,)).fetchone()[0]
    return start
