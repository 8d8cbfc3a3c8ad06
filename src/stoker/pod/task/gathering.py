"""Holds each rank back until all have their pods and can find each other. The first rank counts them."""

import hmac
import select
import socket
import time
from contextlib import ExitStack, suppress

from stoker.pod.listening import listen
from stoker.pod.task.messages import Muster

PORT = 29399
_PAUSE_SECONDS, _ANSWER_SECONDS = 0.25, 2
_GO = b"go\n"


def gather(muster: Muster, rank: int, password: str, port: int = PORT) -> bool:
    """False if they have not all come in time."""
    deadline = time.monotonic() + muster.patience
    for host in muster.hosts:
        while not _resolves(host):
            if time.monotonic() >= deadline:
                return False
            time.sleep(_PAUSE_SECONDS)
    if rank == 0:
        return _count(len(muster.hosts) - 1, password, port, deadline)
    while (left := deadline - time.monotonic()) > 0:
        with suppress(OSError), socket.create_connection((muster.hosts[0], port), _ANSWER_SECONDS) as first:
            first.sendall(f"{password} {rank}\n".encode())
            first.settimeout(left)
            if first.recv(len(_GO)):
                return True
        time.sleep(_PAUSE_SECONDS)
    return False


def _resolves(host: str) -> bool:
    with suppress(OSError):
        return bool(socket.getaddrinfo(host, None))
    return False


def _count(others: int, password: str, port: int, deadline: float) -> bool:
    present: dict[bytes, socket.socket] = {}
    with ExitStack() as held:
        door = held.enter_context(listen(port))
        while len(present) < others:
            if not (ready := select.select([door, *present.values()], [], [], max(0, deadline - time.monotonic()))[0]):
                return False
            present = {rank: each for rank, each in present.items() if each not in ready}  # those have gone again
            if door in ready and (arrival := _admit(door, password)):
                present[arrival[0]] = held.enter_context(arrival[1])
        for each in present.values():
            with suppress(OSError):
                each.sendall(_GO)
    return True


def _admit(door: socket.socket, password: str) -> tuple[bytes, socket.socket] | None:
    with suppress(OSError), ExitStack() as held:
        caller = held.enter_context(door.accept()[0])
        caller.settimeout(_ANSWER_SECONDS)
        given, _, rank = caller.recv(256).partition(b" ")
        if hmac.compare_digest(given, password.encode()):
            held.pop_all()
            return rank, caller
    return None
