"""The Open Inference Protocol's tensors, to instances and from predictions. It needs no NumPy."""

import base64
import itertools
import math
import struct
from collections.abc import Collection
from typing import Any, NamedTuple

import msgspec

from . import bodies
from .calls import MAX_INSTANCES, NUMBER_TYPES, Tensor
from .errors import Refused

UNNAMED = "output"  # for predictions that are not objects

DATATYPES = {  # by NumPy's and torch's names
    "bool": "BOOL", "float16": "FP16", "float32": "FP32", "float64": "FP64", "bfloat16": "FP32",
    **{name.lower(): name for name in NUMBER_TYPES if "INT" in name},
}  # fmt: skip


class Kept(NamedTuple):
    """A copy of one prediction's part in one output."""

    value: Any
    datatype: str | None  # if the model gave an array


def to_instances(inputs: list[Tensor], columns: Collection[str]) -> list[Any]:
    """One for each row of the first axis: the row itself, or with several inputs an object of rows."""
    counts = {tensor.shape[0] if tensor.shape else 1 for tensor in inputs}
    if len(counts) > 1 or 0 in counts:
        shapes = ", ".join(f"{tensor.name} {tensor.shape}" for tensor in inputs[:8])
        raise Refused(f"The first axis counts instances, so it must be equal for all inputs, and not 0: {shapes}.")
    if max(counts) > MAX_INSTANCES:
        message = f"The first axis counts instances, and is over {MAX_INSTANCES:,}. Split the request."
        raise Refused(message, 413, "too_many_instances")
    rows = {}
    for tensor in inputs:
        is_one_value = tensor.shape[1:] == [1] and (tensor.datatype == "BYTES" or tensor.name in columns)
        rows[tensor.name] = _nested(values(tensor), [] if is_one_value else tensor.shape[1:], max(counts))
    if len(inputs) == 1 and inputs[0].name not in columns:
        return rows[inputs[0].name]
    return [dict(zip(rows, row, strict=True)) for row in zip(*rows.values(), strict=True)]


def values(tensor: Tensor) -> list[Any]:
    """In row-major order."""
    count = math.prod(tensor.shape)
    flat = _from_binary(tensor, count) if tensor.is_binary else _from_json(tensor)
    if len(flat) != count:
        raise Refused(
            f"The input {tensor.name!r} has {len(flat):,} values, but its shape {tensor.shape} holds {count:,}."
        )
    return flat


def keep(prediction: Any) -> dict[str | None, Kept]:
    parts = prediction if isinstance(prediction, dict) and prediction else {None: prediction}
    return {
        None if name is None else str(name): Kept(bodies.as_builtins(value), _datatype_of_array(value))
        for name, value in parts.items()
    }


def to_outputs(predictions: list[dict[str | None, Kept]], wanted: dict[str, bool], in_binary: bool) -> list[Tensor]:
    """One for each key that all predictions have, or else one for the predictions themselves."""
    columns = {name: [one[name] for one in predictions if name in one] for name in predictions[0]}
    if any(one.keys() != columns.keys() for one in predictions):
        whole = [one.get(None) or Kept({name: part.value for name, part in one.items()}, None) for one in predictions]
        columns = {None: whole}
    if None in columns:  # it has no name of its own, so it answers to any one
        columns = {next(iter(wanted), UNNAMED): columns[None]}
    names = choose([str(name) for name in columns], wanted, in_binary)
    return [column(name, columns[name], is_binary) for name, is_binary in names.items()]


def choose(offered: list[str], wanted: dict[str, bool], in_binary: bool) -> dict[str, bool]:
    for name in wanted:
        if name not in offered:
            raise Refused(f"The model has no output {name!r}. It has: {', '.join(offered[:50])}.")
    return wanted or dict.fromkeys(offered, in_binary)


def column(name: str, rows: list[Kept], is_binary: bool) -> Tensor:
    """Rows that make no tensor, such as objects or lists of unequal length, become JSON texts."""
    shape, flat = _flattened([row.value for row in rows])
    datatype = _datatype(flat, {row.datatype for row in rows})
    if datatype is None:
        datatype, shape, flat = "BYTES", [len(rows)], [bodies.encode(row.value) for row in rows]
    return from_values(name, datatype, shape, flat, is_binary)


