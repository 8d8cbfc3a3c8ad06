"""Tries a request for the dashboard, which can't reach the gateway's origin. It takes a caller's way in all else."""

import asyncio
import codecs
import socket
import time
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated, Literal
from urllib.parse import quote

import httptools
from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from stoker.api.context import AnyControl, GatewayUrl
from stoker.control.control import Control
from stoker.control.errors import Conflict
from stoker.gateway.connection import Connection, Shared
from stoker.gateway.proxy.headers import front_of

router = APIRouter(prefix="/dashboard", include_in_schema=False)

MOST_ANSWER_BYTES = 256 << 10
_PATIENCE_SECONDS = 180
_MOST_AT_ONCE = 16
_IN_ADDRESSES = "/?&=%:@!$'()*+,;"
_under_way: set[asyncio.Task[None]] = set()


class Trial(BaseModel):
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "POST"
    route: Annotated[str, Field(max_length=2000)] = "/predict"
    body: Annotated[str, Field(max_length=1 << 20)] = ""


@dataclass(frozen=True)
class Outcome:
    status: int | None  # null if no answer began
    seconds: float
    content_type: str | None
    request_id: str | None
    size_bytes: int
    text: str | None  # null if it is not UTF-8
    is_whole: bool


@router.post("/endpoints/{name}/call")
async def call(name: str, trial: Trial, request: Request, control: AnyControl, gateway: GatewayUrl) -> Outcome:
    control.registry.find(name)
    if len(_under_way) >= _MOST_AT_ONCE:
        raise Conflict(f"{_MOST_AT_ONCE} requests from dashboards are waiting for their answers. Try again later.")
    began, answer = time.monotonic(), _Answer()
    exchange = asyncio.create_task(_exchange(control, gateway, _written(name, trial, control), answer))
    departure = asyncio.ensure_future(request.receive())  # with the body read, all that can come is a disconnect
    _under_way.add(exchange)
    try:
        await asyncio.wait([exchange, departure], timeout=_PATIENCE_SECONDS, return_when=asyncio.FIRST_COMPLETED)
    finally:
        _under_way.remove(exchange)
        exchange.cancel()
        departure.cancel()
    return answer.outcome(time.monotonic() - began)


def _written(name: str, trial: Trial, control: Control) -> bytes:
    """Whoever may post here may call every endpoint, so the server's own token stands in. No model is shown it."""
    body, route = trial.body.encode(errors="replace"), quote(trial.route.lstrip("/"), _IN_ADDRESSES, errors="replace")
    lines = [f"{trial.method} /endpoints/{name}/{route} HTTP/1.1", "Host: localhost", "Connection: close"]
    lines += [f"X-Stoker-Token: {control.tokens.local_token}", f"Content-Length: {len(body)}"]
    lines += ["Content-Type: application/json"] * bool(body)
    return "\r\n".join([*lines, "", ""]).encode() + body


async def _exchange(control: Control, gateway: str, request: bytes, answer: "_Answer") -> None:
    ours, theirs = socket.socketpair()
    shared = Shared(control.routes, front_of(gateway, is_tls=False))
    with ours:
        await asyncio.get_running_loop().connect_accepted_socket(lambda: Connection(shared), theirs)
        reader, writer = await asyncio.open_connection(sock=ours)
        with closing(writer):
            writer.write(request)
            try:
                while not answer.is_whole and len(answer.body) <= MOST_ANSWER_BYTES:
                    if not (data := await reader.read(1 << 16)):
                        return
                    answer.parser.feed_data(data)
            except (OSError, httptools.HttpParserError, httptools.HttpParserUpgrade):
                return  # what has come is shown, as cut short


class _Answer:
    def __init__(self) -> None:
        self.parser = httptools.HttpResponseParser(self)
        self.headers: dict[bytes, str] = {}
        self.body = b""
        self.is_whole = False

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value.decode("latin-1")

    def on_body(self, part: bytes) -> None:
        self.body += part

    def on_message_complete(self) -> None:
        self.is_whole = self.parser.get_status_code() >= 200

    def outcome(self, seconds: float) -> Outcome:
        kept = self.body[:MOST_ANSWER_BYTES]
        try:
            text = codecs.getincrementaldecoder("utf-8")().decode(kept)  # the cut may be inside a character
        except UnicodeDecodeError:
            text = None
        named = self.headers.get(b"content-type"), self.headers.get(b"x-request-id")
        is_whole = self.is_whole and kept == self.body
        return Outcome(self.parser.get_status_code() or None, seconds, *named, len(kept), text, is_whole)
