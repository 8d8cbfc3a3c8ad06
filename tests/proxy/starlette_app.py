"""A server for uvicorn. Tests open its gates by calling it directly."""

import asyncio
import os
import zlib
from collections import defaultdict

from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route, WebSocketRoute

BLOCK = bytes(range(256)) * 4096  # 1 MiB
gates = defaultdict(asyncio.Event)


async def echo(request):
    size = checksum = 0
    async for part in request.stream():
        size, checksum = size + len(part), zlib.crc32(part, checksum)
    found = {"size": size, "checksum": checksum, "headers": dict(request.headers), "pid": os.getpid()}
    return JSONResponse(found | {"target": f"{request.scope['raw_path'].decode()}?{request.url.query}"})


async def gate(request):
    """POST opens it, and GET waits for that."""
    event = gates[request.path_params["name"]]
    event.set() if request.method == "POST" else await event.wait()
    return Response()


async def events(request):
    name = request.path_params["name"]

    async def each():
        try:
            for number in range(3):
                yield f"data: {number}\n\n"
                await gates[f"{name}-{number}"].wait()
        finally:
            gates[f"{name}-over"].set()

    return StreamingResponse(each(), media_type="text/event-stream")


async def download(request):
    async def blocks():
        for _ in range(request.path_params["mib"]):
            yield BLOCK

    return StreamingResponse(blocks())


async def fail(request):
    raise RuntimeError("as asked")


async def talk(socket):
    await socket.accept(subprotocol=next(iter(socket.scope["subprotocols"]), None))
    await socket.send_json(dict(socket.headers))
    while (message := await socket.receive())["type"] == "websocket.receive":
        if message.get("text") == "bye":
            return await socket.close(4000, "as asked")
        await socket.send({**message, "type": "websocket.send"})
    gates[f"closed-{message['code']}"].set()
    return None


app = Starlette(
    routes=[
        Route("/health", lambda request: Response("well")),
        Route("/predict", lambda request: JSONResponse({"predictions": ["server"]}), methods=["POST"]),
        Route("/echo{rest:path}", echo, methods=["GET", "POST", "PUT"]),
        Route("/gate/{name}", gate, methods=["GET", "POST"]),
        Route("/events/{name}", events),
        Route("/download/{mib:int}", download),
        Route("/folder/", lambda request: Response("a folder")),
        Route("/fail", fail),
        WebSocketRoute("/talk", talk),
    ]
)
