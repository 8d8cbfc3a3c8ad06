"""Objects of one kind, kept up to date by a watch."""

import asyncio
import logging
import math
import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from time import monotonic, time

import msgspec

from stoker.background import wait_at_most
from stoker.pools.kubernetes.api.connection import Connection, pauses
from stoker.pools.kubernetes.api.errors import ClusterError
from stoker.pools.kubernetes.api.kinds import KINDS, Kind, Object

WATCH_SECONDS = 50.0  # the API is asked to end each watch by then, so one that goes on has died in silence
LATE_SECONDS = 10.0
_OUTAGE_SECONDS = 5.0
_REFUSED_SECONDS = 60.0
PAGE = 500

_log = logging.getLogger(__name__)


async def list_all(
    connection: Connection, kind: Kind, namespace: str | None, labels: str = "", fields: str = ""
) -> tuple[list[Object], str]:
    """And the version that they are of."""
    query = {key: value for key, value in (("labelSelector", labels), ("fieldSelector", fields)) if value}
    found: list[Object] = []
    while True:
        page = await connection.call("GET", kind.path(namespace), {**query, "limit": str(PAGE)})
        found += map(kind.whole, page.get("items") or ())
        if not (more := page.get("metadata", {}).get("continue")):
            return found, page.get("metadata", {}).get("resourceVersion", "")
        query["continue"] = more


