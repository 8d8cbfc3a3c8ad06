"""Copies a task's `data` to its scratch space."""

import os
import stat
from collections.abc import Awaitable, Callable, Generator, Iterable
from dataclasses import dataclass
from pathlib import Path

from stoker.background import in_thread
from stoker.host.remote.disk import require_room
from stoker.host.remote.fetcher import Fetcher, Wanted
from stoker.pools.interface import Blueprint, Observer
from stoker.snapshots.listing import Entry, files_under
from stoker.spec.errors import SpecError
from stoker.spec.model import RemoteModel
from stoker.spec.runs.data import Data

DATA = "data"
_STEP_BYTES, _BYTES_FOR_A_FILE = 32 << 20, 32 << 10  # between two reports of progress

Bring = Callable[[str, Path], Awaitable[None]]  # copies a whole path on the server to a folder of another machine's


@dataclass(frozen=True)
class DataCopier:
    blueprint: Blueprint
    project: Path
    scratch: Path
    home: Path
    observer: Observer
    bring: Bring | None = None

    async def copy(self, entries: Iterable[Data]) -> dict[str, Path]:
        """Returns the copy for each path. Raises SpecError."""
        copies = {}
        for entry in entries:
            copies[entry.path] = target = self.scratch / DATA / entry.place
            try:
                self.scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
                target.parent.mkdir(parents=True, exist_ok=True)
                if isinstance(entry.source, RemoteModel):
                    await self._download(entry.source, target)
                elif self.bring and entry.source.path.startswith("/"):
                    await self.bring(entry.source.path, target)
                else:
                    await self._copy_folder(entry.source.path, target)
            except (SpecError, OSError) as error:
                raise SpecError(f"The `data` for {entry.path} could not be copied: {error}") from None
        return copies

    async def _download(self, source: RemoteModel, target: Path) -> None:
        """Not by way of the server's downloads, where it would take the room twice."""
        fetcher, wanted = Fetcher(self.scratch / "downloads"), Wanted(source, is_model=False)
        credentials, progress = self.blueprint.credentials, self.observer.progress
        folder = await fetcher.fetch(wanted, await fetcher.pin(wanted, credentials, progress), credentials, progress)
        await in_thread(_make_writable, folder)
        folder.rename(target)

    async def _copy_folder(self, name: str, target: Path) -> None:
        if not (source := self.project / name).exists():
            is_in_snapshot = not self.blueprint.folder and not name.startswith("/")
            place = "in the project's snapshot" if is_in_snapshot else "on the server"
            raise SpecError(f"{name} is not {place}. Give a folder there, a whole path on the server, or a bucket.")
        files = await in_thread(_lay_out, source, target, self.home)
        done, total = 0, sum(file.size for file in files)
        require_room(target, total, name)
        steps = _steps(files, target)
        try:
            while (step := await in_thread(next, steps, None)) is not None:
                self.observer.progress(f"Copying {name}", min(done := done + step, total), total)
        finally:
            steps.close()


def _lay_out(source: Path, target: Path, home: Path) -> list[Entry]:
    """Makes the folders, and returns the files."""

    def make_folder(entry: Entry) -> bool:
        if entry.is_folder:
            (target / entry.name).mkdir()
        return True

    target.mkdir()
    if not source.is_dir():
        return [Entry(source.name, source, False, source.stat().st_size)] if source.is_file() else []
    return list(files_under(source, [home, target], make_folder))


def _steps(files: list[Entry], target: Path) -> Generator[int, None, None]:
    """Copies a part at a time, so that it can be cancelled. Each gives its number of bytes."""
    copied = work = 0
    for file in files:
        with open(file.path, "rb") as source, open(target / file.name, "wb") as copy:
            os.fchmod(copy.fileno(), stat.S_IMODE(os.fstat(source.fileno()).st_mode) & 0o777 | 0o600)
            while data := source.read(1 << 20):
                copied, work = copied + copy.write(data), work + max(len(data), _BYTES_FOR_A_FILE)
                if work >= _STEP_BYTES:
                    yield copied
                    copied = work = 0
    yield copied


def _make_writable(folder: Path) -> None:
    for path in (folder, *folder.rglob("*")):
        path.chmod(path.stat().st_mode | stat.S_IWUSR)
