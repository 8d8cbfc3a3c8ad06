"""What a replica can be asked besides a plain prediction, and what it answers.

The server checks a request's form and passes its values on as the caller's own bytes. They are built only in the
replica, which knows what the model takes, and where a large request delays no other endpoint. Fields of type `Json`
hold valid JSON.
"""

from typing import Any, Literal

import msgspec

Json = bytes

MARK = b"\0"  # starts a packed call, as it can't start the JSON of a plain prediction
MAX_INSTANCES = 1024

# Each datatype's letter for `struct`, and its size. BF16 is the upper half of an FP32.
NUMBER_TYPES = {
    "BOOL": ("?", 1), "UINT8": ("B", 1), "UINT16": ("H", 2), "UINT32": ("I", 4), "UINT64": ("Q", 8), "INT8": ("b", 1),
    "INT16": ("h", 2), "INT32": ("i", 4), "INT64": ("q", 8), "FP16": ("e", 2), "BF16": ("f", 2), "FP32": ("f", 4),
    "FP64": ("d", 8),
}  # fmt: skip


class Tensor(msgspec.Struct):
    name: str
    datatype: str
    shape: list[int]
    data: bytes  # in the Open Inference Protocol's binary form, or else a JSON list
    is_binary: bool = True


class _Call(msgspec.Struct, tag=True):
    def pack(self) -> bytes:
        return MARK + msgspec.msgpack.encode(self)


class Describe(_Call):
    """Answered by a Description."""


class Infer(_Call):
    """Answered by a list of Tensor."""

    inputs: list[Tensor]
    outputs: dict[str, bool]  # whether each is wanted in binary; empty for all of them
    all_in_binary: bool
    parameters: Json


class Score(_Call):
    """Answered as a plain prediction is."""

    table: Json  # a list of rows, a list of objects, or an object of columns
    columns: list[str] | None  # for a list of rows
    parameters: Json


class Embed(_Call):
    """Answered by Vectors."""

    texts: Json
    dimensions: int | None
    in_base64: bool


class Transcribe(_Call):
    """Answered by a Transcript."""

    audio: bytes
    settings: dict[str, Any]
    wants_segments: bool


class Stream(_Call):
    """Answered by a chunk of JSON for each piece."""

    body: Json  # a plain prediction's, with one instance


class Write(_Call):
    """Answered by Written, after a chunk with a Text for each piece if `is_streamed`."""

    prompts: list[Json]  # each a string or a list of messages
    choices_each: int
    stop: list[str]
    max_tokens: int | None
    settings: Json  # under OpenAI's names
    is_streamed: bool


Call = Describe | Infer | Score | Embed | Transcribe | Stream | Write
_decode_call = msgspec.msgpack.Decoder(Call).decode


def unpack(payload: bytes) -> Call:
    call: Call = _decode_call(memoryview(payload)[len(MARK) :])
    return call


class TensorSpec(msgspec.Struct):
    name: str
    datatype: str
    shape: list[int]  # -1 where any size will do


class Description(msgspec.Struct):
    platform: str
    inputs: list[TensorSpec] = []
    outputs: list[TensorSpec] = []


class Vectors(msgspec.Struct):
    each: list[Json]
    tokens: int


class Segment(msgspec.Struct):
    start: float
    end: float
    text: str


class Transcript(msgspec.Struct):
    text: str
    segments: list[Segment]
    seconds: float


class Text(msgspec.Struct):
    choice: int
    text: str
    finish_reason: Literal["stop", "length"] | None = None


class Written(msgspec.Struct):
    choices: list[Text]  # none if they were streamed
    prompt_tokens: int
    completion_tokens: int
