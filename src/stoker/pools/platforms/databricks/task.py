"""What a job's run and a notebook's session have in common: steps from a record, each of which may be repeated."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

from stoker.core.cost.bills import Bill, Seat
from stoker.core.holdup import Holdup
from stoker.core.hosted.billing import hosted_bill, hosted_seats, unseen_end
from stoker.core.machines.holdings import POOL_TAG
from stoker.core.machines.spells import is_watched
from stoker.facts.machines import machine_named
from stoker.host import logfiles
from stoker.pools.clouds.errors import CloudError
from stoker.pools.platforms.databricks.api import Cluster
from stoker.pools.platforms.databricks.reasons import TERMINATED
from stoker.pools.platforms.databricks.records import TaskRecord
from stoker.pools.platforms.databricks.sites import Pace, Sites, is_passing
from stoker.pools.tasks import Ending, Process

Supply = Callable[[Callable[[Holdup], None]], Awaitable[None]]


class WorkspaceTask(ABC):
    """Implements Task and Billed."""

    pid = None
    pod = None
    longest_pause = 5.0

    def __init__(self, sites: Sites, record: TaskRecord, supply: Supply | None = None) -> None:
        """`supply` sends its secrets and files. One that an earlier server began has none."""
        self.id, self.pool = record.key, record.settings.tags.get(POOL_TAG, "")
        self.ports: Mapping[int, int] = {}
        self._sites, self._record, self._supply = sites, record, supply
        self._envoy, self._pace = sites.envoy(record.access), Pace()
        self._holdup, self._trouble = Holdup("Databricks"), ""
        self._listeners: list[Callable[[Holdup], None]] = []
        self._has_begun_or_ended = asyncio.Event()
        if record.began_at:
            self._has_begun_or_ended.set()
        self._heard_at: float | None = None
        self._life = sites.background.start(self._live())
        sites.tally.add(self)

    @property
    def has_ended(self) -> bool:
        return self._record.ending is not None

    @property
    def is_in_doubt(self) -> bool:
        return self._record.is_asked and not (self.has_ended or is_watched(self._heard_at, time.time()))

    def bill(self, card_price: float | None) -> Bill | None:
        """At the cloud's price for the node, without Databricks' own units."""
        record, listed = self._record, machine_named(self._record.settings.node)
        if not (record.is_asked and record.asked_at):
            return None
        prices, until = (card_price, listed.price if listed else None), record.ending.at if record.ending else None
        return hosted_bill(self.id, record.cards, prices, record.asked_at, until, bool(record.began_at))

    def seats(self) -> tuple[Seat, ...]:
        return hosted_seats(self.id, self._record.cards) if self._record.is_asked else ()

    async def begun(self, on_holdup: Callable[[Holdup], None]) -> float | None:
        self._listeners.append(on_holdup)
        try:
            if not self._has_begun_or_ended.is_set():
                on_holdup(self._holdup)
            await self._has_begun_or_ended.wait()
        finally:
            self._listeners.remove(on_holdup)
        return self._record.began_at

    async def ending(self) -> Ending:
        await asyncio.shield(self._life)
        assert self._record.ending is not None
        return self._record.ending

    def stop(self) -> None:
        if not (self._record.stopped_at or self._record.ending):
            self._record.stopped_at = time.time()
            with suppress(OSError):
                self._save()
            self._pace.hurry()

    async def processes(self) -> list[Process]:
        return []

    async def remove(self) -> None:
        with suppress(OSError):
            self._sites.tasks.drop(self._record)

    @abstractmethod
    async def _step(self) -> None:
        """One look at the workspace, and what follows from that. Raises CloudError or OSError."""

    async def _live(self) -> None:
        while not self._record.ending:
            try:
                await (self._step() if self._record.is_supplied else self._send_supplies())
                self._trouble, self._heard_at = "", time.time()
            except (CloudError, OSError) as error:
                self._on_trouble(error)
            if not self._record.ending:
                await self._pace.pause(self.longest_pause)
        self._has_begun_or_ended.set()

    async def _send_supplies(self) -> None:
        def on_progress(holdup: Holdup) -> None:
            if self._record.stopped_at:
                raise InterruptedError
            self._wait_for(holdup)

        if self._supply and not self._record.stopped_at:
            with suppress(InterruptedError):
                await self._supply(on_progress)
                self._record.is_supplied = True
                self._save()
                self._pace.hurry()
        elif self._record.stopped_at:
            self._end_as_stopped()
        else:
            self._end(Ending(1, "displaced", time.time(), "was stopped by a restart as it began"))

    def _on_trouble(self, error: CloudError | OSError) -> None:
        """Once it may be billing, nothing but the workspace's own word ends it."""
        text = str(error) if isinstance(error, CloudError) else f"The server's disk failed: {error}."
        is_lasting = not (isinstance(error, CloudError) and is_passing(error))
        if is_lasting and not self._record.is_asked:
            self._end(Ending(1, "unstarted", time.time(), text))
        elif text != self._trouble:
            self._trouble = text
            self._wait_for(Holdup("Databricks", text, is_blocked=is_lasting))
            self._log(f"stoker: {text} Stoker keeps trying.\n")

    def _wait_for(self, holdup: Holdup) -> None:
        self._holdup = holdup
        for listener in self._listeners:
            listener(holdup)

    def _wait_for_a_node(self, message: str) -> None:
        settings, said = self._record.settings, message.rstrip(".")
        self._wait_for(Holdup(f"a {settings.node} from Databricks" + f" ({said[:100]})" * bool(said)))

    def _begin(self, at: float) -> None:
        if not self._record.began_at:
            self._record.began_at = at
            self._has_begun_or_ended.set()
            self._pace.hurry()
            self._save()

    def _end(self, ending: Ending) -> None:
        self._record.ending = ending
        with suppress(OSError):  # the next server would come to the same end
            self._save()

    def _end_as_stopped(self) -> None:
        self._end(Ending(TERMINATED, "stopped", time.time()))

    def _end_of(self, cluster: Cluster | None) -> float:
        """It may have been terminated while nobody was looking."""
        record, now = self._record, time.time()
        said = cluster.ended_at / 1000 if cluster and not is_watched(self._heard_at, now) else None
        return unseen_end(record.began_at or record.asked_at, [said], now)

    def _save(self) -> None:
        if self._record.is_asked and not self._record.asked_at:
            self._record.asked_at = self._record.began_at or time.time()
        self._sites.tasks.put(self._record)

    def _log(self, lines: str) -> None:
        for log in self._record.log_files if lines else ():
            logfiles.append(log.folder, "".join(f"{log.prefix}{line}\n" for line in lines[:-1].split("\n")))
