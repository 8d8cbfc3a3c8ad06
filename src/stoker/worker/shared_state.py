"""What a fork shares instead of copying. A replica that is killed halfway through using it spoils it for the next."""

import fcntl
import gc
import os
import socket
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress

# The driver's and the name service's own connections carry nothing of the model's.
_HARMLESS_PEERS = ("nvidia", "/sss/")


def channels() -> set[tuple[int, int]]:
    """The pipes and connections that this process has open."""
    return {
        (status.st_dev, status.st_ino)
        for descriptor, status in _open_files()
        if stat.S_ISFIFO(status.st_mode) or (stat.S_ISSOCK(status.st_mode) and _is_connection(descriptor))
    }


def hazard(own_channels: set[tuple[int, int]]) -> str | None:
    """What this process has gained, beyond `own_channels`, that its children would share."""
    if hub := sys.modules.get("huggingface_hub.utils._http"):
        with suppress(AttributeError):
            hub.close_session()  # from_pretrained leaves an idle connection, and opens a new one when it needs to
    if _find(own_channels):
        gc.collect()  # it may only be waiting to be collected
        return _find(own_channels)
    return None


def reopen_files() -> None:
    """Give a child its own position in each file that its parent has open for reading."""
    for descriptor, status in _open_files():
        with suppress(OSError):
            if stat.S_ISREG(status.st_mode) and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
                own = os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY)
                os.lseek(own, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
                os.dup2(own, descriptor, inheritable=os.get_inheritable(descriptor))
                os.close(own)


def _find(own_channels: set[tuple[int, int]]) -> str | None:
    with suppress(ChildProcessError):
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return "starts another process"
    if channels() - own_channels:
        return "leaves a pipe or a connection open"
    with suppress(OSError), open("/proc/self/maps", "rb") as maps:
        if any(b" rw-s " in line and (b"/dev/shm/" in line or b"/dev/zero" in line) for line in maps):
            return "creates a lock or memory that processes share"
    return None


def _open_files() -> Iterator[tuple[int, os.stat_result]]:
    for descriptor in map(int, os.listdir("/dev/fd")):
        try:
            status = os.fstat(descriptor)
        except OSError:  # the listing's own
            continue
        yield descriptor, status


def _is_connection(descriptor: int) -> bool:
    with socket.socket(fileno=os.dup(descriptor)) as connection:
        try:
            peer = str(connection.getpeername())
        except OSError:
            return False
        return connection.type == socket.SOCK_STREAM and not any(name in peer for name in _HARMLESS_PEERS)
