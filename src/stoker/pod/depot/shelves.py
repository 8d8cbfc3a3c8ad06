"""What a depot has on its disk. A parcel gets its name only once it is whole."""

import asyncio
import hashlib
import os
import shutil
import time
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

from stoker.background import in_thread
from stoker.files import remove_folder, sync, sync_all
from stoker.host.envs.build import Environments
from stoker.pod import parcels
from stoker.pod.depot.eviction import Disk, Item, to_evict
from stoker.pod.kit import CACHED_KINDS, is_cached
from stoker.spec.errors import SpecError
from stoker.spec.units import format_size

PACKAGES = "packages"  # the installers' cache, which is evicted like a parcel
_LEFT, _SCRATCH = "left", "scratch"


class Shelves:
    """A cached parcel is a folder. One that a pod has left stays the stream that it came as, in a file."""

    def __init__(self, root: Path, volume: int | None) -> None:
        self.root = root
        self.environments = Environments(root / "envs", root / PACKAGES)
        self.kept: set[str] | None = None  # those that workloads need, once the server has said
        self.on_evicted: Callable[[str], None] = lambda _: None
        self._volume = volume
        self._items: dict[str, Item] = {}  # by path under the root
        self._held = Counter[str]()
        self._promised = 0
        self._taken: set[str] = set()
        self._arrivals: dict[str, asyncio.Event] = {}
        self._making_room = asyncio.Lock()

    def open(self) -> None:
        """Takes over what an earlier depot has left on the volume."""
        for name in (_SCRATCH, "code"):
            remove_folder(self.root / name)
        for name in (*CACHED_KINDS, _LEFT, _SCRATCH):
            (self.root / name).mkdir(exist_ok=True)
        for path in [each for kind in (*CACHED_KINDS, _LEFT) for each in (self.root / kind).iterdir()]:
            place = f"{path.parent.name}/{path.name}"
            is_whole = self.environments.has(path.name) if place.startswith("envs/") else not path.name.startswith(".")
            if is_whole:
                self._items[place] = Item(_size_of(path), path.stat().st_mtime)
            else:
                remove_folder(path)
        if (self.root / PACKAGES).is_dir():
            self._items[PACKAGES] = Item(_size_of(self.root / PACKAGES), 0)

    @property
    def unclaimed(self) -> int:
        return sum(place.startswith(_LEFT) and place not in self._taken for place in self._items)

    def has(self, parcel: str) -> bool:
        return _place_of(parcel) in self._items

    def path(self, parcel: str) -> Path:
        return self.root / _place_of(parcel)

    def mark_taken(self, parcel: str) -> None:
        self._taken.add(_place_of(parcel))

    async def arrival(self, parcel: str) -> None:
        """Returns once it has come, or `give_up_on` has been called."""
        await self._arrivals.setdefault(parcel, asyncio.Event()).wait()

    def give_up_on(self, parcel: str) -> None:
        if event := self._arrivals.pop(parcel, None):
            event.set()

    @contextmanager
    def holding(self, *names: str) -> Iterator[None]:
        """They are not evicted meanwhile, and count as used. They need not be there yet."""
        places = [name if name == PACKAGES else _place_of(name) for name in names]
        self._held.update(places)
        try:
            yield
        finally:
            self._held -= Counter(places)
            for place in self._items.keys() & places:
                self._items[place].used = time.time()
                with suppress(OSError):
                    os.utime(self.root / place)  # for the next depot

    @asynccontextmanager
    async def scratch(self, size: int, what: str) -> AsyncIterator[Path]:
        """An empty folder with room for that much. Raises SpecError."""
        await self.make_room(size, what)
        folder = self.root / _SCRATCH / uuid.uuid4().hex
        self._promised += size
        try:
            folder.mkdir()
            yield folder
        finally:
            self._promised -= size
            await in_thread(remove_folder, folder)

    async def publish(self, finished: Path, parcel: str) -> None:
        """A cached parcel that is there already stays. One that a pod has left is replaced."""
        if self._volume is not None:  # else nothing outlasts the node anyway
            await in_thread(sync_all, finished)
        size = await in_thread(_size_of, finished)
        if not (is_cached(parcel) and self.has(parcel)):
            os.replace(finished, self.path(parcel))
            self._add(_place_of(parcel), size)
            await in_thread(sync, self.path(parcel).parent)

    async def note(self, name: str) -> None:
        """Of one that was made in place, or the installers' cache."""
        self._add(name, await in_thread(_size_of, self.root / name))

    async def drop(self, parcel: str) -> None:
        if self.has(parcel) and not (is_cached(parcel) and self._held[parcel]):
            await self._remove([_place_of(parcel)])

    async def make_room(self, size: int, what: str, is_a_wish: bool = False) -> None:
        """Raises SpecError, unless it is only a wish."""
        async with self._making_room:
            # An environment shares files with the installers' cache, so one round may free less than it seems to.
            while going := self._to_evict(size, what, is_a_wish):
                await self._remove(going)

    def _to_evict(self, size: int, what: str, is_a_wish: bool) -> list[str]:
        idle = {name: item for name, item in self._items.items() if not name.startswith(_LEFT) and not self._held[name]}
        kept = idle.keys() - {PACKAGES} if self.kept is None else self.kept
        if is_a_wish:
            idle = {name: item for name, item in idle.items() if name not in kept}
        disk = self._disk()
        most = max(0, disk.room + sum(item.size for item in idle.values()))
        if (going := to_evict(min(size, most) if is_a_wish else size, disk, idle, kept)) is None:
            raise SpecError(
                f"The depot has room for {format_size(most)}, and {what} needs {format_size(size)}. "
                f"{'Raise' if self._volume else 'Give it a volume, with'} the pool's `storage`."
            )
        return going

    def _add(self, place: str, size: int) -> None:
        self._items[place] = Item(size, time.time())
        self._taken.discard(place)
        if self.kept is not None and is_cached(place):
            self.kept.add(place)
        self.give_up_on(place)

    async def _remove(self, places: list[str]) -> None:
        rubbish = self.root / _SCRATCH / uuid.uuid4().hex
        for number, place in enumerate(places):
            del self._items[place]
            self._taken.discard(place)
            with suppress(FileNotFoundError):
                (self.root / place).rename(f"{rubbish}-{number}")
            if is_cached(place):
                self.on_evicted(place)
        for number in range(len(places)):
            await in_thread(_delete, Path(f"{rubbish}-{number}"))

    def _disk(self) -> Disk:
        usage, used = shutil.disk_usage(self.root), sum(item.size for item in self._items.values())
        return Disk(usage.total, usage.free - self._promised, used + self._promised, self._volume)


def _place_of(parcel: str) -> str:
    return parcel if is_cached(parcel) else f"{_LEFT}/{hashlib.sha256(parcel.encode()).hexdigest()}"


def _size_of(path: Path) -> int:
    if path.is_file():
        return path.stat().st_size
    return parcels.list_folder(path).size if path.is_dir() else 0


def _delete(path: Path) -> None:
    path.unlink() if path.is_file() else remove_folder(path)
