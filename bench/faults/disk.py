"""A small disk that can be filled: a tmpfs, in a mount namespace that no other program shares."""

import errno
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.results import Failure

_MARKER = "BENCH_OUTER_MOUNTS"
_BYTES = 48 << 20


def enter_namespace() -> None:
    """Starts this program again, unless that has been done."""
    own = os.readlink("/proc/self/ns/mnt")
    if os.environ.get(_MARKER, own) == own:
        unshare = ["unshare", "--mount", "--propagation", "private", *["--map-root-user"] * bool(os.getuid())]
        os.execvpe("unshare", [*unshare, *sys.orig_argv], {**os.environ, _MARKER: own})


@contextmanager
def mounted(folder: Path) -> Iterator[None]:
    folder.mkdir(exist_ok=True)
    subprocess.run(["mount", "--no-mtab", "-t", "tmpfs", "-o", f"size={_BYTES}", "tmpfs", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--no-mtab", "--lazy", folder], check=True)


def fill(folder: Path) -> None:
    """Call it again to take what has been freed since."""
    size = os.statvfs(folder)
    if not folder.is_mount() or size.f_blocks * size.f_frsize != _BYTES:
        raise Failure(f"{folder} is not the small disk, and no other is ever filled")
    with open(folder / "filler", "ab", buffering=0) as filler:
        try:
            while True:
                filler.write(bytes(1 << 20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise


def free(folder: Path) -> None:
    (folder / "filler").unlink(missing_ok=True)
