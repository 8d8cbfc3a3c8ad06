"""Ports on loopback that lead to pods: through the API's port-forward, or directly from inside the cluster."""

import asyncio
import socket
from collections.abc import Callable
from typing import Any

from stoker.core.pods.status import is_over
from stoker.pools.kubernetes.api.connection import Connection, keep_alive
from stoker.pools.kubernetes.api.dialling import Dialler
from stoker.pools.kubernetes.api.door import Door, end_with_reset
from stoker.pools.kubernetes.api.errors import ClusterError
from stoker.pools.kubernetes.api.kinds import Object

_CONNECT_SECONDS = 10.0
_LINGER_SECONDS = 60.0
_CHUNK = 1 << 16


class Tunnel:
    """Each connection to it is a connection to one port of one pod. It refuses them while it knows of no way there."""

    def __init__(
        self, connection: Connection, pod: Object, port: int, is_direct: bool, on_close: Callable[["Tunnel"], None]
    ) -> None:
        self.pod = pod
        self._far_port, self._is_direct, self._on_close = port, is_direct, on_close
        self._is_cut = False
        self._carriers: set[asyncio.Task[None]] = set()
        self._dialler = Dialler(connection, pod["metadata"]["name"], port, self._set_the_door)
        self._door = Door(self._accept)
        self.port = self._door.port  # on loopback

    @property
    def problem(self) -> ClusterError | None:
        """What is wrong with the way through the API, as last tried. A pod that refuses a connection is not that."""
        return self._dialler.problem

    def cut(self, is_cut: bool = True) -> None:
        """Its port stays taken meanwhile, or what is sent there could reach another pod."""
        self._is_cut = is_cut
        self._set_the_door()
        if is_cut:
            self._end_all()

    def close(self) -> None:
        self._door.close()
        self.closed = asyncio.gather(*self._end_all(), return_exceptions=True)
        self.closed.add_done_callback(lambda _: self._on_close(self))

    def _end_all(self) -> list[asyncio.Task[None]]:
        for carrier in self._carriers:
            carrier.cancel()
        return [*self._carriers, *self._dialler.hang_up()]

    def _set_the_door(self) -> None:
        if self._is_cut or self._dialler.is_out:
            self._door.shut()
        else:
            self._door.open()

    def _accept(self, caller: socket.socket) -> None:
        has_begun = False

        def finish(carrier: asyncio.Task[None]) -> None:
            self._carriers.discard(carrier)
            if not has_begun:
                caller.close()

        async def carry() -> None:
            nonlocal has_begun
            has_begun = True
            reader, writer = await asyncio.open_connection(sock=caller, limit=_CHUNK)
            try:
                await (self._directly if self._is_direct else self._through_the_api)(reader, writer)
                writer.close()
            except* (OSError, RuntimeError):  # uvloop's word for a write to what has closed
                pass
            finally:
                _reset(writer)

        self._carriers.add(carrier := asyncio.create_task(carry()))
        carrier.add_done_callback(finish)

    async def _directly(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        status = self.pod.get("status", {})
        if not status.get("podIP") or is_over(self.pod):  # it may be another's by now
            raise ConnectionRefusedError
        async with asyncio.timeout(_CONNECT_SECONDS):
            far_reader, far_writer = await asyncio.open_connection(status["podIP"], self._far_port, limit=_CHUNK)
        try:
            keep_alive(far_writer.get_extra_info("socket"))
            async with asyncio.TaskGroup() as both:
                both.create_task(_send_on(reader, far_writer))
                await _copy(far_reader, writer)
        finally:
            far_writer.transport.abort()

    async def _through_the_api(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        forward, passage = await self._dialler.dial(writer)
        sending, is_spared = asyncio.create_task(forward.send(passage, reader)), False
        try:
            either: list[asyncio.Future[Any]] = [sending, passage.is_whole]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not passage.is_whole.done():
                sending.result()
                # The next connection need not wait out the runtime's second.
                is_spared = forward.is_clear_of(passage) and self._dialler.spare(forward)
                await asyncio.wait([passage.is_whole], timeout=_LINGER_SECONDS)
            sending.cancel()
            if not (passage.is_whole.done() and passage.is_whole.result()):
                _reset(writer)
            writer.close()
            if is_spared := is_spared or (forward.is_clear_of(passage) and self._dialler.spare(forward)):
                await forward.finish(passage)
        finally:
            if not is_spared:
                forward.close()
            sending.cancel()
            await asyncio.gather(sending, return_exceptions=True)


async def _send_on(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        await _copy(reader, writer)
    except (OSError, RuntimeError):
        if reader.exception():  # or else it is the pod that has stopped reading, and its answer is still wanted
            raise


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(_CHUNK):
        writer.write(data)
        await writer.drain()
    writer.write_eof()


def _reset(writer: asyncio.StreamWriter) -> None:
    if not writer.is_closing():
        end_with_reset(writer.get_extra_info("socket"))
        writer.transport.abort()
