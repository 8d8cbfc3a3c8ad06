"""Puts files into a build folder, readable by whichever user the image is run as."""

import os
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from stoker.snapshots.tree import Progress


class Stage:
    def __init__(self, folder: Path, may_link: bool, progress: Progress) -> None:
        """`may_link` is for a folder that nobody will edit, since that would change the originals too."""
        self.folder = folder
        self._may_link = may_link
        self._progress = progress

    def make(self, name: str | Path) -> Path:
        path = self.folder / name
        if not path.is_dir():
            self.make(Path(name).parent)
            path.mkdir()
            path.chmod(0o755)
        return path

    def write(self, name: str | Path, content: str | bytes) -> None:
        path = self.make(Path(name).parent) / Path(name).name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        path.chmod(0o644)

    def copy(self, source: Path, name: str | Path) -> None:
        path, source = self.make(Path(name).parent) / Path(name).name, source.resolve()
        present = stat.S_IMODE(source.stat().st_mode)
        mode = 0o755 if present & stat.S_IXUSR else 0o644
        path.unlink(missing_ok=True)
        if self._may_link and present == mode:
            with suppress(OSError):
                os.link(source, path)
                return
        shutil.copyfile(source, path)
        path.chmod(mode)

    def copy_all(self, root: Path, files: Iterable[Path], name: str | Path) -> None:
        sizes = {file: (root / file).stat().st_size for file in files}
        self.make(name)
        done, total = 0, sum(sizes.values())
        for file, size in sizes.items():
            self.copy(root / file, name / file)
            done += size
            self._progress(f"Copying the {Path(name).name}", done, total)
