"""Copies of local weights, named by their content and never changed.

Weights are mapped from disk, so saving over the user's own file would change a running model's answers.
"""

import hashlib
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from stoker.spec.errors import SpecError

_CHUNK_BYTES = 4 << 20

Progress = Callable[[str, int, int], None]  # what is going on, bytes done, bytes in all


def pin(root: Path, files: list[Path], store: Path, progress: Progress) -> Path:
    """A folder in `store` that holds these files, given relative to `root`. It replaces whatever else was there."""
    store.mkdir(parents=True, exist_ok=True)
    files = sorted(files)
    total = sum((root / file).stat().st_size for file in files)
    name = _digest(root, files, lambda done: progress("Reading the model's files", done, total), copy_to=None)
    for other in store.iterdir():
        if other.name != name:
            shutil.rmtree(other, ignore_errors=True)
    if not (store / name).is_dir():
        with tempfile.TemporaryDirectory(dir=store) as partial:
            copy = Path(partial, "copy")
            copy.mkdir()
            if _digest(root, files, lambda done: progress("Copying the model's files", done, total), copy) != name:
                raise SpecError(f"The files in {root} changed while they were read. Try again once they are written.")
            copy.rename(store / name)
    return store / name


def files_under(root: Path) -> list[Path]:
    """Follows links, as a loader would, but enters no folder twice on one path and no hidden one."""

    def walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
        for entry in folder.iterdir():
            if entry.is_file():
                yield entry.relative_to(root)
            elif entry.is_dir() and not entry.name.startswith(".") and entry.resolve() not in above:
                yield from walk(entry, above | {entry.resolve()})

    return list(walk(root, frozenset([root.resolve()])))


def _digest(root: Path, files: list[Path], progress: Callable[[int], None], copy_to: Path | None) -> str:
    whole, done = hashlib.sha256(), 0
    for file in files:
        content = hashlib.sha256()
        if copy_to:
            (copy_to / file).parent.mkdir(parents=True, exist_ok=True)
        with open(root / file, "rb") as source, open(copy_to / file if copy_to else "/dev/null", "wb") as target:
            while chunk := source.read(_CHUNK_BYTES):
                content.update(chunk)
                target.write(chunk)
                done += len(chunk)
                progress(done)
        if copy_to:
            (copy_to / file).chmod((root / file).stat().st_mode & 0o555 | 0o400)
        whole.update(bytes(file) + b"\0" + content.digest())
    return whole.hexdigest()
