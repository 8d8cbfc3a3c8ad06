"""A call's bytes, both ways. A writer waits for its reader, and a broken connection loses nothing."""

import asyncio
import io
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from stoker.background import in_thread
from stoker.pod import parcels
from stoker.pod.agent.line import Line
from stoker.pools.outpost import wire

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_WINDOW = 2 << 20  # less than the line's, so that one transfer does not shut out the replicas' requests
_PIECE = 1 << 18


class Stream:
    def __init__(self, line: Line, number: int) -> None:
        self._line, self._number = line, number
        self._unread: deque[bytes] = deque()
        self._untaken = 0
        self._is_closed = False
        self._change = asyncio.Event()
        line.channels[number] = self._take

    async def write(self, data: bytes) -> None:
        """Raises ConnectionError once the call is over."""
        for start in range(0, len(data), _PIECE):
            while self._untaken >= _WINDOW and not self._is_closed:
                await self._changed()
            if self._is_closed:
                raise ConnectionError("the other side has stopped reading")
            self._untaken += len(piece := data[start : start + _PIECE])
            self._line.send(self._number, piece)

    def finish(self) -> None:
        """Nothing more will be written."""
        self._line.send(self._number, b"")

    async def read(self) -> bytes:
        """Empty once the other side has finished, or the call is over and all has been read."""
        while not (self._unread or self._is_closed):
            await self._changed()
        if not self._unread or not self._unread[0]:
            return b""
        data = self._unread.popleft()
        if not self._is_closed:
            self._line.send(0, wire.encode(wire.Taken(self._number, len(data))))
        return data

    async def send_folder(self, listing: parcels.Listing, on_bytes: Callable[[int], None] = lambda _: None) -> None:
        """Raises OSError."""
        chunks = parcels.packed(listing)
        while (chunk := await in_thread(next, chunks, None)) is not None:
            await self.write(chunk)
            on_bytes(len(chunk))
        self.finish()

    async def receive_folder(self, folder: Path, on_bytes: Callable[[int], None] = lambda _: None) -> None:
        """Into an empty one, as `parcels.unpack` does. `on_bytes` is called on another thread. Raises OSError."""
        source = io.BufferedReader(_Blocking(self))
        unpacking = asyncio.ensure_future(asyncio.to_thread(parcels.unpack, source, folder, on_bytes))
        try:
            await asyncio.shield(unpacking)
        except asyncio.CancelledError:
            self.close()
            await asyncio.gather(unpacking, return_exceptions=True)
            raise

    def note_taken(self, size: int) -> None:
        self._untaken -= size
        self._change.set()

    def close(self) -> None:
        self._is_closed = True
        self._change.set()
        if self._line.channels.get(self._number) == self._take:
            del self._line.channels[self._number]

    def _take(self, data: bytes) -> None:
        self._unread.append(data)
        self._change.set()

    async def _changed(self) -> None:
        self._change.clear()
        await self._change.wait()


class _Blocking(io.RawIOBase):
    """A stream, for another thread."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._loop = stream, asyncio.get_running_loop()
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if not self._rest:
            self._rest = memoryview(asyncio.run_coroutine_threadsafe(self._stream.read(), self._loop).result())
        target = memoryview(buffer)
        size = min(len(target), len(self._rest))
        target[:size], self._rest = self._rest[:size], self._rest[size:]
        return size
