"""A folder of the server's that a machine has a copy of, and the ways in which its changes come back."""

import asyncio
import os
import time
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from stoker.background import in_thread
from stoker.files import sync
from stoker.pools.interface import StartFailed
from stoker.pools.machines.calling.link import Link
from stoker.pools.machines.tasks.changes import Changes, changes_between, without_torn
from stoker.pools.machines.tasks.record import Lent
from stoker.pools.machines.tasks.sending import OnBytes, send
from stoker.pools.outpost.tasks import calls
from stoker.pools.outpost.tasks.listing import Entry, entries_of
from stoker.pools.outpost.tasks.transfer import Receiver
from stoker.spec.errors import SpecError

_LOG_SECONDS = 120  # a file that is open or changing at each look for so long is a log, and no part of a checkpoint
_TRIES = 3


class Loan:
    """Its calls raise StartFailed. Whenever one is cut short, each of the server's files is a whole one."""

    def __init__(self, lent: Lent, what: str, listings: Path) -> None:
        self.key, self.path, self.what = lent.key, Path(lent.path), what
        self.is_read_only = lent.is_read_only
        self.copied_at = time.monotonic()
        self._listing = listings / lent.key
        self._known: dict[bytes, Entry] | None = None
        self._receiver = Receiver(self.path, self.path.with_name(f".arriving-{lent.key}"))
        self._restless_since: dict[bytes, float] = {}
        self._turn = asyncio.Lock()

    async def send(self, link: Link, tell: OnBytes) -> None:
        async with self._turn:
            is_new = await send(link, self.key, self.path, partial(entries_of, self.path), self.what, tell)
            if not self.is_read_only and (is_new or not self._listing.exists()):
                entries = (await link.call(calls.Survey(self.key))).entries
                try:
                    await in_thread(self._remember, {entry.name: entry for entry in entries})
                except OSError as error:
                    raise StartFailed(f"The server can't note what is in {self.what}: {error}") from None

    async def fetch_all(self, link: Link, tell: OnBytes, drops_torn: bool) -> bool:
        """Returns False, with nothing done, while a task still uses it: the last rank to end brings it."""
        async with self._turn:
            for _ in range(_TRIES):
                contents, known = await link.call(calls.Survey(self.key, "settled")), await self._recall()
                if contents.is_in_use:
                    return False
                changes = without_torn(known, contents.entries, contents.unfinished if drops_torn else (), self._logs())
                if not await self._fetch(link, changes, tell, may_lack=set()):
                    return True
        raise StartFailed(f"Something on the machine kept changing {self.what}.")

    async def fetch_checkpoint(self, link: Link) -> bool:
        """All of it as it was at one moment, or else nothing. Returns which."""
        async with self._turn:
            contents, logs = await link.call(calls.Survey(self.key, "running")), self._logs()
            if (restless := set(contents.unfinished)) <= logs:
                changes = changes_between(await self._recall(), contents.entries, restless)
                restless |= await self._fetch(link, changes, may_lack=logs)
            self._restless_since = {name: self._restless_since.get(name, time.monotonic()) for name in restless}
            return restless <= logs

    async def fetch_finished(self, link: Link) -> bool:
        """Each file that is not being written."""
        async with self._turn:
            contents = await link.call(calls.Survey(self.key, "running"))
            await self._fetch(link, changes_between(await self._recall(), contents.entries, contents.unfinished))
        return True

    async def fetch_one(self, link: Link, name: str) -> None:
        """As far as it has been written."""
        async with self._turn:
            entries = (await link.call(calls.Survey(self.key, only=name))).entries
            wanted = changes_between(await self._recall(), entries).wanted
            await self._fetch(link, Changes(wanted, []), may_have_grown=True)

    async def rescue(self, link: Link) -> None:
        """Late, when the server's copy may have gone on. Nothing is removed from that, and nothing newer replaced."""
        async with self._turn:
            if self.path.is_dir():
                entries = (await link.call(calls.Survey(self.key))).entries
                wanted = changes_between(await self._recall(), entries).wanted
                await self._fetch(link, Changes(await in_thread(self._newer_there, wanted), []))

    def forget(self) -> None:
        """It blocks."""
        self._receiver.discard()
        with suppress(OSError):
            self._listing.unlink()

    def _logs(self) -> set[bytes]:
        return {name for name, since in self._restless_since.items() if time.monotonic() > since + _LOG_SECONDS}

    def _newer_there(self, entries: Collection[Entry]) -> list[Entry]:
        def is_newer(entry: Entry) -> bool:
            try:
                return os.lstat(entry.path_in(self.path)).st_mtime_ns < entry.modified
            except (OSError, ValueError):
                return True

        return list(filter(is_newer, entries))

    async def _fetch(
        self,
        link: Link,
        changes: Changes,
        tell: OnBytes = lambda *_: None,
        may_lack: set[bytes] | None = None,
        may_have_grown: bool = False,
    ) -> set[bytes]:
        """Returns the files that changed on their way. If any is not one that it `may_lack`, nothing is replaced."""
        receiver = self._receiver
        try:
            if changes:
                await in_thread(receiver.expect, changes.wanted, f"The server's copy of {self.what}")
                while wanted := receiver.wanted():
                    contents = await link.call(calls.Read(self.key, wanted, may_have_grown))
                    await in_thread(receiver.take, wanted, contents)
                    tell(receiver.done, receiver.total)
                if may_lack is not None and receiver.spoilt - may_lack:
                    return receiver.spoilt
                await in_thread(self._put_in_place, changes.removed)
        except (OSError, SpecError, ValueError, OverflowError) as error:
            await in_thread(receiver.discard)
            raise StartFailed(str(error)) from None
        self.copied_at = time.monotonic()
        return receiver.spoilt if changes else set()

    def _put_in_place(self, removed: list[bytes]) -> None:
        placed, gone = self._receiver.put_in_place(removed), set(removed)
        known = {name: entry for name, entry in (self._known or {}).items() if name not in gone}
        self._remember(known | {entry.name: entry for entry in placed})

    def _remember(self, known: dict[bytes, Entry]) -> None:
        self._listing.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        (unfinished := self._listing.with_suffix(".partial")).write_bytes(msgspec.msgpack.encode([*known.values()]))
        sync(unfinished)
        unfinished.replace(self._listing)
        self._known = known

    async def _recall(self) -> dict[bytes, Entry]:
        """With no listing, as after a restore, everything is fetched and nothing removed."""
        if self._known is None:
            entries = []
            with suppress(OSError, msgspec.DecodeError):
                entries = msgspec.msgpack.decode(await in_thread(self._listing.read_bytes), type=list[Entry])
            self._known = {entry.name: entry for entry in entries}
        return self._known
