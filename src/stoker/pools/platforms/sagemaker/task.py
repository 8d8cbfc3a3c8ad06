"""One notebook instance, from its start until SageMaker says that it has stopped."""

import asyncio
import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from stoker.background import wait_at_most
from stoker.core.cost.bills import Bill, Seat
from stoker.core.holdup import Holdup
from stoker.core.hosted.billing import hosted_bill, hosted_seats, unseen_end
from stoker.core.hosted.limits import Limits
from stoker.core.hosted.sagemaker_steps import RUNNING, Act, End, Seen, Stage, Wait, limits_tag, next_step
from stoker.core.machines.spells import is_watched
from stoker.facts.machines import machine_named
from stoker.host.logfiles import append
from stoker.pools.clouds.envoy import Envoy
from stoker.pools.clouds.errors import CloudError, Fault
from stoker.pools.interface import StartFailed
from stoker.pools.platforms.records import Records
from stoker.pools.platforms.sagemaker.calls import Calls
from stoker.pools.platforms.sagemaker.instance.warden import LOG
from stoker.pools.platforms.sagemaker.records import Started
from stoker.pools.tasks import Ending, Process

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.1, 30


class InstanceTask:
    """Implements Task, Hosted and Billed."""

    pid = pod = None

    def __init__(
        self, record: Started, envoy: Envoy[Calls], records: Records[Started], event: Callable[[str], None]
    ) -> None:
        self.id, self.name, self.pool = record.id, record.wish.name, record.wish.pool
        self._record, self._envoy, self._records, self._event = record, envoy, records, event
        self._is_stopping = record.is_stopping
        self._limits: Limits | None = None  # those that control has given since its start
        self._holdup = Holdup("SageMaker")
        self._on_holdup: Callable[[Holdup], None] = lambda _: None
        self._has_news, self._is_settled, self._has_ended = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._news_at = time.monotonic()
        self._heard_at: float | None = None
        self._listed = machine_named(record.wish.machine)
        self._told: set[str] = set()
        if record.begun_at is not None:
            self._is_settled.set()

    @property
    def ports(self) -> Mapping[int, int]:
        return {}

    @property
    def has_ended(self) -> bool:
        return self._record.ending is not None

    @property
    def is_in_doubt(self) -> bool:
        return bool(self._record.asked_at) and not (self.has_ended or is_watched(self._heard_at, time.time()))

    def bill(self, card_price: float | None) -> Bill | None:
        """At EC2's price for the same machine, which SageMaker's is above."""
        record, listed = self._record, self._listed
        if record.asked_at is None:
            return None
        prices, until = (card_price, listed.price if listed else None), record.ending.at if record.ending else None
        return hosted_bill(self.name, self._cards, prices, record.asked_at, until, record.begun_at is not None)

    def seats(self) -> tuple[Seat, ...]:
        return hosted_seats(self.name, self._cards) if self._record.asked_at else ()

    @property
    def _cards(self) -> int:
        """A GPU type that is not in the catalogue has at least one."""
        return self._listed.cards if self._listed else int(self._record.wish.machine.startswith(("ml.g", "ml.p")))

    async def begun(self, on_holdup: Callable[[Holdup], None]) -> float | None:
        if not self._is_settled.is_set():
            self._on_holdup = on_holdup
            on_holdup(self._holdup)
        try:
            await self._is_settled.wait()
        finally:
            self._on_holdup = lambda _: None
        return self._record.begun_at

    async def ending(self) -> Ending:
        await self._has_ended.wait()
        assert self._record.ending is not None
        return self._record.ending

    def stop(self) -> None:
        self._is_stopping = True
        self._has_news.set()

    def keep_to(self, limits: Limits) -> None:
        """An end that has come stands, since the instance may be acting on it."""
        if limits != self._limits and time.time() < (self._record.ends_at or math.inf) - 1:
            self._limits = limits
            self._has_news.set()

    async def processes(self) -> list[Process]:
        return []

    async def link(self) -> str:
        try:
            return await self._envoy.call(Calls.link, self.name)
        except CloudError as error:
            raise StartFailed(str(error)) from None
        finally:
            self._has_news.set()  # it may have stopped since the last look

    async def remove(self) -> None:
        with suppress(OSError):
            await asyncio.to_thread(self._records.drop, self.id)

    async def tend(self) -> None:
        """Returns once it has ended."""
        while not self._record.ending:
            self._has_news.clear()
            await self._note(is_stopping=self._is_stopping)
            if limits := self._limits:
                await self._note(ends_at=limits.ends_at, wish=replace(self._record.wish, limits=limits_tag(*limits)))
            try:
                await self._take_a_step()
            except CloudError as error:
                await self._bear(error)
            if not self._record.ending:
                await self._pause()
        self._is_settled.set()
        self._has_ended.set()

    async def _take_a_step(self) -> None:
        record = self._record
        if record.stage is Stage.WANTED and self._is_stopping:
            await self._end(End("stopped"))
            return
        seen = await self._envoy.call(Calls.look, self.name)
        if seen and seen.status == "Pending" and record.stage in (Stage.WANTED, Stage.SENT):
            await self._note(stage=Stage.ACCEPTED)
        is_late = record.ends_at is not None and time.time() >= record.ends_at
        match next_step(seen, self._record.stage, self._is_stopping, is_late):
            case Act.START:
                await self._start()
            case Act.STOP:
                await self._note(stage=Stage.BEGUN if record.stage is Stage.BEGUN else Stage.ACCEPTED)
                await self._envoy.call(Calls.stop, self.name)
            case Act.BEGIN:
                assert seen is not None
                await self._begin(seen)
            case Wait(reason):
                if seen and seen.status in RUNNING and seen.limits != record.wish.limits:
                    await self._envoy.call(Calls.tell_limits, self.name, record.wish.limits)
                self._wait_for(Holdup(reason or "SageMaker"))
            case End() as end:
                if seen:
                    purge = f"`stoker rm --purge {record.wish.workload}`"
                    await self._tell(f"is off. Its disk of {seen.disk_gib}GiB is still billed, until {purge}")
                await self._end(end, self._stopped_at(seen))
        self._heard_at = time.time()

    def _stopped_at(self, seen: Seen | None) -> float:
        record, now = self._record, time.time()
        if is_watched(self._heard_at, now):
            return now
        return unseen_end(record.begun_at or record.asked_at, (seen.changed_at if seen else None, record.ends_at), now)

    async def _start(self) -> None:
        await self._note(stage=Stage.SENT)
        try:
            if await self._envoy.call(Calls.start, self._record.wish):
                await self._note(stage=Stage.ACCEPTED)
        except CloudError as error:
            if error.fault is Fault.UNSURE:
                raise
            await self._end(End("unstarted", str(error)))

    async def _begin(self, seen: Seen) -> None:
        if self._record.stage is Stage.WANTED:
            await self._tell("was running already, so it keeps the machine and the kernel of that start until it stops")
        if seen.report == "failed":
            await self._tell(f"runs, but its kernel or its `data` is missing. See {LOG} there: {seen.detail}")
        await self._note(stage=Stage.BEGUN, begun_at=time.time())
        self._is_settled.set()

    async def _bear(self, error: CloudError) -> None:
        """Once a start may have been accepted, only SageMaker's word ends it."""
        is_lasting = error.fault is not Fault.UNSURE
        if is_lasting and self._record.stage is Stage.WANTED:
            await self._end(End("unstarted", str(error)))
            return
        self._wait_for(Holdup("SageMaker to answer", str(error), is_blocked=is_lasting))
        if is_lasting:
            await self._tell(f"can't be looked after, and is left to stop itself. {error}")

    async def _end(self, end: End, at: float | None = None) -> None:
        code = int(end.cause in ("lost", "unstarted"))
        await self._note(ending=Ending(code, end.cause, at or time.time(), end.explanation))

    def _wait_for(self, holdup: Holdup) -> None:
        if holdup != self._holdup:
            self._holdup, self._news_at = holdup, time.monotonic()
            self._on_holdup(holdup)

    async def _tell(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._event(text)
            for log in self._record.logs:
                await asyncio.to_thread(append, log, f"{self.name} {text}\n")

    async def _note(self, **changes: Any) -> None:
        if changes.get("stage", self._record.stage) in (Stage.ACCEPTED, Stage.BEGUN) and not self._record.asked_at:
            changes["asked_at"] = self._record.begun_at or time.time()
        if (record := replace(self._record, **changes)) != self._record:
            self._record, self._news_at = record, time.monotonic()
            with suppress(OSError):  # its first record is there, and a full disk must not keep it from stopping
                await asyncio.to_thread(self._records.write, self.id, record)

    async def _pause(self) -> None:
        pause = min(max((time.monotonic() - self._news_at) / 20, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        await wait_at_most(pause, self._has_news)
