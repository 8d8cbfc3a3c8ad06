"""What goes back to a caller."""

import math
from typing import NamedTuple, Protocol

import msgspec

JSON = b"content-type: application/json\r\n"


class Answer(NamedTuple):
    status: int
    body: bytes
    headers: bytes = JSON


class Caller(Protocol):
    def answer(self, status: int, body: bytes, headers: bytes = JSON) -> None: ...


def error(status: int, code: str, message: str, retry_after: float | None = None, **more: str) -> Answer:
    retry = b"" if retry_after is None else b"retry-after: %d\r\n" % max(1, math.ceil(retry_after))
    return Answer(status, msgspec.json.encode({"error": message, "code": code, **more}), JSON + retry)
