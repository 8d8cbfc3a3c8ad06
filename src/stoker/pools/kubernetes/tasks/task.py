"""A task that is one pod of a Job."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from stoker.core.cost.bills import Seat
from stoker.core.holdup import Holdup
from stoker.core.pods.billing import list_price
from stoker.core.pods.endings import has_started
from stoker.core.pods.status import holds_room, is_over, name_of, node_of
from stoker.host.tasks.recorder import Scribe
from stoker.pools.interface import StartFailed
from stoker.pools.kubernetes.api import Object, Tunnel
from stoker.pools.kubernetes.pods.seating import node_under, seats_of
from stoker.pools.kubernetes.tasks import keeper
from stoker.pools.kubernetes.tasks.copying import LogCopier, copy_watched
from stoker.pools.kubernetes.tasks.endings import (
    KILLED,
    began_at,
    ending_from,
    has_finished,
    is_suspended,
    report_in,
    why_no_files,
)
from stoker.pools.kubernetes.tasks.ledger import Member, Notes
from stoker.pools.kubernetes.tasks.sighting import Sighting
from stoker.pools.kubernetes.tasks.waiting import as_a_rank, why_it_wont_start
from stoker.pools.tasks import Ending, Process

if TYPE_CHECKING:
    from stoker.pools.kubernetes.tasks.crew import Crew

_CUT_OFF_SECONDS = 60  # a node that is not ready for a moment must not end a day's training
_STOPPED = 143


class PodTask:
    """Implements Task."""

    pid = None

    def __init__(self, crew: "Crew", member: Member, notes: Notes) -> None:
        self.id = member.id
        self.notes = notes
        self.holdup = Holdup("its pod")
        self.is_stopping = False
        self._crew, self.member = crew, member
        self._scribe = Scribe(member.logs)
        self._seen: Sighting | None = None
        self._seated_in: str | None = None
        self._tunnels: dict[int, Tunnel] = {}
        self._listeners: list[Callable[[Holdup], None]] = []
        self._changed, self._is_past_waiting = asyncio.Event(), asyncio.Event()
        self._life = crew.background.start(self._live())

    @property
    def pod(self) -> str | None:
        return self.notes.pod

    @property
    def ports(self) -> Mapping[int, int]:
        return {port: self._tunnels[port].port if port in self._tunnels else 0 for port in self.member.ports}

    @property
    def seen_pod(self) -> Object | None:
        return self._seen.pod if self._seen else None

    @property
    def is_placed(self) -> bool:
        return bool(self.seen_pod and holds_room(self.seen_pod))

    @property
    def has_begun(self) -> bool:
        return bool(self.notes.pod or (self.seen_pod and has_started(self.seen_pod)))

    @property
    def is_on_its_node(self) -> bool:
        return self.is_placed and self._seen is not None and self._seen.is_there

    def seats(self) -> tuple[Seat, ...]:
        self._note_its_seat()
        return (self.notes.seat,) if self.notes.seat else ()

    async def begun(self, on_holdup: Callable[[Holdup], None]) -> float | None:
        self._listeners.append(on_holdup)
        try:
            if not self._is_past_waiting.is_set():
                on_holdup(self.holdup)
            await self._is_past_waiting.wait()
        finally:
            self._listeners.remove(on_holdup)
        return self.notes.began_at

    async def ending(self) -> Ending:
        return await asyncio.shield(self._life)

    def stop(self) -> None:
        self.is_stopping = True
        self._changed.set()
        self._crew.stop_making(Ending(_STOPPED, "stopped", time.time()))

    async def processes(self) -> list[Process]:
        """Raises OSError, which is a ConnectionError if the API is out of reach."""
        if self._life.done() or not (self._seen and self.notes.began_at):
            return []
        return await keeper.processes(self._seen.site.api, self.notes.pod or "")

    async def remove(self) -> None:
        self.stop()
        await self.ending()
        self.notes.is_removed = True
        await self._save()
        await self._crew.clear_if_unused()

    def tell(self, holdup: Holdup) -> None:
        if (holdup := as_a_rank(holdup, self.seen_pod)) != self.holdup:
            self.holdup = holdup
            for listener in list(self._listeners):
                listener(holdup)

    def wake(self) -> None:
        self._changed.set()

    async def _live(self) -> Ending:
        try:
            if self.notes.ending is None:
                try:
                    self.notes.ending = await self._see_out()
                except Exception as bug:  # or nothing would remove its Job, which holds its cards
                    asyncio.get_running_loop().call_exception_handler({"message": self.id, "exception": bug})
                    self.notes.ending = Ending(1, "lost", time.time(), f"Stoker itself failed: {bug!r}")
                await self._save()
            return self.notes.ending
        finally:
            self._is_past_waiting.set()
            for tunnel in self._tunnels.values():
                tunnel.close()

    async def _see_out(self) -> Ending:
        if (site := await self._crew.until_made()) is None:
            assert self._crew.intent.called_off is not None
            return self._crew.intent.called_off
        self._seen = seen = Sighting(site, self.member, self._changed)
        with seen.kept():
            unbegun = None if self.notes.began_at and not seen.pod else await self._until_it_runs(seen)
            if unbegun and (seen.pod or unbegun.cause != "lost"):
                return unbegun
            if seen.pod:
                await self._follow(seen, seen.pod)
            return await self._collect(seen)  # with no pod, it may have come and gone while there was no server

    async def _until_it_runs(self, seen: Sighting) -> Ending | None:
        """One that won't has its whole crew called off, and has gone by the time that this returns."""
        crew, own = self._crew, None
        verdict = asyncio.create_task(why_it_wont_start(seen, crew.pool, self.tell))
        verdict.add_done_callback(lambda _: self.wake())
        try:
            while not (seen.pod and has_started(seen.pod)):
                if not own and verdict.done() and (own := verdict.result()) and not seen.pod and own.cause == "lost":
                    return crew.intent.called_off or own
                if own or self.is_stopping:
                    crew.call_off(own or Ending(_STOPPED, "stopped", time.time()))
                elif seen.pod:
                    crew.mind_its_image(seen.pod)
                    self.tell(self.holdup)
                is_clear = not seen.is_there or seen.is_cut_off or (seen.pod and is_over(seen.pod))
                if crew.intent.called_off and is_clear and (seen.pod or not seen.job or has_finished(seen.job)):
                    return crew.intent.called_off
                await seen.next_change()
            return None
        finally:
            verdict.cancel()

    async def _follow(self, seen: Sighting, pod: Object) -> None:
        """Returns once it has ended, gone or lost its node, and its logs are whole."""
        api, name, member, crew = seen.site.api, name_of(pod), self.member, self._crew
        crew.learn(pod)
        if self.notes.pod != name:
            self.notes.pod, self.notes.began_at = name, began_at(pod) and min(began_at(pod) or 0, time.time())
            self._note_its_seat()
            await self._save()
        for port in member.ports if not is_over(pod) else ():
            self._tunnels[port] = await api.tunnel(pod, port)
        self._is_past_waiting.set()
        copying = asyncio.create_task(self._copy_logs(seen, name))
        helpers = [copying]
        if member.watched:
            folder = Path(crew.intent.kept[member.watched[0]])
            helpers.append(asyncio.create_task(copy_watched(api, name, folder, member.watched[1])))
        try:
            await self._until_over(seen)
            if not seen.is_cut_off:
                await copying
        finally:
            for helper in helpers:
                helper.cancel()
            await asyncio.wait(helpers)

    def _note_its_seat(self) -> None:
        """Its card is on no bill but the one that it may get once it has ended, so until then its node's counts."""
        if self._seen and (pod := self._seen.pod) and node_of(pod) and self._seated_in != name_of(pod):
            self._seated_in = name_of(pod)
            if self.notes.seat is None or self._seen.node:
                seats = seats_of(self._seen.site, pod)
                self.notes.seat = msgspec.structs.replace(seats[0], card=self.id) if seats else None
                self.notes.list_price = list_price(node_under(self._seen.site, pod), [self._crew.pool.gpu_resource])

    async def _copy_logs(self, seen: Sighting, pod: str) -> None:
        if mask := await self._crew.mask():
            await LogCopier(self._scribe, mask, self._crew.papers.cursor(pod)).copy(seen.site.api, pod)
        else:
            await self.say("Its output is left out from here, since the Secret that says what to mask is gone.")

    async def _until_over(self, seen: Sighting) -> None:
        asking, lost_at = None, None
        try:
            while seen.is_there and seen.pod and not is_over(seen.pod):
                lost_at = (lost_at or time.monotonic() + _CUT_OFF_SECONDS) if seen.is_cut_off else None
                is_wanted = not (self.is_stopping or seen.pod["metadata"].get("deletionTimestamp"))
                if lost_at and (time.monotonic() >= lost_at or not is_wanted or self._crew.intent.is_interactive):
                    seen.site.remove("Pod", name_of(seen.pod), 0)  # a node that comes back then ends it
                    return
                if self.is_stopping and not asking:
                    asking = asyncio.create_task(keeper.ask_to_stop(seen, name_of(seen.pod)))
                await seen.next_change(lost_at and lost_at - time.monotonic())
        finally:
            if asking:
                asking.cancel()

    async def _collect(self, seen: Sighting) -> Ending:
        report, problem = report_in(seen.pod), ""
        if self._crew.intent.kept:
            try:
                handed = await self._crew.take_back(self.member, self)
                report = report or handed or {}
                problem = "" if handed is not None else why_no_files(report)
            except StartFailed as failure:
                problem = str(failure)
        if "began" in report and not self.notes.began_at:
            self.notes.began_at = min(report["began"], time.time())
        was_suspended = seen.was_suspended or (not seen.pod and is_suspended(seen.job))
        facts = (seen.pod, seen.node, seen.job, self.member.index, was_suspended)
        ending = ending_from(*facts, report, self._scribe.last_output, time.time())
        if ending.cause in ("lost", "displaced") and self.is_stopping:
            ending = replace(ending, cause="stopped", explanation="")
        if problem and ending.cause != "unstarted":
            gone = f"What it wrote to its folders has not come back. {problem}"
            await self.say(gone)
            if ending.cause == "exited" and not ending.code:
                return Ending(KILLED, "lost", ending.at, gone)
        return ending

    async def say(self, line: str) -> None:
        await asyncio.to_thread(self._scribe.write, f"{line}\n")

    async def _save(self) -> None:
        with suppress(OSError):  # the next server then asks the cluster again
            await asyncio.to_thread(self._crew.papers.save_notes, self.id, msgspec.structs.replace(self.notes))
