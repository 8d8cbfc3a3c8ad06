"""What goes back to a caller."""

import math
from typing import NamedTuple

import msgspec

Headers = tuple[tuple[bytes, bytes], ...]


class Answer(NamedTuple):
    status: int
    body: bytes
    headers: Headers = ()
    content_type: bytes = b"application/json"


def error(status: int, code: str, message: str, retry_after: float | None = None) -> Answer:
    headers = () if retry_after is None else ((b"retry-after", b"%d" % max(1, math.ceil(retry_after))),)
    return Answer(status, msgspec.json.encode({"error": message, "code": code}), headers)
