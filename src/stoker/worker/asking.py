"""Turns each kind of request into instances for the model, and the predictions into its answer."""

import base64
import math
import struct
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import msgspec

from . import bodies, calls, tables, tensors, writing
from .errors import Refused
from .models.interface import Model
from .streams import Work

_pack = msgspec.msgpack.encode


def _as_json(predictions: list[bytes], _tokens: int) -> bytes:
    return b'{"predictions":[%b]}' % b",".join(predictions)


@dataclass(slots=True)
class Asked:
    instances: list[Any]
    parameters: dict[str, Any]
    keep: Callable[[Any], Any] = bodies.encode  # copies a prediction, whose buffers the model may use again
    answer: Callable[[list[Any], int], bytes] = _as_json  # from what was kept, and the count of tokens read
    needs_arrays: bool = False  # for their datatypes


def read(model: Model, payload: bytes) -> Asked | Work | bytes:
    """What is to be predicted, or a stream, or else the answer."""
    call = calls.unpack(payload) if payload.startswith(calls.MARK) else None
    if call is None:
        asked = Asked(*bodies.read_request(payload, model.top_level_parameters))
    elif isinstance(call, calls.Describe):
        return _pack(model.describe())
    elif isinstance(call, calls.Stream):
        return _stream(model, call)
    elif isinstance(call, calls.Write):
        return writing.write(model, call)
    elif isinstance(call, calls.Score):
        asked = Asked(tables.to_instances(model, call), bodies.decode(call.parameters))
    elif isinstance(call, calls.Embed):
        model.require_use("embeddings")
        asked = Asked(bodies.decode(call.texts), {}, partial(_vector, call), _vectors)
    elif isinstance(call, calls.Transcribe):
        asked = _transcription(model, call)
    elif (outputs := model.infer(call)) is not None:
        return _pack(outputs)
    else:
        instances = tensors.to_instances(call.inputs, model.columns)
        asked = Asked(instances, bodies.decode(call.parameters), tensors.keep, partial(_outputs, call), True)
    model.check(asked.parameters)
    return asked


def _stream(model: Model, call: calls.Stream) -> Work:
    instances, parameters = bodies.read_request(call.body, model.top_level_parameters)
    with closing(model.stream(instances[0], parameters)) as pieces:
        for piece in pieces:
            yield bodies.encode(piece) if bodies.is_sent(piece) else None
    return b""


def _outputs(call: calls.Infer, predictions: list[Any], _tokens: int) -> bytes:
    return _pack(tensors.to_outputs(predictions, call.outputs, call.all_in_binary))


def _vector(call: calls.Embed, prediction: Any) -> bytes:
    try:
        vector = msgspec.convert(bodies.as_builtins(prediction), list[float])
    except msgspec.ValidationError:
        raise Refused("This model gives no embeddings: its prediction for a text is not a list of numbers.") from None
    if call.dimensions and call.dimensions != len(vector):
        if call.dimensions > len(vector):
            raise Refused(f"This model's embeddings have only {len(vector)} dimensions.")
        was_unit, vector = abs(math.hypot(*vector) - 1) < 0.01, vector[: call.dimensions]
        length = (was_unit and math.hypot(*vector)) or 1
        vector = [value / length for value in vector]
    return msgspec.json.encode(struct.pack(f"<{len(vector)}f", *vector) if call.in_base64 else vector)


def _vectors(each: list[bytes], tokens: int) -> bytes:
    return _pack(calls.Vectors(each, tokens))


def _transcription(model: Model, call: calls.Transcribe) -> Asked:
    model.require_use("transcription")
    instance = {"b64": base64.b64encode(call.audio).decode()}
    settings = call.settings | {"return_timestamps": True} if call.wants_segments else call.settings
    parameters = writing.fit(settings, model.parameter_names(), optional=("language", "prompt", "return_timestamps"))

    def answer(predictions: list[Any], _tokens: int) -> bytes:
        return _pack(_transcript(predictions[0], model.seconds_of(instance)))

    return Asked([instance], parameters, bodies.as_builtins, answer)


_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]


class _Chunk(msgspec.Struct):
    text: str
    timestamp: tuple[_Seconds | None, _Seconds | None]  # Whisper leaves one open where the audio cuts a sentence


class _Heard(msgspec.Struct):
    text: str
    chunks: list[_Chunk] = []


def _transcript(prediction: Any, seconds: float) -> calls.Transcript:
    try:
        heard = _Heard(prediction) if isinstance(prediction, str) else msgspec.convert(prediction, _Heard)
    except msgspec.ValidationError as error:
        raise Refused(f'This model does not transcribe: it gave no string or {{"text": "..."}}. {error}.') from None
    segments: list[calls.Segment] = []
    for chunk in heard.chunks or [_Chunk(heard.text, (0, seconds))]:
        start, end = chunk.timestamp
        if start is None:
            start = segments[-1].end if segments else 0
        segments.append(calls.Segment(start, max(seconds, start) if end is None else end, chunk.text))
    return calls.Transcript(heard.text.strip(), segments, seconds or segments[-1].end)
