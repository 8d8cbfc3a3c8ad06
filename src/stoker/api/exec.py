"""The WebSocket behind `stoker exec`.

The client sends an order as JSON, then input as binary messages (an empty one ends it) and its terminal's new sizes as
JSON. It gets output as binary messages that start with the stream's number, and last an `exit` or an `error` as JSON.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

import msgspec
from starlette.types import Message
from starlette.websockets import WebSocket, WebSocketDisconnect

from stoker.control.control import Control
from stoker.control.endpoints.entering import entered
from stoker.control.errors import Conflict, Forbidden, NotFound
from stoker.host.visit import Visit, visiting
from stoker.spec.errors import SpecError

_Length = Annotated[int, msgspec.Meta(ge=0, le=0xFFFF)]
_Word = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*$")]
_Size = tuple[_Length, _Length]


class _Order(msgspec.Struct):
    command: Annotated[tuple[_Word, ...], msgspec.Meta(min_length=1)]
    container: str | None = None
    terminal: _Size | None = None
    term: _Word = "xterm"


async def execute(socket: WebSocket) -> None:
    control: Control = socket.app.state.context.control
    await socket.accept()
    with suppress(WebSocketDisconnect):
        try:
            order = msgspec.json.decode(_content(await socket.receive()), type=_Order)
            last: dict[str, object] = {"exit": await _run(socket, control, order)}
        except (SpecError, Forbidden, NotFound, Conflict, OSError, msgspec.DecodeError) as error:
            last = {"error": control.secrets.mask.apply(str(error))}
        await socket.send_json(last)
        await socket.close()


async def _run(socket: WebSocket, control: Control, order: _Order) -> int:
    async with entered(control.registry, socket.path_params["name"], socket.scope["who"]) as server:
        launch = server.entering(order.command, order.container, bool(order.terminal))
        launch = replace(launch, env={**launch.env, "TERM": order.term}) if order.terminal else launch
        async with visiting(launch, order.terminal) as visit:
            ended = asyncio.create_task(server.ending())
            listening = asyncio.create_task(_pass_input(socket, visit))
            telling = asyncio.create_task(_pass_output(socket, visit))
            try:
                await asyncio.wait([ended, listening, telling], return_when=asyncio.FIRST_COMPLETED)
                if ended.done():
                    raise Conflict("Its replica has ended.")
                return (telling if telling.done() else listening).result()
            finally:
                for task in (ended, listening, telling):
                    task.cancel()
                await asyncio.gather(ended, listening, telling, return_exceptions=True)


async def _pass_input(socket: WebSocket, visit: Visit) -> int:
    """Ends only by raising, when the client leaves."""
    while True:
        if isinstance(content := _content(await socket.receive()), str):
            visit.resize(msgspec.json.decode(content, type=_Size))
        else:
            await visit.write(content)


async def _pass_output(socket: WebSocket, visit: Visit) -> int:
    async def carry(number: int, output: int) -> None:
        while data := await visit.read(output):
            await socket.send_bytes(bytes([number]) + data)

    await asyncio.gather(*(carry(number, output) for number, output in enumerate(visit.outputs, 1)))
    return await asyncio.shield(visit.code)


def _content(message: Message) -> str | bytes:
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    content: str | bytes = message.get("text") or message.get("bytes") or b""
    return content
