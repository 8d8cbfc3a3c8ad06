"""Questions put to an engine's socket directly."""

import asyncio

from stoker.host.containers.errors import hung, unavailable
from stoker.host.streams import hanging_up

_LONGEST_ANSWER = 16 << 20


async def get(program: str, address: str, path: str, patience: float) -> tuple[bytes, bytes]:
    """Returns the answer's head and body. Raises EngineUnavailable."""
    answer = b""
    try:
        async with asyncio.timeout(patience):
            reader, writer = await asyncio.open_unix_connection(address.removeprefix("unix://"))
            async with hanging_up(writer):
                writer.write(f"GET {path} HTTP/1.0\r\nHost: engine\r\n\r\n".encode())  # 1.0 has no chunks
                while len(answer) < _LONGEST_ANSWER and (data := await reader.read(1 << 16)):
                    answer += data
    except TimeoutError:
        raise hung(program, address, patience) from None
    except OSError as error:
        raise unavailable(program, address, str(error)) from None
    head, _, body = answer.partition(b"\r\n\r\n")
    return head, body
