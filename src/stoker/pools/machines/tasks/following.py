"""From a task's start until its files are back, through broken connections and stops of its machine."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace

from stoker.background import in_thread
from stoker.core.holdup import Holdup
from stoker.pools.interface import StartFailed
from stoker.pools.machines.calling.exchange import Gone
from stoker.pools.machines.calling.link import Link
from stoker.pools.machines.interface import Departure, Uptime
from stoker.pools.machines.tasks import endings
from stoker.pools.machines.tasks.meanwhile import meanwhile
from stoker.pools.machines.tasks.post import Post
from stoker.pools.machines.tasks.record import CHECKPOINT
from stoker.pools.outpost.tasks import calls
from stoker.pools.tasks import Ending
from stoker.spec.units import format_size

_FIRST_PAUSE, _LONGEST_PAUSE = 5, 600
_PROGRESS_SECONDS = 10


class Following:
    def __init__(self, post: Post) -> None:
        self.ending: Ending | None = None  # as the machine has told it
        self._post, self._record = post, post.record
        self._departure: Departure | None = None
        self._told: set[str] = set()
        self._forwarded_by: Uptime | None = None

    async def see_out(self) -> Ending:
        await in_thread(self._post.log.recover)
        while True:
            if isinstance(uptime := await self._machine(), Ending):
                return uptime
            try:
                self._post.link = link = await self._post.outposts.reach(self._post.machine, uptime)
                return await self._over(link)
            except Gone as gone:
                self._departure = gone.departure
                if gone.departure.cause == "preempted" and not self.ending:
                    self._record.is_preempted = True

    async def _machine(self) -> Uptime | Ending:
        """It is started again if it may have something to fetch."""
        post, record, pause, complaint = self._post, self._record, _FIRST_PAUSE, ""
        while True:
            uptime = post.uptime or await post.machine.if_running()
            if post.machine.disk != record.disk:
                return endings.with_its_disk_gone(record, self._departure, time.time())
            if record.is_preempted and not self._has_finished and not (uptime and uptime.boot_id == record.boot_id):
                return endings.preempted(time.time())
            if not (uptime or complaint):
                how = self._departure.explanation.rstrip(".") if self._departure else "is off or out of reach"
                await in_thread(post.log.remark, f"Its machine {how}. Stoker asks for it, to see what is there.")
            try:
                uptime = uptime or await post.machine.up(self._on_holdup)
            except StartFailed as failure:
                if complaint != (complaint := str(failure)):
                    await in_thread(post.log.remark, f"Stoker can't reach its machine, and keeps trying. {failure}")
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
            if uptime and post.machine.disk == record.disk:
                return uptime

    def _on_holdup(self, holdup: Holdup) -> None:
        """Control listens only until a task has begun."""
        self._post.tell(holdup)
        if holdup.explanation and holdup.reason not in self._told:
            self._told.add(holdup.reason)
            self._post.log.remark(f"Stoker is waiting for {holdup}")

    @property
    def _has_finished(self) -> bool:
        return self.ending is not None and self.ending.cause != "displaced"

    async def _over(self, link: Link) -> Ending:
        post, record = self._post, self._record
        if not self.ending:
            sight = await link.call(calls.Follow(record.id, post.log.cursor, waits=False))
            if sight.began_at is None:
                if record.began_at:
                    return Ending(137, "lost", time.time(), "Stoker's folder on its machine has been emptied.")
                record.boot_id = None
                return endings.never_started(time.time())
            async with meanwhile(post, link):
                ending = await self._until_it_ends(link, sight)
            self.ending = endings.as_it_counts(record, ending, self._departure, link.uptime.boot_id)
            post.close_forwards()
        return await self._with_its_files(link, self.ending)

    async def _until_it_ends(self, link: Link, sight: calls.Sight) -> Ending:
        post, record = self._post, self._record
        if not record.began_at:
            record.began_at, record.pid = min(sight.began_at or 0, time.time()), sight.pid
            await post.save_if_possible()
        opening = asyncio.create_task(self._open_ports(link, sight)) if sight.pid else None
        try:
            while not sight.ending:
                gap = [f"{format_size(sight.dropped)} of output is missing here: it came faster than it was fetched."]
                if lines := gap * bool(sight.dropped) + sight.lines:
                    await in_thread(post.log.write, lines, sight.cursor)
                sight = await link.call(calls.Follow(record.id, post.log.cursor, waits=True))
        finally:
            if opening:
                opening.cancel()
        return replace(sight.ending, at=min(max(sight.ending.at, record.began_at), time.time()))  # clocks differ

    async def _open_ports(self, link: Link, sight: calls.Sight) -> None:
        post = self._post
        if self._forwarded_by is not link.uptime:
            post.close_forwards()
            self._forwarded_by = link.uptime
        while lacking := [port for port in post.record.ports if sight.ports.get(port) and port not in post.forwards]:
            try:
                post.forwards[lacking[0]] = await link.uptime.shell.forward(sight.ports[lacking[0]])
            except OSError:
                await asyncio.sleep(1)
        post.is_begun.set()

    async def _with_its_files(self, link: Link, ending: Ending) -> Ending:
        post = self._post
        for variable in sorted(post.loans, key=lambda name: name != CHECKPOINT):  # a notice may leave time for one
            if (loan := post.loans[variable]).is_read_only:
                continue
            try:
                drops_torn = variable == CHECKPOINT and ending.cause == "displaced"
                has_all = await loan.fetch_all(link, self._reporter(loan.what), drops_torn)
                if not has_all and not ending.code:  # the job's success may rest on this rank alone
                    await loan.fetch_finished(link)
            except Gone:
                raise
            except StartFailed as failure:
                return ending if ending.cause == "displaced" else _without_its_files(ending, loan.what, failure)
        post.record.is_fetched = True
        return ending

    def _reporter(self, what: str) -> Callable[[int, int], None]:
        told_at = time.monotonic()

        def report(done: int, total: int) -> None:
            nonlocal told_at
            if total and time.monotonic() > told_at + _PROGRESS_SECONDS:
                told_at = time.monotonic()
                self._post.log.remark(f"Stoker is fetching {what}: {100 * done // total}% of {format_size(total)}")

        return report


def _without_its_files(ending: Ending, what: str, failure: StartFailed) -> Ending:
    why = f"Stoker could not fetch {what}, and tries again when the machine is next used. {failure}"
    explanation = f"It ended with code {ending.code}. {why}"
    return replace(ending, code=ending.code or 1, cause="lost", explanation=explanation)
