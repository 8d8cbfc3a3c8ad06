"""The gateway's ASGI app. It uses no framework, since this code runs for every request."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

import msgspec

from stoker.gateway import metrics
from stoker.gateway.answers import Answer, error
from stoker.gateway.connection import Connection
from stoker.gateway.route import GONE, Route
from stoker.protocols.predict import BadRequest, check_body

MAX_BODY_BYTES = 16 << 20
MAX_BUFFERED_BYTES = 256 << 20
STALL_SECONDS = 30  # for a caller that stops sending its body, or stops reading its answer
_CHUNK_BYTES = 64 << 10

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

_TOO_LARGE = error(413, "body_too_large", f"The body is larger than {MAX_BODY_BYTES >> 20} MiB. Split the request.")
_BUFFERS_FULL = error(
    429, "queue_full", f"{MAX_BUFFERED_BYTES >> 20} MiB of requests are already waiting. Try again shortly.", 1
)
_STALLED = error(408, "body_stalled", f"No more of the body arrived for {STALL_SECONDS} s.")


class Gateway:
    def __init__(self, routes: Mapping[str, Route]) -> None:
        self._routes = routes
        self._buffered = 0

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        connection: Connection = scope["state"]["connection"]
        parts = scope["path"].split("/", 3)
        route = self._routes.get(parts[2]) if len(parts) == 4 and parts[1] == "endpoints" else None
        if route is None or parts[3] != "predict" or scope["method"] != "POST":
            await _send(self._look_only(scope["method"], scope["path"]), send, connection)
            return

        body = _TOO_LARGE if _declared_length(scope) > MAX_BODY_BYTES else await self._read_body(receive)
        if isinstance(body, Answer):
            route.answered[body.status] += 1
            await _send(body, send, connection)
            return

        request_id, pending = route.submit(body)
        connection.on_lost = partial(route.abandon, request_id, pending)
        self._buffered += len(body)
        try:
            answer = await pending
            connection.on_lost = None
            route.answered[answer.status] += 1
            await _send(answer, send, connection)
        finally:
            self._buffered -= len(body)
            route.finish()

    async def _read_body(self, receive: Receive) -> bytes | Answer:
        """The checked body, or the answer that refuses it."""
        chunks: list[bytes] = []
        size = 0
        try:
            message = await receive()
            while message["type"] == "http.request":
                chunks.append(message["body"])
                size += len(chunks[-1])
                self._buffered += len(chunks[-1])
                if size > MAX_BODY_BYTES:
                    return _TOO_LARGE
                if self._buffered > MAX_BUFFERED_BYTES:
                    return _BUFFERS_FULL
                if not message["more_body"]:
                    return check_body(b"".join(chunks))
                async with asyncio.timeout(STALL_SECONDS):
                    message = await receive()
        except BadRequest as refusal:
            return error(refusal.status, refusal.code, str(refusal))
        except TimeoutError:
            return _STALLED
        finally:
            self._buffered -= size
        return GONE

    def _look_only(self, method: str, path: str) -> Answer:
        """Everything but a prediction. None of it wakes a model or counts as use."""
        reads = method in ("GET", "HEAD")
        match path.split("/")[1:]:
            case ["health"]:
                return Answer(200, b'{"status":"ok"}') if reads else _wrong_method("GET, HEAD")
            case ["metrics"]:
                return metrics.scrape(self._routes.values()) if reads else _wrong_method("GET, HEAD")
            case ["endpoints", name, *_] if name not in self._routes:
                return error(404, "no_such_endpoint", f"There is no endpoint {name[:100]!r}. `stoker ls` lists them.")
            case ["endpoints", _, "predict"]:
                return _wrong_method("POST")
            case ["endpoints", name, "health"] | ["endpoints", name] | ["endpoints", name, ""] if reads:
                state = self._routes[name].state
                return Answer(503 if state == "failed" else 200, msgspec.json.encode({"name": name, "state": state}))
        return error(404, "no_such_route", "Nothing answers here. Send predictions to POST /endpoints/NAME/predict.")


def _declared_length(scope: Message) -> int:
    for name, value in scope["headers"]:
        if name == b"content-length":
            return int(value)
    return 0


def _wrong_method(allowed: str) -> Answer:
    answer = error(405, "wrong_method", f"This route takes {allowed}.")
    return answer._replace(headers=((b"allow", allowed.encode()),))


async def _send(answer: Answer, send: Send, connection: Connection) -> None:
    status, body, headers, content_type = answer
    headers = ((b"content-type", content_type), (b"content-length", b"%d" % len(body)), *headers)
    await send({"type": "http.response.start", "status": status, "headers": headers})
    if len(body) <= _CHUNK_BYTES:
        await send({"type": "http.response.body", "body": body})
        return
    # Each send waits for the one before to drain, so this returns when the last byte has left.
    try:
        for start in range(0, len(body) + _CHUNK_BYTES, _CHUNK_BYTES):
            chunk = body[start : start + _CHUNK_BYTES]
            async with asyncio.timeout(STALL_SECONDS):
                await send({"type": "http.response.body", "body": chunk, "more_body": bool(chunk)})
    except TimeoutError:
        connection.transport.abort()
        await asyncio.sleep(0)  # lets uvicorn see that the caller has gone, or it logs an unfinished answer
