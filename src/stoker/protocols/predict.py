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


class _Outline(msgspec.Struct, gc=False):
    instances: msgspec.Raw = msgspec.Raw()


_decode_body = msgspec.json.Decoder(_Body).decode
_decode_outline = msgspec.json.Decoder(_Outline).decode
# A list type would build every item before it counted them. This stops at the first one too many.
_decode_few_enough = msgspec.json.Decoder(
    msgspec.defstruct(
        "FewEnough",
        [(f"item{at}", msgspec.Raw, None) for at in range(MAX_INSTANCES)],
        array_like=True,
        forbid_unknown_fields=True,
    )
).decode


def check_body(body: bytes) -> bytes:
    """The body as UTF-8, or BadRequest."""
    if body[:2] != b'{"':
        body = _as_utf8(body)
    try:
        if len(body) > 2 * MAX_DEPTH:
            _check_limits(body)
        _decode_body(body)
    except msgspec.ValidationError as error:
        raise BadRequest(400, "bad_request", f"{_name_the_mistake(str(error))} {_SHAPE}") from None
    except ValueError as error:
        raise BadRequest(400, "bad_json", f"The body is not valid JSON: {error}. {_SHAPE}") from None
    except RecursionError:
        raise _too_deep() from None
    if not body.isascii():
        _decode_text(body, "utf-8")
    return body


def _name_the_mistake(validation_error: str) -> str:
    if "missing required field" in validation_error:
        return 'The body has no "instances".'
    if "$.instances" in validation_error:
        return '"instances" must be a list with at least one item.'
    if "$.parameters" in validation_error:
        return '"parameters" must be an object.'
    return "The body must be a JSON object."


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


def _check_limits(body: bytes) -> None:
    instances = _decode_outline(body).instances
    if body.count(b"[") + body.count(b"{") > MAX_DEPTH and _is_too_deep(body):
        raise _too_deep()
    if len(instances) > 2 * MAX_INSTANCES and memoryview(instances)[0] == ord("["):
        try:
            _decode_few_enough(instances)
        except msgspec.ValidationError:
            message = f"The request has more than {MAX_INSTANCES:,} instances. Split it into several."
            raise BadRequest(413, "too_many_instances", message) from None


def _is_too_deep(valid_json: bytes) -> bool:
    unescaped = valid_json.replace(b"\\\\", b"").replace(b'\\"', b"")
    brackets = _STRING.sub(b"", unescaped.translate(_SQUARE, _NOT_STRUCTURE).replace(b'""', b""))
    for _ in range(MAX_DEPTH):  # each pass takes off the innermost level
        brackets = brackets.replace(b"[]", b"")
    return bool(brackets)


def _too_deep() -> BadRequest:
    return BadRequest(413, "too_deep", f"The JSON is nested more than {MAX_DEPTH} levels deep. Flatten it.")
