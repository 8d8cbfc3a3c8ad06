"""Reads a request's JSON, and writes a model's results as JSON."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import msgspec

from .errors import Refused, summarise

_decode = msgspec.json.Decoder().decode


def decode(text: bytes) -> Any:
    try:
        return _decode(text)
    except ValueError as error:
        raise Refused(f"The body is not valid JSON: {error}.", code="bad_json") from None


def read_request(payload: bytes, top_level_parameters: bool) -> tuple[list[Any], dict[str, Any]]:
    """The gateway has checked the shape. What is left is what only decoding, or only this model, can tell."""
    fields = decode(payload)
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


def as_predictions(result: Any, count: int, keeps_arrays: bool = False) -> list[Any]:
    rows = result
    if type(result) is not list and (hasattr(result, "tolist") or hasattr(result, "columns")):
        is_array = hasattr(result, "dtype") and getattr(result, "ndim", 0) > 0
        rows = list(result) if keeps_arrays and is_array else _plain(result)
    if not isinstance(rows, (list, tuple)):
        kind = type(result).__name__
        raise _bad_result(f"predict() must return a list with one entry for each instance, not a {kind}.")
    if len(rows) != count:
        raise _bad_result(f"predict() returned {len(rows)} predictions for {count} instances.")
    return list(rows)


def is_sent(piece: Any) -> bool:
    """An empty string in a stream is only a sign of life."""
    return not isinstance(piece, str) or bool(piece)


def encode(predictions: Any) -> bytes:
    try:
        return _encode(predictions)
    except Exception as error:
        raise _unsendable(error) from None


def as_builtins(prediction: Any) -> Any:
    """A copy in JSON's types, but that bytes and NaN stay as they are."""
    try:
        return msgspec.to_builtins(prediction, builtin_types=(bytes,), enc_hook=_plain)
    except Exception as error:
        raise _unsendable(error) from None


def _unsendable(error: Exception) -> Refused:
    return _bad_result(f"predict() returned something that can't be sent as JSON. {summarise(error)}")


def _bad_result(message: str) -> Refused:
    return Refused(message, 500, "model_error")
