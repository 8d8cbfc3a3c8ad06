"""Follows a container's output across broken connections."""

import asyncio
import re
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from datetime import UTC, datetime
from time import monotonic
from typing import TYPE_CHECKING

from stoker.core.pods.status import is_over
from stoker.pools.kubernetes.api.connection import pauses
from stoker.pools.kubernetes.api.errors import ClusterError
from stoker.pools.kubernetes.api.kinds import KINDS, Object

if TYPE_CHECKING:
    from collections.abc import AsyncGenerator

    from stoker.pools.kubernetes.api.client import Api

MOST_LINE = 1 << 20  # a longer one comes in pieces
_QUIET_SECONDS = 5.0
_LOST_SECONDS = 30.0  # for which the node of a container that has ended may fail to give the rest
_STAMP = re.compile(rb"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d) ")


class Place:
    """How far a log has been read. The API can resume only at a whole second, and lines may share a time."""

    def __init__(self, since: str | None) -> None:
        self._since = _stamped(f"{since} ".encode())[0] if since else ""
        self._seen: dict[str, list[str]] = {}  # by second, for the last two: standard error may lag behind
        self._repeats: Counter[str] = Counter()
        self._floor = self._stamp = ""
        self._rest = b""
        self._is_within_line = False

    def resume(self) -> str | None:
        """The time to ask from."""
        self._repeats = Counter(stamp for stamps in self._seen.values() for stamp in stamps)
        self._floor = min(self._seen, default=self._since[:19])
        self._rest, self._is_within_line = b"", False
        return f"{self._floor}Z" if self._floor else None

    def lines(self, data: bytes, is_last: bool = False) -> Iterator[tuple[str, str]]:
        *whole, self._rest = (self._rest + data).split(b"\n")
        if is_last and self._rest:
            whole, self._rest = [*whole, self._rest], b""
        for line in whole:
            for start in range(0, len(line) or 1, MOST_LINE):
                yield from self._piece(line[start : start + MOST_LINE])
            self._is_within_line = False
        while len(self._rest) > MOST_LINE:
            piece, self._rest = self._rest[:MOST_LINE], self._rest[MOST_LINE:]
            yield from self._piece(piece)

    def _piece(self, text: bytes) -> Iterator[tuple[str, str]]:
        if not self._is_within_line:
            self._stamp, text = _stamped(text)
        self._is_within_line, stamp = True, self._stamp
        if stamp <= self._since or stamp < self._floor:  # with none, it is the kubelet's own complaint
            return
        if self._repeats[stamp]:
            self._repeats[stamp] -= 1
            return
        self._seen.setdefault(stamp[:19], []).append(stamp)
        if len(self._seen) > 2:
            del self._seen[min(self._seen)]
        yield stamp, text.decode(errors="replace")


def _stamped(line: bytes) -> tuple[str, bytes]:
    """In UTC and with nine decimals, so that times can be compared as text."""
    if not (found := _STAMP.match(line)):
        return "", line
    second, fraction, zone = (part.decode() for part in found.groups(b""))
    if zone != "Z":
        second = datetime.fromisoformat(second + zone).astimezone(UTC).isoformat()[:19]
    return f"{second}.{fraction:0<9}Z", line[found.end() :]


def state_of(pod: Object | None, container: str) -> str:
    """waiting, running, ended or gone."""
    if pod is None:
        return "gone"
    status = pod.get("status", {})
    statuses = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    state: Object = next((each.get("state", {}) for each in statuses if each["name"] == container), {})
    if "terminated" in state or is_over(pod):
        return "ended"
    return "running" if "running" in state else "waiting"


async def follow(api: "Api", pod: str, container: str, since: str | None) -> AsyncIterator[tuple[str, str]]:
    place, waits, failing_since = Place(since), pauses(0.05, 5.0), None
    while True:
        began, state = monotonic(), "running"
        try:
            if (state := await _once_started(api, pod, container)) == "gone":
                return
            if state != "waiting":
                async with aclosing(_read(api, pod, container, place, state == "ended")) as lines:
                    async for line in lines:
                        yield line
                if state == "ended":
                    return
        except ClusterError as error:
            if error.cause in ("missing", "namespace") or (error.status == 400 and state == "ended"):
                return  # it has gone, or never ran
            if not error.is_passing and (error.status != 400 or "is not valid for pod" in error.said):
                raise
            failing_since = (failing_since or began) if state == "ended" and error.cause == "server" else None
            if failing_since and monotonic() > failing_since + _LOST_SECONDS:
                return
        waits = pauses(0.05, 5.0) if monotonic() > began + _QUIET_SECONDS else waits
        await _pause(api, pod, container, state, next(waits))


async def _once_started(api: "Api", pod: str, container: str) -> str:
    if api.pods and pod in api.pods.objects:
        return state_of(await api.pods.until(pod, lambda found: state_of(found, container) != "waiting"), container)
    return state_of(await api.get("Pod", pod), container)


async def _pause(api: "Api", pod: str, container: str, state: str, seconds: float) -> None:
    if api.pods and pod in api.pods.objects:
        changed = asyncio.create_task(api.pods.until(pod, lambda found: state_of(found, container) != state))
        try:
            await asyncio.wait([changed], timeout=seconds)
        finally:
            changed.cancel()
    else:
        await asyncio.sleep(seconds)


async def _read(
    api: "Api", pod: str, container: str, place: Place, has_ended: bool
) -> "AsyncGenerator[tuple[str, str], None]":
    query = {"container": container, "timestamps": "true", "follow": str(not has_ended).lower()}
    if since := place.resume():
        query["sinceTime"] = since
    async with api.connection.stream(f"{KINDS['Pod'].path(api.namespace, pod)}/log", query) as stream:
        is_ours = bool(api.pods and pod in api.pods.objects)
        while not stream.at_eof():
            try:
                async with asyncio.timeout(_LOST_SECONDS if has_ended else _QUIET_SECONDS):
                    data = await stream.readany()
            except TimeoutError:
                if has_ended or stream.exception():
                    raise
                if is_ours and api.pods and state_of(api.pods.objects.get(pod), container) != "running":
                    return  # nothing ends the stream from a node that is lost
                continue
            for line in place.lines(data):
                yield line
        for line in place.lines(b"", is_last=has_ended):
            yield line
