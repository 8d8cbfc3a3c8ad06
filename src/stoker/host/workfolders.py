"""The folders that models run in: copies of snapshots, so that a model may write there and no snapshot changes."""

import asyncio
import secrets
import shutil
from collections import Counter
from pathlib import Path

from stoker.files import copy_folder, remove_folder
from stoker.spec.errors import SpecError


class WorkFolders:
    """Endpoints with the same snapshot share a copy, as they would share the project's folder."""

    def __init__(self, root: Path, trees: Path) -> None:
        self._root, self._trees = root, trees
        self._users = Counter[str | None]()
        self._copies: dict[str | None, asyncio.Task[Path]] = {}

    async def enter(self, key: str | None) -> Path:
        """An empty folder if there is no snapshot. Call leave() afterwards, unless this raises."""
        self._users[key] += 1
        if key not in self._copies:
            self._copies[key] = asyncio.create_task(asyncio.to_thread(self._copy, key))
        try:
            return await asyncio.shield(self._copies[key])
        except BaseException:
            self.leave(key)
            raise

    def leave(self, key: str | None) -> None:
        self._users[key] -= 1
        if not self._users[key]:
            del self._users[key]
            self._copies.pop(key).add_done_callback(_remove)

    def _copy(self, key: str | None) -> Path:
        self._root.mkdir(parents=True, exist_ok=True)
        return copy_snapshot(self._trees / key if key else None, self._root / secrets.token_hex(8))


def copy_snapshot(snapshot: Path | None, parent: Path) -> Path:
    """Returns the copy, which is empty if there is no snapshot."""
    if snapshot and not snapshot.is_dir():
        raise SpecError("The snapshot of its code is no longer on the server's disk. Apply it again.")
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = parent / "project"  # a name that can be a package's
    if snapshot:
        try:
            copy_folder(snapshot, folder, copy_function=_copy_writable)
        except OSError as error:
            remove_folder(parent)
            raise SpecError(f"Its code can't be copied: {error}. Check the server's disk.") from None
    folder.mkdir(exist_ok=True)
    return folder


def _copy_writable(source: str, target: str) -> None:
    shutil.copyfile(source, target)
    Path(target).chmod(Path(source).stat().st_mode | 0o200)


def _remove(copy: asyncio.Task[Path]) -> None:
    if not copy.cancelled() and not copy.exception():
        copy.get_loop().run_in_executor(None, remove_folder, copy.result().parent)
