"""The Open Inference Protocol (KServe's v2, and Triton's) over REST, with its extension for binary tensors."""

import itertools
import math
import operator
import zlib
from typing import Annotated, Any

import msgspec

from stoker.protocols import json_body
from stoker.protocols.errors import BadRequest, bad_request
from stoker.protocols.exchange import JSON, Exchange, Posted, Reply
from stoker.worker.calls import NUMBER_TYPES, Describe, Description, Infer, Tensor, TensorSpec

MAX_UNPACKED_BYTES = 16 << 20
MAX_AXES = 16
MAX_LISTS = 4_000_000  # a shape such as [1000000, 1000000, 0] needs no data, but a list for each row

_JSON_LENGTH = "inference-header-content-length"
_SHAPE = 'Send {"inputs": [{"name": "...", "shape": [...], "datatype": "FP32", "data": [...]}]}.'
_PROTOCOLS_OWN = frozenset(
    ["binary_data_output", "content_type", "headers", "priority", "sequence_end", "sequence_id", "sequence_start",
     "timeout"]
)  # fmt: skip

_Name = Annotated[str, msgspec.Meta(max_length=256)]
_Size = Annotated[int, msgspec.Meta(ge=0, le=1 << 31)]


class _Request(msgspec.Struct):
    inputs: msgspec.Raw
    outputs: msgspec.Raw = msgspec.Raw()
    parameters: msgspec.Raw = msgspec.Raw()
    id: _Name | None = None


class _Options(msgspec.Struct):
    binary_data: bool | None = None
    binary_data_size: _Size | None = None
    classification: int = 0
    shared_memory_region: str = ""


class _Output(msgspec.Struct, kw_only=True):
    name: _Name
    parameters: _Options | None = None

    def options(self) -> _Options:
        options = self.parameters or _Options()
        if options.classification or options.shared_memory_region:
            raise bad_request(f"{self.name!r} asks for shared memory or classification, which Stoker does not offer.")
        return options


class _Input(_Output, kw_only=True):
    datatype: _Name
    shape: msgspec.Raw
    data: msgspec.Raw = msgspec.Raw()


class _Outputs(Reply):
    def __init__(self, model: str, request_id: str) -> None:
        self._head = {"model_name": model, "id": request_id}

    def whole(self, result: bytes) -> tuple[bytes, bytes]:
        tensors = msgspec.msgpack.decode(result, type=list[Tensor])
        head = msgspec.json.encode({**self._head, "outputs": [_entry(tensor) for tensor in tensors]})
        if binary := [tensor.data for tensor in tensors if tensor.is_binary]:
            headers = f"content-type: application/octet-stream\r\n{_JSON_LENGTH}: {len(head)}\r\n"
            return b"".join([head, *binary]), headers.encode()
        return head, JSON


def infer(posted: Posted) -> Exchange:
    body = _unpacked(posted.body, posted.headers.get("content-encoding", "").lower())
    length = posted.headers.get(_JSON_LENGTH)
    if length == "0":  # the raw form, whose body is one file
        file = Tensor("input", "BYTES", [1], len(body).to_bytes(4, "little") + body)
        return Exchange(Infer([file], {}, True, b"{}").pack(), _Outputs(posted.model, posted.id))
    if length and not (length.isdecimal() and len(length) < 10 and int(length) <= len(body)):
        raise bad_request(f"Inference-Header-Content-Length must be the JSON's size, at most {len(body)} bytes here.")
    end = int(length or len(body))
    request = json_body.read(body[:end], _Request, _SHAPE)
    parameters: dict[str, Any] = {}
    if json_body.first_byte(request.parameters):
        parameters = json_body.build(request.parameters, dict[str, Any], '"parameters"')
    in_binary = parameters.get("binary_data_output") is True
    call = Infer(
        _inputs(request.inputs, memoryview(body)[end:]),
        _wanted_outputs(request.outputs, in_binary),
        in_binary,
        msgspec.json.encode({name: value for name, value in parameters.items() if name not in _PROTOCOLS_OWN}),
    )
    return Exchange(call.pack(), _Outputs(posted.model, request.id or posted.id))


def _unpacked(body: bytes, encoding: str) -> bytes:
    if encoding in ("", "identity"):
        return body
    if encoding not in ("gzip", "deflate"):
        raise BadRequest(415, "bad_request", f"The encoding {encoding[:40]!r} is not read. Use gzip, deflate or none.")
    unpacker = zlib.decompressobj(32 + zlib.MAX_WBITS)  # either header
    try:
        body = unpacker.decompress(body, MAX_UNPACKED_BYTES + 1)
    except zlib.error as error:
        raise bad_request(f"The body is not valid {encoding}: {error}.") from None
    if len(body) > MAX_UNPACKED_BYTES:
        message = f"Unpacked, the body is over {MAX_UNPACKED_BYTES >> 20} MiB. Split the request."
        raise BadRequest(413, "body_too_large", message)
    if not unpacker.eof:
        raise bad_request(f"The body's {encoding} stream is cut short.")
    if unpacker.unused_data.strip(b"\0\r\n"):
        raise bad_request(f"More follows the end of the body's {encoding} stream. Compress the body in one piece.")
    return body


