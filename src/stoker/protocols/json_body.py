"""Checks JSON bodies while building as few of their values as will do, so that a large one costs little."""

import json
import re
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from stoker.protocols.errors import BadRequest, bad_request
from stoker.worker.calls import MAX_INSTANCES

MAX_DEPTH = 64
MAX_FIELDS = 256
MAX_VALUES = 200_000  # in JSON that the server has to build

_NOT_STRUCTURE = bytes(byte for byte in range(256) if byte not in b'[]{}"')
_SQUARE = bytes.maketrans(b"{}", b"[]")
_STRING = re.compile(rb'"[^"]*"')

T = TypeVar("T")


class AnyObject(msgspec.Struct, gc=False):
    pass


# A list type would build millions of items before it counted them. This stops at the first one too many.
FewItems = msgspec.defstruct(
    "FewItems",
    [("first", msgspec.Raw), *((f"item{at}", msgspec.Raw, None) for at in range(1, MAX_INSTANCES))],
    array_like=True,
    forbid_unknown_fields=True,
)


def read(body: bytes, shape: type[T], hint: str) -> T:
    """`hint` says what to send instead."""
    try:
        return checked(body, lambda text: msgspec.json.decode(text, type=shape), hint)[1]
    except msgspec.ValidationError as error:
        raise bad_request(f"{_without_dollar(error)}. {hint}") from None


def checked(body: bytes, decode: Callable[[bytes], T], hint: str) -> tuple[bytes, T]:
    """The body as UTF-8, and what `decode` made of it. Its ValidationError is left to the caller."""
    if body[:2] != b'{"':
        body = _as_utf8(body, hint)
    try:
        decoded = decode(body)
    except msgspec.ValidationError:
        raise
    except ValueError as error:
        raise BadRequest(400, "bad_json", f"The body is not valid JSON: {_locate(str(error), body)}. {hint}") from None
    except RecursionError:
        raise _too_deep() from None
    if len(body) > 2 * MAX_DEPTH and _is_too_deep(body):
        raise _too_deep()
    if not body.isascii():
        decode_text(body, "utf-8")
    return body, decoded


def fields(body: bytes, hint: str) -> dict[str, msgspec.Raw]:
    """Those of an object that are not null."""
    _require_few_values(body, "The body")
    found = read(body, dict[str, msgspec.Raw], hint)
    if len(found) > MAX_FIELDS:
        raise BadRequest(413, "too_large", f"The body has more than {MAX_FIELDS} fields. {hint}")
    return {name: value for name, value in found.items() if first_byte(value)}


def items(value: msgspec.Raw, what: str) -> list[msgspec.Raw]:
    """Those of a list that has to have from one to MAX_INSTANCES."""
    try:
        if len(value) > 2 * MAX_INSTANCES:
            msgspec.json.decode(value, type=FewItems)
        if found := msgspec.json.decode(value, type=list[msgspec.Raw]):
            return found
    except msgspec.ValidationError as error:
        if "at most" in str(error):
            raise too_many(what) from None
    except msgspec.DecodeError:  # the field was left out
        pass
    raise bad_request(f"{what} must be a list with at least one item.")


def build(value: msgspec.Raw, shape: Any, what: str) -> Any:
    """The value of a field that ought to be small."""
    _require_few_values(bytes(value), what)
    try:
        return msgspec.json.decode(value, type=shape)
    except ValueError as error:
        raise bad_request(f"{what} is wrong: {_without_dollar(error)}.") from None


def _require_few_values(text: bytes, what: str) -> None:
    if len(text) > MAX_VALUES and sum(map(text.count, (b",", b"[", b"{"))) > MAX_VALUES:
        raise BadRequest(413, "too_large", f"{what} has more than {MAX_VALUES:,} commas and brackets. Send less.")


def first_byte(value: msgspec.Raw) -> bytes:
    """It tells a value's type. Empty for one that is null or was left out."""
    return bytes(memoryview(value)[:1]).replace(b"n", b"")


def too_many(what: str) -> BadRequest:
    message = f"{what} has more than {MAX_INSTANCES:,} items. Split the request into several."
    return BadRequest(413, "too_many_instances", message)


def _without_dollar(error: Exception) -> str:
    return str(error)[:300].replace("`$.", "`")


def _locate(decode_error: str, body: bytes) -> str:
    position = re.search(r"\(byte (\d+)\)", decode_error)
    if position is None:
        return decode_error
    at = int(position[1])
    found, line = body[at : at + 20].decode(errors="replace"), body.count(b"\n", 0, at) + 1
    hint = "; JSON has no NaN or Infinity, so send null" if found.lstrip("-").startswith(("NaN", "Infinity")) else ""
    return f"{decode_error.removeprefix('JSON is malformed: ')} on line {line}, at {found!r}{hint}"


def _as_utf8(body: bytes, hint: str) -> bytes:
    """Windows tools write a byte-order mark, or UTF-16."""
    if not body.strip():
        raise BadRequest(400, "bad_json", f"The body is empty. {hint}")
    if body.startswith(b"\x1f\x8b"):
        raise BadRequest(415, "bad_json", "The body is compressed. Send plain JSON.")
    encoding = json.detect_encoding(body)
    return body if encoding == "utf-8" else decode_text(body, encoding).encode()


def decode_text(body: bytes, encoding: str) -> str:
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
