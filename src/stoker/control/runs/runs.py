"""The runs that have not ended. Each is stored first, and only then begun."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from stoker.background import Background
from stoker.control.errors import NotFound
from stoker.control.runs.folders import RunFolders
from stoker.control.runs.history import History
from stoker.control.runs.kinds import KINDS
from stoker.control.runs.run import Run
from stoker.pools.tasks import Task
from stoker.store import runs as stored
from stoker.store.runs import RunRecord
from stoker.store.schema import StoreError

if TYPE_CHECKING:
    from stoker.control.control import Control

_RETRY_SECONDS = 2
_LINE_UP_SECONDS = 5
_MOST_RESUMED = 100


class Runs:
    def __init__(self, control: "Control", root: Path) -> None:
        self.control = control
        self.registry = control.registry
        self.services = control.registry.services
        self.live: dict[int, Run] = {}
        self.on_ended: list[Callable[[RunRecord], None]] = []
        self.history = History(self.services.store, root, self.live)
        self._root = root
        self._ids = itertools.count(1)
        self._background = Background()
        self._lining_up = 0
        self._is_lined_up = asyncio.Event()

    def next_id(self) -> int:
        return next(self._ids)

    def folders_of(self, run: int) -> RunFolders:
        return RunFolders(self._root / str(run))

    def unfinished(self) -> list[Run]:
        """Without steps and trials."""
        return [run for run in self.live.values() if run.parent is None and not run.record.is_over]

    def mind_the_pools(self) -> None:
        for run in self.live.values():
            run.mind_the_pools()

    async def record(self, run: int) -> RunRecord:
        record = self.live[run].record if run in self.live else await self.services.store.run(stored.one, run)
        if record is None:
            raise NotFound(f"There is no run {run}. `stoker runs` lists them.")
        return record

    async def parts_of(self, run: int) -> list[RunRecord]:
        if run in self.live:
            return [part.record for part in self.live[run].parts.values()]
        return await self.services.store.run(stored.parts_of, run)

    async def resumed_by(self, record: RunRecord) -> list[RunRecord]:
        """The run that it carries on from, then the one that that did, as far as they have not been removed."""
        found: list[RunRecord] = []
        with suppress(NotFound):
            while record.resumes and len(found) < _MOST_RESUMED:
                found.append(record := await self.record(record.resumes))
        return found

    async def purge(self, name: str) -> None:
        """Its finished runs, with their outputs."""
        await self.history.remove(await self.services.store.run(stored.finished, name))

    async def load(self, found: dict[str, Task]) -> None:
        """Takes its own out of the tasks that were found, and reserves their cards. `carry_on` then goes on."""
        store = self.services.store
        # A store that was restored from a backup knows nothing of later runs' folders.
        on_disk = [int(folder.name) for folder in self._root.glob("*") if folder.name.isdecimal()]
        self._ids = itertools.count(max([await store.run(stored.last_id), *on_disk]) + 1)
        loaded: dict[int | None, Run] = {}
        for record in await store.run(stored.unfinished):
            loaded[record.id] = run = self._add(record, loaded.get(record.parent))
            if not record.is_over:
                run.adopt(found)

    def carry_on(self) -> None:
        for run in self.live.values():
            self._background.start(self._live(run))
        asyncio.get_running_loop().call_later(_LINE_UP_SECONDS if self.live else 0, self._is_lined_up.set)
        self._background.start(self.history.keep_bounded())

    @asynccontextmanager
    async def in_turn(self) -> AsyncIterator[None]:
        """After a restart, all that were queued leave this together, so that the quickest does not overtake."""
        self._lining_up += 1
        try:
            await asyncio.sleep(0)
            yield
        finally:
            self._lining_up -= 1
            if not self._lining_up:
                self._is_lined_up.set()
        await self._is_lined_up.wait()

    async def submit(self, record: RunRecord) -> None:
        """Raises StoreError, and then there is no run. It goes through even if the caller goes away."""

        async def store_and_begin() -> None:
            await self.services.store.run(stored.put, [record])
            self._background.start(self._live(self._add(record, None)))

        await asyncio.shield(self._background.start(store_and_begin()))

    async def begin(self, record: RunRecord, parent: Run) -> Run:
        """The parent has it at once, so that cancelling that can't miss it."""
        run = self._add(record, parent)
        saved = self._background.start(self.save([run]))
        if not record.is_over:
            self._background.start(self._live(run))  # the store keeps the order of their writes
        await asyncio.shield(saved)
        return run

    async def save(self, runs: list[Run]) -> None:
        """A full disk must not make the server forget what has happened, so this waits for room."""
        for tries in itertools.count():
            try:
                await asyncio.shield(self.services.store.run(stored.put, [run.record for run in runs]))
                return
            except StoreError as error:
                if not tries:
                    runs[0].event(f"waits to be stored. {error}")
                await asyncio.sleep(_RETRY_SECONDS)

    async def close(self) -> None:
        """Their tasks go on, for the next server to find."""
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                await self._background.close()

    def _add(self, record: RunRecord, parent: Run | None) -> Run:
        run = KINDS[record.kind](record, parent, self)
        if parent:
            parent.parts[record.part] = run
        if not record.is_over:
            self.live[record.id] = run
        return run

    async def _live(self, run: Run) -> None:
        await run.live()
        del self.live[run.record.id]
        for tell in self.on_ended:
            tell(run.record)
        self.history.tidy_soon()
        await run.clear_up()
