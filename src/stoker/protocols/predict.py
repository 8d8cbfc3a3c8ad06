"""Checks a `{"instances": [...], "parameters": {...}}` body without building its values.

The server only passes a body on. Checking it first means that a bad one wakes nothing.
"""

from typing import Annotated

import msgspec

from stoker.protocols import json_body
from stoker.protocols.errors import BadRequest
from stoker.worker.calls import MAX_INSTANCES

_SHAPE = 'Send {"instances": [...]}, with "parameters": {...} if the model takes any.'


class _Body(msgspec.Struct, gc=False):
    instances: Annotated[list[msgspec.Raw], msgspec.Meta(min_length=1)]
    parameters: json_body.AnyObject | None = None


_LongBody = msgspec.defstruct("_LongBody", [("instances", json_body.FewItems)], bases=(_Body,))
_decode_short = msgspec.json.Decoder(_Body).decode
_decode_long = msgspec.json.Decoder(_LongBody).decode


def check_body(body: bytes) -> bytes:
    """The body as UTF-8, or BadRequest."""
    try:
        return json_body.checked(body, _decode_long if len(body) > 2 * MAX_INSTANCES else _decode_short, _SHAPE)[0]
    except msgspec.ValidationError as error:
        raise _wrong_shape(str(error)) from None


def count_instances(checked_body: bytes) -> int:
    return len(_decode_short(checked_body).instances)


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
