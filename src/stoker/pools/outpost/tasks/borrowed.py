"""The copies of the server's folders, which are on the boot disk so that a stop loses nothing."""

import asyncio
from collections.abc import Callable, Iterable
from pathlib import Path

from stoker.background import in_thread
from stoker.files import remove_folder, sync
from stoker.pools.interface import StartFailed
from stoker.pools.outpost.tasks import calls
from stoker.pools.outpost.tasks.listing import Entry, being_written, entries_of, entry_of
from stoker.pools.outpost.tasks.transfer import Receiver, Slice, read_slices

_STILL_SECONDS = 0.05  # longer than a program takes between two files of one checkpoint


class Borrowed:
    def __init__(self, root: Path) -> None:
        self.torn: dict[str, dict[str, set[bytes]]] = {}  # by key and task: what a stop has cut short
        self._root = root
        self._arriving: dict[str, tuple[Receiver, Callable[[], None]]] = {}
        self._awaited: dict[str, tuple[Path, asyncio.Future[None]]] = {}

    def folder(self, key: str) -> Path:
        return self._root / key / "files"

    def torn_in(self, key: str) -> set[bytes]:
        return set().union(*self.torn.get(key, {}).values())

    async def receive(self, key: str, target: Path) -> None:
        """The folder with that key is to go there instead, and is not kept track of. Returns once it has come."""
        self._awaited[key] = target, (arrival := asyncio.Future[None]())
        try:
            await arrival
        finally:
            del self._awaited[key]
            self._arriving.pop(key, None)

    async def lend(self, call: calls.Lend) -> list[Slice] | None:
        if self._mark(call.key).exists():
            return None
        if call.key not in self._arriving:
            self._arriving[call.key] = self._receiver_for(call.key)
        await in_thread(self._arriving[call.key][0].expect, call.entries, call.shown_as)
        return await self._go_on(call.key)

    async def give(self, call: calls.Give) -> list[Slice]:
        await in_thread(self._arriving[call.key][0].take, call.slices, call.contents)
        return await self._go_on(call.key)

    async def entries(self, key: str, only: str | None = None) -> list[Entry]:
        if not self._mark(key).exists():  # the server would take an empty list for deletions
            raise StartFailed("The machine's copy of the folder has been removed.")
        folder = self.folder(key)
        return await (in_thread(entry_of, folder, only) if only else in_thread(entries_of, folder))

    async def while_in_use(self, key: str) -> calls.Contents:
        before = await self.entries(key)
        await asyncio.sleep(_STILL_SECONDS)
        unfinished = set(await in_thread(being_written, self.folder(key), before)) | self.torn_in(key)
        after = await self.entries(key)
        changed = {entry.name for entry in set(before) ^ set(after)}
        return calls.Contents(after, sorted(unfinished | changed), is_in_use=True)

    async def unfinished(self, key: str) -> list[bytes]:
        return await in_thread(being_written, self.folder(key), await self.entries(key))

    async def read(self, call: calls.Read) -> list[bytes | None]:
        return await in_thread(read_slices, self.folder(call.key), call.slices, call.may_have_grown)

    async def remove(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._arriving.pop(key, None)
            self.torn.pop(key, None)
            self._mark(key).unlink(missing_ok=True)
            await in_thread(remove_folder, self._root / key)

    def _mark(self, key: str) -> Path:
        return self._root / key / "whole"

    def _receiver_for(self, key: str) -> tuple[Receiver, Callable[[], None]]:
        if key in self._awaited:
            target, arrival = self._awaited[key]

            def tell() -> None:
                if not arrival.done():
                    arrival.set_result(None)

            return Receiver(target, target.with_name(f".{key}"), is_durable=False), tell

        def mark() -> None:
            self._mark(key).touch()
            sync(self._root / key)

        (self._root / key).mkdir(mode=0o700, parents=True, exist_ok=True)
        return Receiver(self.folder(key), self._root / key / "arriving"), mark

    async def _go_on(self, key: str) -> list[Slice]:
        receiver, on_whole = self._arriving[key]
        if not (wanted := receiver.wanted()) and not receiver.spoilt:
            await in_thread(receiver.put_in_place)
            self._arriving.pop(key, None)
            on_whole()
        return wanted
