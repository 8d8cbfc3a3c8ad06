"""Endpoints' requests by quarter-hour: a row for each of the last days."""

import sqlite3
import struct
from collections.abc import Mapping

from stoker.core.cost.proposals_history import DAYS_KEPT, QUARTER, QUARTERS_A_DAY, UNWATCHED, History

_DAY = struct.Struct(f"<{QUARTERS_A_DAY}i")
_UNWATCHED_DAY = (UNWATCHED,) * QUARTERS_A_DAY
_MOST = 2**31 - 1


def add(database: sqlite3.Connection, now: float, requests: Mapping[str, int]) -> None:
    """A count of 0 records that the endpoint was watched."""
    day, quarter = divmod(int(now // QUARTER), QUARTERS_A_DAY)
    for name, count in requests.items():
        row = database.execute("SELECT counts FROM traffic WHERE workload = ? AND day = ?", (name, day)).fetchone()
        if row is None:  # days far ahead are from a clock that has been put right since
            database.execute("DELETE FROM traffic WHERE workload = ? AND abs(day - ?) > ?", (name, day, DAYS_KEPT))
        counts = list(_DAY.unpack(row[0]) if row else _UNWATCHED_DAY)
        counts[quarter] = min(max(counts[quarter], 0) + count, _MOST)
        database.execute(
            "INSERT OR REPLACE INTO traffic SELECT name, ?, ? FROM workloads WHERE name = ?",
            (day, _DAY.pack(*counts), name),
        )


def history(database: sqlite3.Connection, name: str, now: float) -> History:
    """Up to the quarter-hour that `now` is in."""
    today, quarter = divmod(int(now // QUARTER), QUARTERS_A_DAY)
    days = dict(database.execute("SELECT day, counts FROM traffic WHERE workload = ?", (name,)))
    counts: list[int] = []
    for day in range(today - DAYS_KEPT, today + 1):
        counts += _DAY.unpack(days[day]) if day in days else _UNWATCHED_DAY
    start = ((today - DAYS_KEPT) * QUARTERS_A_DAY + quarter + 1) * QUARTER
    return History(start, counts[quarter + 1 : quarter + 1 + DAYS_KEPT * QUARTERS_A_DAY])