class Mirror:
    """It asks nothing of the API until `ready` or `until` is called."""

    def __init__(self, connection: Connection, kind: str, labels: str = "", fields: str = "") -> None:
        self._objects: dict[str, Object] = {}
        self.objects: Mapping[str, Object] = self._objects  # by name. During an outage they stay as last seen
        self.problem: ClusterError | None = None  # why it is not up to date
        self._connection, self._kind, self._labels, self._fields = connection, KINDS[kind], labels, fields
        self._listeners: dict[object, Callable[[Object], None]] = {}
        self._worriers: set[Callable[[], None]] = set()
        self._waiters: dict[str, set[asyncio.Event]] = {}
        self._noted: set[str] = set()  # since the last list was asked for
        self._version = ""
        self._heard_at = -math.inf  # on the wall clock, which goes on while a laptop sleeps
        self._is_filled = False
        self._keeper: asyncio.Task[None] | None = None
        self._tried = asyncio.Event()
        self._hurry = asyncio.Event()

    @property
    def is_current(self) -> bool:
        return self.problem is None and time() - self._heard_at < 2 * (WATCH_SECONDS + LATE_SECONDS)

    async def ready(self) -> None:
        """Starts it, and returns once it has been filled. Raises ClusterError."""
        self._start()
        if not self._is_filled:
            if self._keeper and not self._keeper.done():
                self._tried.clear()
                self._hurry.set()
                await self._tried.wait()
            if self.problem and not self._is_filled:
                raise self.problem.with_traceback(None)

    @contextmanager
    def listening(self, on_change: Callable[[Object], None]) -> Iterator[None]:
        """For each object that comes, changes or goes. One that has gone is no longer in `objects`."""
        self._listeners[key := object()] = on_change
        try:
            yield
        finally:
            del self._listeners[key]

    @contextmanager
    def minding_problems(self, on_change: Callable[[], None]) -> Iterator[None]:
        """For each time that `problem` may have come, changed or gone."""
        self._worriers.add(on_change)
        try:
            yield
        finally:
            self._worriers.discard(on_change)

    async def until(self, name: str, condition: Callable[[Object | None], object]) -> Object | None:
        """None stands for one that is not there. What `Site.create` has returned is there at once.

        It waits out outages, also for the first filling.
        """
        self._start()
        self._waiters.setdefault(name, set()).add(changed := asyncio.Event())
        try:
            while not ((self._is_filled or name in self._objects) and condition(self._objects.get(name))):
                await changed.wait()
                changed.clear()
            return self._objects.get(name)
        finally:
            self._waiters[name].remove(changed)
            if not self._waiters[name]:
                del self._waiters[name]

    def note(self, found: Object) -> None:
        """What the API has just answered with, unless the watch is ahead of that."""
        if self._keeper and not _is_later(self._version, _version_of(found), or_same=True):
            self._noted.add(found["metadata"]["name"])
            self._put(found)
        if self.problem and self.problem.is_passing:
            self._hurry.set()  # the API is back

    async def close(self) -> None:
        if self._keeper:
            self._keeper.cancel()
            await asyncio.gather(self._keeper, return_exceptions=True)
            self.problem = ClusterError(f"The connection to {self._connection.access.title} has been closed.")
            self._tried.set()

    def _start(self) -> None:
        self._keeper = self._keeper or asyncio.create_task(self._keep_up())

    async def _keep_up(self) -> None:
        waits, outage_at = pauses(0.1, _OUTAGE_SECONDS), -math.inf
        while True:
            try:
                await self._fill()
                filled_at = monotonic()
                try:
                    while True:
                        await self._watch()
                finally:
                    waits = pauses(0.1, _OUTAGE_SECONDS) if monotonic() > filled_at + _OUTAGE_SECONDS else waits
            except ClusterError as error:
                self.problem = self.problem if error.cause == "expired" and self._is_filled else error
                outage_at = monotonic() if error.is_passing else outage_at
                is_starting = monotonic() < outage_at + _REFUSED_SECONDS  # an API that is, refuses everyone at first
                pause = max(next(waits), error.retry_after) if is_starting else _REFUSED_SECONDS
            self._note_a_try()
            self._hurry.clear()
            await wait_at_most(pause, self._hurry)

    async def _fill(self) -> None:
        self._noted.clear()
        connection = self._connection
        found, self._version = await list_all(connection, self._kind, connection.namespace, self._labels, self._fields)
        listed = {each["metadata"]["name"]: each for each in found}
        self.problem, self._is_filled, self._heard_at = None, True, time()
        for name, known in list(self._objects.items()):
            if name not in self._noted or not _is_later(_version_of(known), self._version):
                if name not in listed:
                    self._drop(known)
                elif _is_later(_version_of(known), _version_of(listed[name])):  # the cluster is from a backup
                    del self._objects[name]
        for each in found:
            self._put(each)
        for name in self._waiters:
            self._wake(name)
        self._note_a_try()

    def _note_a_try(self) -> None:
        self._tried.set()
        for on_change in list(self._worriers):
            on_change()

    async def _watch(self) -> None:
        began, seconds = monotonic(), max(1, round(WATCH_SECONDS * random.uniform(0.8, 1)))
        query = {"watch": "1", "allowWatchBookmarks": "true", "timeoutSeconds": str(seconds)}
        query |= {"resourceVersion": self._version, "labelSelector": self._labels, "fieldSelector": self._fields}
        path, rest = self._kind.path(self._connection.namespace), b""
        async with self._connection.stream(path, query) as stream, asyncio.timeout(seconds + LATE_SECONDS):
            self._heard_at = time()
            async for data in stream.iter_any():
                *lines, rest = (rest + data).split(b"\n")
                for line in filter(None, lines):
                    self._take(msgspec.json.decode(line, type=Object))
        await asyncio.sleep(max(0, began + 1 - monotonic()))  # a proxy may end each at once

    def _take(self, event: Object) -> None:
        found = event.get("object") or {}
        if event.get("type") not in ("ADDED", "MODIFIED", "DELETED", "BOOKMARK"):
            raise self._connection.refusal(found.get("code", 500), msgspec.json.encode(found))
        self._version = _version_of(found)
        if event["type"] == "DELETED":
            self._drop(self._kind.whole(found))
        elif event["type"] != "BOOKMARK":
            self._put(self._kind.whole(found))

    def _put(self, found: Object) -> None:
        name = found["metadata"]["name"]
        if known := self._objects.get(name):
            if _is_later(_version_of(known), _version_of(found), or_same=True):
                return
            if known["metadata"]["uid"] != found["metadata"]["uid"]:
                self._drop(known)
        self._objects[name] = found
        self._tell(found)

    def _drop(self, last: Object) -> None:
        name = last["metadata"]["name"]
        if name in self._objects and self._objects[name]["metadata"]["uid"] == last["metadata"]["uid"]:
            del self._objects[name]
            self._noted.discard(name)
            self._tell(last)

    def _tell(self, found: Object) -> None:
        self._wake(found["metadata"]["name"])
        for key, listener in list(self._listeners.items()):
            try:
                if key in self._listeners:
                    listener(found)
            except Exception:  # the others depend on this watch
                _log.exception("a listener to %s failed", self._kind.plural)

    def _wake(self, name: str) -> None:
        for changed in self._waiters.get(name, ()):
            changed.set()


def _version_of(found: Object) -> str:
    return str(found["metadata"].get("resourceVersion", ""))


def _is_later(one: str, other: str, or_same: bool = False) -> bool:
    """The versions of one kind are numbers that grow."""
    return or_same if one == other else (len(one), one) > (len(other), other)
