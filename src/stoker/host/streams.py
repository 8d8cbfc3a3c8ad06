"""Closes a connection so that a reset leaves no traceback in the server's log."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress


@asynccontextmanager
async def hanging_up(writer: asyncio.StreamWriter) -> AsyncIterator[None]:
    try:
        yield
    finally:
        writer.transport.abort()
        with suppress(OSError):  # asyncio keeps a reset for this call too, and may log one that is never collected
            await writer.wait_closed()
