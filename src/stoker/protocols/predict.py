"""Checks a `{"instances": [...], "parameters": {...}}` body without building its values.

The server only passes a body on. Checking it first means that a bad one wakes nothing.
"""

import json
import re

import msgspec

MAX_DEPTH = 64
MAX_INSTANCES = 1024

_SHAPE = 'Send {"instances": [...]}, with "parameters": {...} if the model takes any.'
_NOT_STRUCTURE = bytes(byte for byte in range(256) if byte not in b'[]{}"')
_SQUARE = bytes.maketrans(b"{}", b"[]")
_STRING = re.compile(rb'"[^"]*"')
_EMPTY_LIST = re.compile(rb"\[\s*\]")


class BadRequest(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


class _Body(msgspec.Struct, gc=False):
    instances: msgspec.Raw = msgspec.Raw()
    parameters: msgspec.Raw = msgspec.Raw(b"null")


_decode_body = msgspec.json.Decoder(_Body).decode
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
    if not body.startswith(b'{"'):
        body = _as_utf8(body)
    try:
        fields = _decode_body(body)
    except msgspec.ValidationError:
        raise BadRequest(400, "bad_request", f"The body must be a JSON object. {_SHAPE}") from None
    except ValueError as error:
        raise BadRequest(400, "bad_json", f"The body is not valid JSON: {error}. {_SHAPE}") from None
    except RecursionError:
        raise _too_deep() from None
    if len(body) > 2 * MAX_DEPTH:
        _check_limits(body, fields.instances)
    if not fields.instances:
        raise BadRequest(400, "bad_request", f'The body has no "instances". {_SHAPE}')
    if memoryview(fields.instances)[0] != 0x5B or _EMPTY_LIST.match(fields.instances):  # 0x5B is [
        raise BadRequest(400, "bad_request", f'"instances" must be a list with at least one item. {_SHAPE}')
    if memoryview(fields.parameters)[0] not in b"{n":
        raise BadRequest(400, "bad_request", f'"parameters" must be an object. {_SHAPE}')
    if not body.isascii():
        _decode_text(body, "utf-8")
    return body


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


def _check_limits(body: bytes, instances: msgspec.Raw) -> None:
    if body.count(b"[") + body.count(b"{") > MAX_DEPTH and _is_too_deep(body):
        raise _too_deep()
    if len(instances) > 2 * MAX_INSTANCES and memoryview(instances)[0] == 0x5B:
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