def _inputs(listed: msgspec.Raw, binary: memoryview) -> list[Tensor]:
    tensors, lists = [], 0
    for position, item in enumerate(json_body.items(listed, '"inputs"')):
        try:
            given = msgspec.json.decode(item, type=_Input)
        except ValueError as error:
            raise bad_request(f"Input {position} is wrong: {error}. {_SHAPE}") from None
        shape = _shape(given)
        lists += sum(itertools.accumulate(shape[:-1], operator.mul))
        if lists > MAX_LISTS:
            raise BadRequest(413, "too_large", f"The inputs have over {MAX_LISTS:,} rows in all. Split the request.")
        size = given.options().binary_data_size
        if size is not None:
            _check_size(given, shape, size, len(binary))
            tensors.append(Tensor(given.name, given.datatype, shape, bytes(binary[:size])))
            binary = binary[size:]
        elif json_body.first_byte(given.data) == b"[":
            tensors.append(Tensor(given.name, given.datatype, shape, bytes(given.data), is_binary=False))
        else:
            raise bad_request(f'The input {given.name!r} needs a list as "data", or the parameter binary_data_size.')
    if binary:
        raise bad_request(f"The body has {len(binary):,} bytes more than its inputs' binary_data_size add up to.")
    if len({tensor.name for tensor in tensors}) < len(tensors):
        raise bad_request("Two inputs have the same name.")
    return tensors


def _shape(given: _Input) -> list[int]:
    if given.datatype != "BYTES" and given.datatype not in NUMBER_TYPES:
        raise bad_request(f"{given.datatype!r} is no datatype. Use one of {', '.join(NUMBER_TYPES)} or BYTES.")
    what = f"The shape of {given.name!r}"
    if bytes(given.shape).count(b",") >= MAX_AXES:
        raise bad_request(f"{what} has more than {MAX_AXES} axes.")
    shape: list[int] = json_body.build(given.shape, list[_Size], what)
    return shape


def _check_size(given: _Input, shape: list[int], size: int, left: int) -> None:
    if size > left:
        raise bad_request(f"The input {given.name!r} is said to have {size:,} bytes, but only {left:,} follow.")
    if given.datatype in NUMBER_TYPES and size != (needed := math.prod(shape) * NUMBER_TYPES[given.datatype][1]):
        raise bad_request(f"The input {given.name!r} has {size:,} bytes, but {given.datatype} {shape} is {needed:,}.")


def _wanted_outputs(listed: msgspec.Raw, in_binary: bool) -> dict[str, bool]:
    if not json_body.first_byte(listed):
        return {}
    choices = {one.name: one.options().binary_data for one in json_body.build(listed, list[_Output], '"outputs"')}
    return {name: in_binary if choice is None else choice for name, choice in choices.items()}


def _entry(tensor: Tensor) -> dict[str, Any]:
    entry = {"name": tensor.name, "datatype": tensor.datatype, "shape": tensor.shape}
    if tensor.is_binary:
        return {**entry, "parameters": {"binary_data_size": len(tensor.data)}}
    return {**entry, "data": msgspec.Raw(tensor.data)}


class _Metadata(Reply):
    def __init__(self, model: str) -> None:
        self._model = model

    def whole(self, result: bytes) -> tuple[bytes, bytes]:
        description = msgspec.msgpack.decode(result, type=Description)
        return msgspec.json.encode({"name": self._model, **self._fields(description)}), JSON

    def _fields(self, description: Description) -> dict[str, Any]:
        return msgspec.structs.asdict(description)


class _TritonConfig(_Metadata):
    def _fields(self, description: Description) -> dict[str, Any]:
        def entry(spec: TensorSpec) -> dict[str, Any]:
            kind = "STRING" if spec.datatype == "BYTES" else spec.datatype
            return {"name": spec.name, "data_type": f"TYPE_{kind}", "dims": spec.shape}

        inputs, outputs = list(map(entry, description.inputs)), list(map(entry, description.outputs))
        return {"platform": description.platform, "max_batch_size": 0, "input": inputs, "output": outputs}


def metadata(posted: Posted) -> Exchange:
    return Exchange(Describe().pack(), _Metadata(posted.model))


def config(posted: Posted) -> Exchange:
    return Exchange(Describe().pack(), _TritonConfig(posted.model))
