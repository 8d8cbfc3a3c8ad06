"""Asks JupyterLab what it is doing, in a way that it does not count as activity."""

import asyncio
import time
from datetime import datetime

import msgspec

from stoker.core.notebook_activity import Jupyter
from stoker.gateway.proxy.headers import BadMessage
from stoker.gateway.proxy.parsing import AnswerReader
from stoker.host.streams import hanging_up
from stoker.pools.interface import StartFailed
from stoker.pools.tasks import Task
from stoker.store.notebooks import Seat

_PATIENCE_SECONDS = 10
_START_SECONDS = 300
_MOST_BYTES = 1 << 20


class _Open(msgspec.Struct):
    """A kernel or a terminal."""

    last_activity: datetime
    execution_state: str = ""


async def ask(port: int, token: str) -> Jupyter | None:
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            kernels, terminals = await _list(port, token, "kernels"), await _list(port, token, "terminals") or []
    except (OSError, BadMessage, msgspec.DecodeError):
        return None
    if kernels is None:
        return None
    return Jupyter(sum(kernel.execution_state == "busy" for kernel in kernels), _latest(kernels), _latest(terminals))


async def until_it_answers(task: Task, seat: Seat, token: str) -> None:
    while not ((port := task.ports.get(seat.port, 0)) and await ask(port, token)):
        if time.time() > seat.started_at + _START_SECONDS:
            raise StartFailed(f"JupyterLab did not answer within {_START_SECONDS} s.")
        await asyncio.sleep(0.1)


def _latest(found: list[_Open]) -> float:
    return max((each.last_activity.timestamp() for each in found), default=0)


async def _list(port: int, token: str, what: str) -> list[_Open] | None:
    """None if it has no such thing."""
    head = f"GET /api/{what}?no_track_activity=1 HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\nconnection: close\r\n"
    answer, size = AnswerReader(), 0
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    async with hanging_up(writer):
        writer.write(f"{head}authorization: token {token}\r\n\r\n".encode())
        while not answer.is_whole and size < _MOST_BYTES and (data := await reader.read(1 << 16)):
            answer.feed(data)
            size += len(data)
    return None if answer.status == 404 else msgspec.json.decode(answer.take_body(), type=list[_Open])
