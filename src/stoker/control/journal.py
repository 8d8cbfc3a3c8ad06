"""Events and workloads' output, with secrets masked. They reach the disk a moment later, off the request path."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from stoker.control.access.secrets import Secrets
from stoker.core.masking import GOES_ON
from stoker.gateway.failures import Failure
from stoker.spec.units import format_size
from stoker.store import logs, tables
from stoker.store.records import EventRecord
from stoker.store.store import Store

_FLUSH_SECONDS = 0.2
_LAST_LINES, _LAST_LINES_WIDTH = 20, 500
_TRACEBACK_LINES, _TRACEBACK_WIDTH = 1000, 4000  # an exception may quote the whole request


class Display(Protocol):
    """The server's own terminal."""

    def hide_secrets(self, mask: Callable[[str], str]) -> None:
        """In what it shows of its own accord. What it is given here has been masked."""

    def event(self, name: str | None, text: str, *, is_warning: bool = False) -> None: ...

    def output(self, name: str, line: str) -> None: ...

    def failure(self, failure: Failure) -> None: ...

    def progress(self, what: str, done: int, total: int) -> None: ...


class Journal:
    def __init__(self, store: Store, folder: Path, secrets: Secrets, display: Display) -> None:
        self.display = display
        self.secrets = secrets
        display.hide_secrets(lambda text: secrets.mask.apply(text))
        self._store = store
        self._folder = folder
        self._events: list[EventRecord] = []
        self._lines: dict[str, list[str]] = {}
        self._flush_timer: asyncio.TimerHandle | None = None

    def event(self, name: str | None, text: str, *, is_warning: bool = False) -> None:
        text = self.secrets.mask.apply(text)
        self._events.append(EventRecord(time.time(), name, text))
        self._flush_soon()
        self.display.event(name, text, is_warning=is_warning)

    def add_line(self, name: str, masked_line: str) -> None:
        self._lines.setdefault(name, []).append(masked_line + "\n")
        self._flush_soon()
        self.display.output(name, masked_line)

    def failure(self, failure: Failure) -> None:
        """It goes into the endpoint's log, and is no event: those would soon be all of one kind."""
        mask = self.secrets.mask.apply
        traceback = "\n".join(
            line[:_TRACEBACK_WIDTH] for line in mask(failure.traceback).splitlines()[-_TRACEBACK_LINES:]
        )
        request_id = failure.request_id and mask(failure.request_id)
        failure = failure._replace(message=mask(failure.message), request_id=request_id, traceback=traceback)
        if lines := failure.lines():
            self._lines.setdefault(failure.endpoint, []).extend(line + "\n" for line in lines)
            self._flush_soon()
        self.display.failure(failure)

    async def events(self, name: str | None, after: int | None, limit: int) -> list[EventRecord]:
        self.flush()
        return await self._store.run(tables.events, name, after, limit)

    async def lines(self, name: str, after: int | None, count: int) -> tuple[list[str], int]:
        self.flush()
        return await self._store.run(lambda _: logs.read(self._folder / name, after, count))

    def remove_lines(self, name: str) -> None:
        self._lines.pop(name, None)
        self._store.note(lambda _: logs.remove(self._folder / name))

    def flush(self) -> None:
        if self._flush_timer:
            self._flush_timer.cancel()
        events, lines = self._events, self._lines
        self._events, self._lines, self._flush_timer = [], {}, None

        def write_lines(_: object) -> None:
            for name, added in lines.items():
                logs.append(self._folder / name, "".join(added))

        if lines:
            self._store.note(write_lines)
        if events:
            self._store.note(tables.add_events, events)

    def _flush_soon(self) -> None:
        self._flush_timer = self._flush_timer or asyncio.get_running_loop().call_later(_FLUSH_SECONDS, self.flush)


class Reporter:
    """One workload's news."""

    def __init__(self, name: str, journal: Journal, on_progress: Callable[[str], None] = lambda _: None) -> None:
        self._name = name
        self._journal = journal
        self._on_progress = on_progress
        self._line_start = ""
        self.last_lines: deque[str] = deque(maxlen=_LAST_LINES)

    def event(self, text: str, *, is_warning: bool = False) -> None:
        self._journal.event(self._name, text, is_warning=is_warning)

    def output(self, line: str) -> None:
        mask, line = self._journal.secrets.mask, self._line_start + line
        shown, self._line_start = mask.apply_to_start(line[:-1]) if line.endswith(GOES_ON) else (mask.apply(line), "")
        self.last_lines.append(shown[:_LAST_LINES_WIDTH])
        self._journal.add_line(self._name, shown)

    def progress(self, what: str, done: int, total: int) -> None:
        what = self._journal.secrets.mask.apply(what)
        self._on_progress(f"{what}: {100 * done // total}% of {format_size(total)}" if total else what)
        self._journal.display.progress(what, done, total)
