"""A network namespace with nothing in it but loopback. Some peers probe cloud metadata addresses as they start."""

import fcntl
import os
import socket
import struct
import subprocess
import sys
from typing import NoReturn

_UNSHARE = ["unshare", "--map-root-user", "--net"]
_MARKER = "BENCH_ISOLATED"
_SIOCGIFFLAGS, _SIOCSIFFLAGS, _IFF_UP = 0x8913, 0x8914, 1
_IFREQ = struct.Struct("16sH22x")


def is_available() -> bool:
    probe = [*_UNSHARE, sys.executable, "-c", "from bench import isolation; isolation.raise_loopback()"]
    try:
        return subprocess.run(probe, capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


def restart_inside() -> NoReturn:
    os.execvpe("unshare", [*_UNSHARE, sys.executable, "-m", "bench", *sys.argv[1:]], {**os.environ, _MARKER: "1"})


def is_inside() -> bool:
    """The marker says that we asked for a namespace; the interfaces say that we got one."""
    return _MARKER in os.environ and not any(
        _ioctl(_SIOCGIFFLAGS, name) & _IFF_UP for _, name in socket.if_nameindex() if name != "lo"
    )


def raise_loopback() -> None:
    _ioctl(_SIOCSIFFLAGS, "lo", _ioctl(_SIOCGIFFLAGS, "lo") | _IFF_UP)


def _ioctl(request: int, interface: str, flags: int = 0) -> int:
    with socket.socket() as handle:
        return _IFREQ.unpack(fcntl.ioctl(handle, request, _IFREQ.pack(interface.encode(), flags)))[1]
