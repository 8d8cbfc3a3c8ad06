"""Reads a request's JSON, and writes a model's results as JSON."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import msgspec

from .errors import Refused, summarise

_decode = msgspec.json.Decoder().decode


def read_request(payload: bytes, top_level_parameters: bool) -> tuple[list[Any], dict[str, Any]]:
    """The gateway has checked the shape. What is left is what only decoding, or only this model, can tell."""
    try:
        fields = _decode(payload)
    except ValueError as error:
        raise Refused(f"The body is not valid JSON: {error}.", code="bad_json") from None
    instances = fields.pop("instances")
    parameters = fields.pop("parameters", None) or {}
    if not fields:
        return instances, parameters
    if not top_level_parameters:
        name = next(iter(fields))[:100]
        raise Refused(f'The body has an unknown field {name!r}. Settings for the model go inside "parameters".')
    return instances, fields | parameters


def sharing_key(parameters: dict[str, Any]) -> bytes:
    """Equal for equal parameters in any order. Unlike ==, it tells 1 from 1.0 and from true."""
    return msgspec.json.encode(parameters, order="sorted") if parameters else b""


def _plain(value: Any) -> Any:
    if hasattr(value, "to_dict") and hasattr(value, "columns"):
        return value.to_dict("records")
    if hasattr(value, "tolist"):  # NumPy, torch and pandas
        return value.tolist()
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, PurePath):
        return str(value)
    for builtin in (str, int, float):
        if isinstance(value, builtin):
            return builtin(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


_encode = msgspec.json.Encoder(enc_hook=_plain).encode


def as_predictions(result: Any, count: int) -> list[Any]:
    is_table = type(result) is not list and (hasattr(result, "tolist") or hasattr(result, "columns"))
    rows = _plain(result) if is_table else result
    if not isinstance(rows, (list, tuple)):
        kind = type(result).__name__
        raise _bad_result(f"predict() must return a list with one entry for each instance, not a {kind}.")
    if len(rows) != count:
        raise _bad_result(f"predict() returned {len(rows)} predictions for {count} instances.")
    return list(rows)


def encode(predictions: Any) -> bytes:
    try:
        return _encode(predictions)
    except Exception as error:
        raise _bad_result(f"predict() returned something that can't be sent as JSON. {summarise(error)}") from None


def _bad_result(message: str) -> Refused:
    return Refused(message, 500, "model_error")
