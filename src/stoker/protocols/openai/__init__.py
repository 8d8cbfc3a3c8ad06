"""OpenAI's routes, which name their model in the body."""

import msgspec

from stoker.protocols import json_body, multipart
from stoker.protocols.errors import bad_request

_HINT = 'Set "model" to an endpoint\'s name or alias. GET /v1/models lists them.'


class _Named(msgspec.Struct):
    model: str = ""


def model_named_in(body: bytes, content_type: str) -> str:
    if multipart.is_form(content_type):
        model = multipart.text(multipart.read_form(body, content_type), "model")
    else:
        try:
            model = msgspec.json.decode(body, type=_Named).model  # a server's own limits are not ours to check
        except (ValueError, RecursionError):
            model = json_body.read(body, _Named, _HINT).model
    if not model:
        raise bad_request(f"The request names no model. {_HINT}")
    return model
