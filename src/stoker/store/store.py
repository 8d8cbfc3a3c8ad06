"""Runs queries on one thread, in the order they were asked for, so that a slow disk never stalls the gateway."""

import asyncio
import sqlite3
import sys
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from stoker.store import schema
from stoker.store.schema import StoreError

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Store:
    def __init__(self, path: Path | None) -> None:
        self._database = schema.connect(path)
        self._thread = ThreadPoolExecutor(1, "store")
        self._owed: dict[Hashable, Callable[[sqlite3.Connection], None]] = {}  # only that thread touches these

    def run(
        self, query: Callable[Concatenate[sqlite3.Connection, _P], _T], *args: _P.args, **kwargs: _P.kwargs
    ) -> asyncio.Future[_T]:
        """Once this is done, what it wrote is on the disk. It raises StoreError, and then nothing has changed."""

        def transact() -> _T:
            self._pay_what_is_owed()
            try:
                with self._database:
                    return query(self._database, *args, **kwargs)
            except sqlite3.DatabaseError as error:
                if not (fix := _fix_for(error)):
                    raise
                raise StoreError(f"The server can't use its database: {error}. {fix}.") from None

        return asyncio.get_running_loop().run_in_executor(self._thread, transact)

    def note(
        self, query: Callable[Concatenate[sqlite3.Connection, _P], None], *args: _P.args, **kwargs: _P.kwargs
    ) -> None:
        """For what a restart could do without: events and measurements."""
        self.run(query, *args, **kwargs).add_done_callback(_report)

    def keep(self, key: Hashable, query: Callable[[sqlite3.Connection], None]) -> None:
        """As `note`, for what has to last. If the disk is full it waits, until another with its key takes its place."""
        self._thread.submit(self._owed.__setitem__, key, query)
        self.note(lambda _: None)

    async def caught_up(self) -> None:
        await self.run(lambda _: None)

    def close(self) -> None:
        self._thread.shutdown()
        self._pay_what_is_owed()
        self._database.close()

    def _pay_what_is_owed(self) -> None:
        """All or none, so that no later one is stored without an earlier."""
        owed = dict(self._owed)
        self._owed.clear()
        try:
            with self._database:
                for query in owed.values():
                    query(self._database)
        except sqlite3.DatabaseError as error:
            if not _fix_for(error):
                raise
            self._owed.update(owed)


def _fix_for(error: sqlite3.DatabaseError) -> str | None:
    """None if the fault is the query's own."""
    if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return "Stop it, and put a backup in its place with `stoker restore --replace`"
    return "Check its disk" if isinstance(error, sqlite3.OperationalError) else None


def _report(write: asyncio.Future[None]) -> None:
    if not write.cancelled() and (error := write.exception()):
        with suppress(OSError):  # the server's log may be on the same disk
            print(error, file=sys.stderr)
