"""File operations that the standard library lacks."""

import os
import shutil
from contextlib import suppress
from pathlib import Path


def sync(path: Path) -> None:
    """A file's content, or a folder's names, reach the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove_folder(folder: Path) -> None:
    for parent, _, _ in os.walk(folder):
        with suppress(OSError):
            os.chmod(parent, 0o700)  # builds leave read-only folders
    shutil.rmtree(folder, ignore_errors=True)
