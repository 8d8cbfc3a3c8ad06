"""A replica's pod, from the moment that it is asked for until it has gone."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from stoker.core.diagnosis import Exit
from stoker.core.pods.endings import Ending, imposed_on
from stoker.core.pods.status import holds_room, statuses
from stoker.host.health import Probe
from stoker.host.running import Launch
from stoker.pools.interface import PodLost, StartFailed
from stoker.pools.kubernetes.api import Object
from stoker.pools.kubernetes.pods.launching import clear_away, ending, has_lost_its_node, is_running
from stoker.pools.kubernetes.servers.logs import Logs
from stoker.pools.kubernetes.servers.record import Record
from stoker.pools.kubernetes.servers.ways import Ways
from stoker.pools.kubernetes.sites import Site
from stoker.spec.errors import SpecError, shown

_LAST_LINES_SECONDS = 5
_REPORT_SECONDS = 5  # for the kubelet to tell that a pod has gone


class Pod:
    """Implements host.running.Running, once it is watched and its ways are open."""

    pids = ()

    def __init__(self, site: Site, name: str, record: Record, bookmarks: Path, on_loopback: set[int]) -> None:
        self.site, self.name, self.record = site, name, record
        self.ways = Ways(site.api, record, on_loopback)
        self.inner_port = record.probes[0].port
        self.ended: asyncio.Future[Exit] = asyncio.get_running_loop().create_future()
        self.ending: Ending | None = None  # the same, as the cluster tells it
        self._bookmark = bookmarks / name
        self._logs: Logs | None = None
        self._watching: asyncio.Task[None] | None = None

    @property
    def port(self) -> int:
        return self.probes[0].port

    @property
    def probes(self) -> tuple[Probe, ...]:
        return self.ways.probes

    @property
    def is_running(self) -> bool:
        found = self.site.pods.objects.get(self.name)
        return found is not None and is_running(self.site, found)

    def watch(self, on_output: Callable[[str], None], started: Awaitable[object] | None = None) -> None:
        """`started` is the rest of its launch, if it has answered before the kubelet has told that it runs."""
        self._logs = Logs(self.site.api, self.name, self.record.members, self._bookmark, on_output)
        self._watching = asyncio.create_task(self._watch(self._logs, started))

    def entering(self, arguments: tuple[str, ...], container: str | None, has_terminal: bool) -> Launch:
        members = self.record.members
        if container and container not in members:
            known = f"It has {', '.join(members)}." if any(members) else "It has only one, so name none."
            raise SpecError(f"There is no container {shown(container)}. {known}")
        return self.site.api.entering(self.name, container or self.record.main, arguments, has_terminal)

    async def stop(self) -> None:
        """It waits for its grace at most, and not at all for what can't be heard from."""
        has_failed = self.ending is not None and not self.ending.is_imposed  # its replacement is waiting
        clear_away(self.site, self.name)
        try:
            if self._logs and not (has_failed or self.site.pods.problem):
                with suppress(TimeoutError):
                    async with asyncio.timeout(self.record.grace + _REPORT_SECONDS):
                        if not self._is_lost(await self.site.pods.until(self.name, self._is_over)):
                            await self._logs.finish(1)
        finally:
            await self.leave()
            self._bookmark.unlink(missing_ok=True)
            self._end(Ending(None, "was stopped"))

    async def leave(self) -> None:
        self.ways.close()
        if self._logs:
            self._logs.close()
        if self._watching:
            self._watching.cancel()
            await asyncio.wait([self._watching])

    async def _watch(self, logs: Logs, started: Awaitable[object] | None) -> None:
        try:
            await (started or asyncio.sleep(0))
        except StartFailed as failure:
            return self._end(Ending(None, "ended", str(failure), is_imposed=isinstance(failure, PodLost)))
        # One that is being deleted must get no further request, though it may take its grace to end.
        doomed = asyncio.create_task(self.site.pods.until(self.name, lambda found: found is None or imposed_on(found)))
        over = asyncio.create_task(ending(self.site, self.name))
        try:
            await asyncio.wait([doomed, over], return_when=asyncio.FIRST_COMPLETED)
            found = self.site.pods.objects.get(self.name)
            end = (imposed_on(found) if found else None) or await over
        finally:
            doomed.cancel()
            over.cancel()
        if found and not end.is_imposed:
            ended = (each["name"] for each in statuses(found) if "terminated" in each.get("state", {}))
            await logs.finish(_LAST_LINES_SECONDS, list(ended))
        return self._end(end)

    def _end(self, end: Ending) -> None:
        if not self.ended.done():
            self.ending = end
            self.ended.set_result(Exit(end.code, None, end.was_out_of_memory))

    def _is_over(self, found: Object | None) -> bool:
        return found is None or not holds_room(found) or self._is_lost(found)

    def _is_lost(self, found: Object | None) -> bool:
        return found is not None and has_lost_its_node(self.site, found)