def from_values(name: str, datatype: str, shape: list[int], flat: list[Any], is_binary: bool) -> Tensor:
    if datatype != "BYTES":
        data = _packed(flat, datatype) if is_binary else msgspec.json.encode(flat)
    elif is_binary:
        raw = (value.encode(errors="replace") if isinstance(value, str) else value for value in flat)
        data = b"".join(len(value).to_bytes(4, "little") + value for value in raw)
    else:
        try:
            data = bodies.encode([value if isinstance(value, str) else value.decode() for value in flat])
        except UnicodeDecodeError:
            raise Refused(f"The output {name!r} is not text, so ask for it with the parameter binary_data.") from None
    return Tensor(name, datatype, shape, data, is_binary)


def _from_binary(tensor: Tensor, count: int) -> list[Any]:
    data: bytes | bytearray = tensor.data
    if tensor.datatype == "BYTES":
        return _byte_strings(tensor, count)
    if tensor.datatype == "BF16":
        data = bytearray(4 * count)
        data[2::4], data[3::4] = tensor.data[0::2], tensor.data[1::2]
    return list(struct.unpack(f"<{count}{NUMBER_TYPES[tensor.datatype][0]}", data))


def _byte_strings(tensor: Tensor, count: int) -> list[Any]:
    """Text, or for other bytes the form that a file has in JSON."""
    found: list[Any] = []
    data, end = tensor.data, 0
    while end < len(data) and len(found) < count:
        start = end + 4
        end = start + int.from_bytes(data[end:start], "little")
        try:
            found.append(data[start:end].decode())
        except UnicodeDecodeError:
            found.append({"b64": base64.b64encode(data[start:end]).decode()})
    if end != len(data):
        raise Refused(f"The input {tensor.name!r} must be {count:,} strings, each after its length in 4 bytes.")
    return found


def _from_json(tensor: Tensor) -> list[Any]:
    kind = {"BY": str, "BO": bool, "FP": float, "BF": float}.get(tensor.datatype[:2], int)
    try:
        _, flat = _flattened(msgspec.json.decode(tensor.data))
        flat = msgspec.convert(flat, list[kind])  # type: ignore[valid-type]
        if kind is int:
            _packed(flat, tensor.datatype)
    except (ValueError, struct.error) as error:
        raise Refused(f"The data of {tensor.name!r} must all be {tensor.datatype} values: {error}.") from None
    return flat


def _packed(flat: list[Any], datatype: str) -> bytes:
    return struct.pack(f"<{len(flat)}{NUMBER_TYPES[datatype][0]}", *flat)


def _nested(flat: list[Any], row_shape: list[int], rows: int) -> list[Any]:
    for axis in reversed(range(len(row_shape))):
        size = row_shape[axis]
        flat = [flat[at * size : (at + 1) * size] for at in range(rows * math.prod(row_shape[:axis]))]
    return flat


def _flattened(items: list[Any]) -> tuple[list[int], list[Any]]:
    """As far down as the lists are of equal length."""
    shape = [len(items)]
    while items and set(map(type, items)) <= {list, tuple} and len(set(map(len, items))) == 1:
        shape.append(len(items[0]))
        items = list(itertools.chain.from_iterable(items))
    return shape, items


def _datatype(flat: list[Any], of_arrays: set[str | None]) -> str | None:
    kinds = set(map(type, flat))
    if kinds <= {bool, int, float} and len(of_arrays) == 1 and None not in of_arrays:
        return of_arrays.pop()
    if not kinds:
        return None
    if kinds == {int}:
        return "INT64" if min(flat) >= -(1 << 63) and max(flat) < 1 << 63 else None
    return (
        "BOOL" if kinds == {bool} else "FP64" if kinds <= {int, float} else "BYTES" if kinds <= {str, bytes} else None
    )


def _datatype_of_array(value: Any) -> str | None:
    return DATATYPES.get(str(getattr(value, "dtype", "")).removeprefix("torch."))
