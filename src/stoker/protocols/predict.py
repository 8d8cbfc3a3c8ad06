"""Checks a `{"instances": [...], "parameters": {...}}` body without building its values.

The server only passes a body on. Checking it first means that a bad one wakes nothing.
"""

import json
import re
from typing import Annotated

import msgspec

MAX_DEPTH = 64
MAX_INSTANCES = 1024

_SHAPE = 'Send {"instances": [...]}, with "parameters": {...} if the model takes any.'
_NOT_STRUCTURE = bytes(byte for byte in range(256) if byte not in b'[]{}"')
_SQUARE = bytes.maketrans(b"{}", b"[]")
_STRING = re.compile(rb'"[^"]*"')


class BadRequest(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


class _AnyObject(msgspec.Struct, gc=False):
    pass


class _Body(msgspec.Struct, gc=False):
    instances: Annotated[list[msgspec.Raw], msgspec.Meta(min_length=1)]
    parameters: _AnyObject | None = None


# A list type would build millions of items before it counted them. This stops at the first one too many.
_FewInstances = msgspec.defstruct(
    "_FewInstances",
    [("first", msgspec.Raw), *((f"item{at}", msgspec.Raw, None) for at in range(1, MAX_INSTANCES))],
    array_like=True,
    forbid_unknown_fields=True,
)
_LongBody = msgspec.defstruct("_LongBody", [("instances", _FewInstances)], bases=(_Body,))
_decode_short = msgspec.json.Decoder(_Body).decode
_decode_long = msgspec.json.Decoder(_LongBody).decode


def check_body(body: bytes) -> bytes:
    """The body as UTF-8, or BadRequest."""
    if body[:2] != b'{"':
        body = _as_utf8(body)
    try:
        (_decode_long if len(body) > 2 * MAX_INSTANCES else _decode_short)(body)
    except msgspec.ValidationError as error:
        raise _wrong_shape(str(error)) from None
    except ValueError as error:
        raise BadRequest(
            400, "bad_json", f"The body is not valid JSON: {_locate(str(error), body)}. {_SHAPE}"
        ) from None
    except RecursionError:
        raise _too_deep() from None
    if len(body) > 2 * MAX_DEPTH and _is_too_deep(body):
        raise _too_deep()
    if not body.isascii():
        _decode_text(body, "utf-8")
    return body


def _locate(decode_error: str, body: bytes) -> str:
    position = re.search(r"\(byte (\d+)\)", decode_error)
    if position is None:
        return decode_error
    at = int(position[1])
    found, line = body[at : at + 20].decode(errors="replace"), body.count(b"\n", 0, at) + 1
    hint = "; JSON has no NaN or Infinity, so send null" if found.lstrip("-").startswith(("NaN", "Infinity")) else ""
    return f"{decode_error.removeprefix('JSON is malformed: ')} on line {line}, at {found!r}{hint}"


def _wrong_shape(validation_error: str) -> BadRequest:
    if "at most" in validation_error:
        message = f"The request has more than {MAX_INSTANCES:,} instances. Split it into several."
        return BadRequest(413, "too_many_instances", message)
    mistakes = {
        "missing required field": 'The body has no "instances".',
        "$.instances": '"instances" must be a list with at least one item.',
        "$.parameters": '"parameters" must be an object.',
    }
    mistake = next((mistakes[sign] for sign in mistakes if sign in validation_error), "The body must be a JSON object.")
    return BadRequest(400, "bad_request", f"{mistake} {_SHAPE}")


def _as_utf8(body: bytes) -> bytes:
    """Windows tools write a byte-order mark, or UTF-16."""
    if not body.strip():
        raise BadRequest(400, "bad_json", f"The body is empty. {_SHAPE}")
    if body.startswith(b"\x1f\x8b"):
        raise BadRequest(415, "bad_json", "The body is compressed. Send plain JSON.")
    encoding = json.detect_encoding(body)
    return body if encoding == "utf-8" else _decode_text(body, encoding).encode()


def _decode_text(body: bytes, encoding: str) -> str:
    try:
        return body.decode(encoding)
    except UnicodeDecodeError as error:
        message = f"The body is not valid {encoding.upper()} at byte {error.start}. Save it as UTF-8."
        raise BadRequest(400, "bad_json", message) from None


def _is_too_deep(valid_json: bytes) -> bool:
    if valid_json.count(b"[") + valid_json.count(b"{") <= MAX_DEPTH:
        return False
    unescaped = valid_json.replace(b"\\\\", b"").replace(b'\\"', b"")
    brackets = _STRING.sub(b"", unescaped.translate(_SQUARE, _NOT_STRUCTURE).replace(b'""', b""))
    for _ in range(MAX_DEPTH):  # each pass takes off the innermost level
        brackets = brackets.replace(b"[]", b"")
    return bool(brackets)


def _too_deep() -> BadRequest:
    return BadRequest(413, "too_deep", f"The JSON is nested more than {MAX_DEPTH} levels deep. Flatten it.")
