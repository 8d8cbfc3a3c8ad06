"""Keeps an existing Model Serving endpoint on while a replica wants it, and stops it afterwards if that is allowed."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from stoker.background import wait_at_most
from stoker.core.cost.bills import Bill
from stoker.core.holdup import Holdup
from stoker.core.hosted.billing import hosted_bill
from stoker.pools.clouds.errors import CloudError, Fault
from stoker.pools.interface import RecordEvent, StartFailed
from stoker.pools.platforms.databricks.api import Served, Workspace
from stoker.pools.platforms.databricks.records import ServingRecord
from stoker.pools.platforms.databricks.sites import Pace, Sites, is_passing

_SHOWS_SECONDS = 60  # within which a start or a stop shows in its state
_LONGEST_PAUSE = 20
_LEAVING_SECONDS = 30


@dataclass(eq=False)
class User:
    """A replica. Several revisions, or several endpoints, may have one for the same serving endpoint."""

    label: tuple[str, str]  # its workload and revision
    event: RecordEvent
    on_holdup: Callable[[Holdup], None] = lambda _: None
    on_gone: Callable[[str], None] = lambda _: None  # with how, once it has been ready
    ready: asyncio.Future[None] = field(default_factory=lambda: asyncio.get_running_loop().create_future())

    @property
    def is_served(self) -> bool:
        return self.ready.done() and not self.ready.cancelled() and not self.ready.exception()


def problem_with(name: str, served: Served | None) -> str | None:
    if served is None:
        return f"The workspace has no serving endpoint {name}. Stoker makes none, so create it there first."
    if served.is_route_optimized:
        return f"{name} is route-optimized, so it can't be called through the workspace. Name one that is not."
    return None


class Switch:
    def __init__(self, sites: Sites, record: ServingRecord) -> None:
        self.record = record
        self._sites, self._envoy, self._pace = sites, sites.envoy(record.access), Pace()
        self._users: list[User] = []
        self.event = sites.event
        self._stopped_at: float | None = None  # when it was told to, until that shows
        self._has_started, self._told = False, ""
        self._looked = asyncio.Event()
        self._keeping: asyncio.Task[None] | None = None

    def bill(self) -> Bill | None:
        """Model Serving tells neither its price nor its cards, so one with GPUs counts as one."""
        record = self.record
        if not (self._users or (record.is_ours_to_stop and not self._stopped_at)):
            return None
        has_begun = not self._users or any(user.is_served for user in self._users)
        return hosted_bill(record.name, int(record.has_gpus), (None, None), record.joined_at, None, has_begun)

    def join(self, user: User, may_stop_it: bool) -> None:
        self._users.append(user)
        self.event, self._has_started = user.event, self._has_started and len(self._users) > 1
        self.record.is_ours_to_stop |= may_stop_it
        self._told = ""
        self.look()

    async def leave(self, user: User) -> None:
        """Returns once the workspace has been told, or could not be for now."""
        if user not in self._users:  # the server is closing
            return
        self._users.remove(user)
        with suppress(OSError):
            self._save()
        if not self._users:
            self.look()
            await wait_at_most(_LEAVING_SECONDS, self._looked)

    async def close(self) -> None:
        """Stops it, without waiting for its replicas to let go."""
        if not self._keeping or self._keeping.done():
            return
        self._users.clear()
        with suppress(OSError):
            self._save()
        self.look()
        if (await asyncio.wait([self._keeping], timeout=_LEAVING_SECONDS))[0]:
            return
        if self._stopped_at:  # or the next server would stop it again, after someone else has started it
            self._sites.serving.drop(self.record)

    def look(self) -> None:
        self._looked.set()
        self._looked = asyncio.Event()
        self._pace.hurry()
        if not self._keeping or self._keeping.done():
            self._keeping = self._sites.background.start(self._keep())

    async def _keep(self) -> None:
        while True:
            looked = self._looked
            try:
                is_needed = self._users or self.record.is_ours_to_stop
                served = await self._envoy.call(Workspace.served, self.record.name) if is_needed else None
                if self._users:
                    await self._turn_on(served)
                elif await self._turn_off(served) and not self._users:
                    self.record.is_ours_to_stop, self._stopped_at = False, None
                    self._sites.serving.drop(self.record)
                    self._looked.set()
                    return
            except (CloudError, OSError) as error:
                self._on_trouble(error)
            finally:
                looked.set()
            await self._pace.pause(_LONGEST_PAUSE)

    async def _turn_on(self, served: Served | None) -> None:
        record, name = self.record, self.record.name
        if (problem := problem_with(name, served)) or served is None:
            self._end_all("was deleted in the workspace")
            self._fail_all(problem or "")
            return
        self._note(served)
        if served.is_ready and not _is_recent(self._stopped_at):
            self._admit_all(served)
            return
        if served.is_stopped:
            self._end_all("was stopped in the workspace")
        if served.is_updating or _is_recent(record.started_at) or _is_recent(self._stopped_at):
            self._hold_all(Holdup(f"Databricks to start {name}"))
        elif served.is_stopped and self._waiting and not (self._has_started and served.failure):
            await self._start()
        else:
            said = (served.failure or "it is not ready").rstrip(".")
            self._fail_all(f"The serving endpoint {name} can't serve: {said}. See its events in the workspace.")

    async def _start(self) -> None:
        record, was_ours = self.record, self.record.is_ours_to_stop
        record.is_ours_to_stop, record.started_at = True, time.time()
        self._save()
        try:
            await self._envoy.call(Workspace.switch, record.name, True)
        except CloudError as error:
            if error.fault is not Fault.UNSURE:
                record.is_ours_to_stop, record.started_at = was_ours, None
                self._save()
            raise
        self._has_started = True
        self.event(f"started the serving endpoint {record.name}")

    async def _turn_off(self, served: Served | None) -> bool:
        """Returns whether nothing more is to be done."""
        record = self.record
        if served is None or not record.is_ours_to_stop:
            return True
        self._note(served)
        if served.is_updating or _is_recent(record.started_at):  # Databricks stops none in the middle of that
            if not self._stopped_at:
                self._tell(f"will stop the serving endpoint {record.name} once Databricks has finished updating it")
            return False
        if served.is_stopped or _is_recent(self._stopped_at):
            return served.is_stopped
        try:
            await self._envoy.call(Workspace.switch, record.name, False)
        except CloudError as error:
            if error.fault is Fault.REFUSED and not served.is_ready:  # it has failed, so nothing runs
                return True
            raise
        self._stopped_at = time.time()
        self.event(f"stopped the serving endpoint {record.name}")
        return False

    def _note(self, served: Served) -> None:
        self.record.has_gpus = served.has_gpus
        if served.is_updating or served.is_ready:
            self.record.started_at = None
        if served.is_stopped:
            self._stopped_at = None

    def _admit_all(self, served: Served) -> None:
        record = self.record
        if waiting := self._waiting:
            record.host = served.host
            self._save(waiting)
            if not record.is_ours_to_stop:
                self.event(f"found {record.name} running, and will leave it so: it has no `schedule` or `sleep_after`")
        for user in waiting:
            user.ready.set_result(None)

    def _on_trouble(self, error: CloudError | OSError) -> None:
        if isinstance(error, CloudError) and is_passing(error):
            self._hold_all(Holdup("Databricks", str(error)))
        else:
            self._fail_all(str(error))
        if not self._users:
            self._tell(f"has not yet stopped the serving endpoint {self.record.name}, and keeps trying. {error}")

    def _tell(self, news: str) -> None:
        if news != self._told:
            self._told = news
            self.event(news)

    @property
    def _waiting(self) -> list[User]:
        return [user for user in self._users if not user.ready.done()]

    def _hold_all(self, holdup: Holdup) -> None:
        for user in self._waiting:
            user.on_holdup(holdup)

    def _fail_all(self, message: str) -> None:
        for user in self._waiting:
            user.ready.set_exception(StartFailed(message))

    def _end_all(self, how: str) -> None:
        for user in self._users:
            if user.is_served:
                user.on_gone(how)

    def _save(self, also: list[User] | None = None) -> None:
        self.record.replicas = [user.label for user in self._users if user.is_served or user in (also or ())]
        self._sites.serving.put(self.record)


def _is_recent(at: float | None) -> bool:
    return at is not None and abs(time.time() - at) < _SHOWS_SECONDS
