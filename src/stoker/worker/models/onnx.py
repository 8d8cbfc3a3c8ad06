"""An ONNX file, run by ONNX Runtime. Sessions don't survive a fork, so this is only ever loaded in a replica."""

import math
import os
import re
from typing import Any

import numpy as np
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

from .. import bodies, tensors
from ..calls import NUMBER_TYPES, Description, Infer, Tensor, TensorSpec
from ..errors import CannotLoad, Refused, is_fatal, is_out_of_memory, summarise
from .interface import Model, by_position, refuse_unknown

_CUDA = "CUDAExecutionProvider"
_LARGEST_SAMPLE = 100
_DTYPE_NAMES = {"float": "float32", "double": "float64", "string": "object"}
_ACCEPTED_KINDS = {"f": "fiu", "i": "iu", "u": "iu", "b": "b", "O": "U"}  # by the kind that the model wants
_INTERNALS = re.compile(
    r"^.*?\[ONNXRuntimeError\] : \d+ : \w+ : |/\S+:\d+ .*?(was false\.|\)( const)? )(?!.*was false)"
)

Feed = dict[str, Any]


class OnnxSession(Model):
    def __init__(self, file: str) -> None:
        self._file = file

    def to(self, device: str) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
        options.log_severity_level = 4  # callers' mistakes are answered, not logged
        providers = ["CPUExecutionProvider"]
        if device != "cpu":
            if _CUDA not in onnxruntime.get_available_providers():
                raise CannotLoad(
                    "The model was given a card, but this ONNX Runtime is built without CUDA. "
                    "Replace onnxruntime with onnxruntime-gpu, or set `gpu: 0` to use the CPU."
                )
            onnxruntime.preload_dlls()
            providers.insert(0, _CUDA)
        try:
            self._session = onnxruntime.InferenceSession(self._file, options, providers=providers)
        except Exception as error:
            raise CannotLoad(f"ONNX Runtime can't load the file: {summarise(error)}") from error
        self._session.disable_fallback()  # it would answer a CUDA error by moving to the CPU
        self._inputs = self._session.get_inputs()
        self._outputs = [output.name for output in self._session.get_outputs()]
        self._dtypes = {spec.name: _dtype(spec) for spec in self._inputs}

    def is_on_card(self) -> bool:
        return _CUDA in self._session.get_providers()

    def sample(self) -> Any:
        shapes = {spec.name: [size if isinstance(size, int) else 1 for size in spec.shape[1:]] for spec in self._inputs}
        if sum(map(math.prod, shapes.values())) > _LARGEST_SAMPLE or np.dtype(object) in self._dtypes.values():
            return None
        ones = {name: np.ones(shape, self._dtypes[name]) for name, shape in shapes.items()}
        return ones if len(ones) != 1 else next(iter(ones.values()))

    def describe(self) -> Description:
        inputs, outputs = map(_describe, self._inputs), map(_describe, self._session.get_outputs())
        return Description("onnxruntime_onnx", list(inputs), list(outputs))

    def from_record(self, record: dict[str, Any]) -> Any:
        if record.keys() != self._dtypes.keys():
            return by_position(record) if len(self._inputs) == 1 else record
        # A converted pipeline has an input of shape [rows, 1] for each column.
        wide = {spec.name for spec in self._inputs if spec.shape[1:] == [1]}
        return {name: [one] if name in wide and not isinstance(one, list) else one for name, one in record.items()}

    def infer(self, call: Infer) -> list[Tensor]:
        self.check(bodies.decode(call.parameters))
        given = {tensor.name: tensor for tensor in call.inputs}
        if len(given) == len(self._inputs) == 1:
            given = {self._inputs[0].name: call.inputs[0]}
        if given.keys() != self._dtypes.keys():
            raise Refused(f"The inputs must be exactly: {', '.join(self._dtypes)}.")
        wanted = tensors.choose(self._outputs, call.outputs, call.all_in_binary)
        feed = {name: _array(given[name], dtype) for name, dtype in self._dtypes.items()}
        outputs = dict(zip(self._outputs, self._run(feed), strict=True))
        return [_output(name, outputs[name], is_binary) for name, is_binary in wanted.items()]

    def check(self, parameters: dict[str, Any]) -> None:
        refuse_unknown(parameters, [])

    def predict(self, instances: list[Any], parameters: dict[str, Any]) -> list[Any]:
        feeds = [self._feed(position, instance) for position, instance in enumerate(instances)]
        if len(feeds) > 1 and self._can_stack(feeds):
            outputs = self._run({name: np.stack([feed[name] for feed in feeds]) for name in self._dtypes})
            if all(_rows(output) == len(feeds) for output in outputs):
                return [self._prediction([output[row] for output in outputs]) for row in range(len(feeds))]
        return [self._predict_one(feed) for feed in feeds]

    def _predict_one(self, feed: Feed) -> Any:
        rows = {spec.name: feed[spec.name][np.newaxis] for spec in self._inputs if _is_row(feed[spec.name], spec)}
        outputs = self._run(feed | rows)
        return self._prediction([output[0] if rows and _rows(output) == 1 else output for output in outputs])

    def _can_stack(self, feeds: list[Feed]) -> bool:
        return all(
            _is_row(feeds[0][spec.name], spec)
            and not isinstance(spec.shape[0], int)
            and len({feed[spec.name].shape for feed in feeds}) == 1
            for spec in self._inputs
        )

    def _run(self, feed: Feed) -> list[Any]:
        try:
            return list(self._session.run(None, feed))
        except (InvalidArgument, Fail, RuntimeException) as error:
            if is_fatal(error) or is_out_of_memory(error):
                raise
            # A graph that loaded fails on a node only for what it was fed, such as more tokens than it has positions.
            cause = _INTERNALS.sub("", summarise(error))
            inputs = ", ".join(f"{spec.name} {spec.shape}" for spec in self._inputs)
            raise Refused(f"The input does not fit the model, which takes {inputs}: {cause}") from None

    def _prediction(self, outputs: list[Any]) -> Any:
        return outputs[0] if len(outputs) == 1 else dict(zip(self._outputs, outputs, strict=True))

    def _feed(self, position: int, instance: Any) -> Feed:
        if not isinstance(instance, dict) and len(self._inputs) == 1:
            instance = {self._inputs[0].name: instance}
        if not isinstance(instance, dict) or instance.keys() != self._dtypes.keys():
            raise Refused(f"Instance {position} must be an object with exactly: {', '.join(self._dtypes)}.")
        return {
            name: _tensor(instance[name], dtype, f"In instance {position}, {name}")
            for name, dtype in self._dtypes.items()
        }


def _describe(spec: Any) -> TensorSpec:
    if not spec.type.startswith("tensor("):  # it is answered as JSON texts
        return TensorSpec(spec.name, "BYTES", [-1])
    shape = [size if isinstance(size, int) else -1 for size in spec.shape]
    return TensorSpec(spec.name, tensors.DATATYPES.get(_dtype_name(spec), "BYTES"), shape)


def _array(tensor: Tensor, dtype: np.dtype[Any]) -> Any:
    if tensor.is_binary and tensor.datatype == tensors.DATATYPES.get(dtype.name):
        return np.frombuffer(tensor.data, "<" + NUMBER_TYPES[tensor.datatype][0]).astype(dtype).reshape(tensor.shape)
    return _tensor(tensors.values(tensor), dtype, f"The input {tensor.name}").reshape(tensor.shape)


def _output(name: str, value: Any, is_binary: bool) -> Tensor:
    if not isinstance(value, np.ndarray):
        rows = value if isinstance(value, list) else [value]
        return tensors.column(name, [tensors.Kept(bodies.as_builtins(row), None) for row in rows], is_binary)
    datatype = tensors.DATATYPES.get(value.dtype.name, "BYTES")
    if is_binary and datatype != "BYTES":
        return Tensor(name, datatype, list(value.shape), value.astype(value.dtype.newbyteorder("<")).tobytes())
    return tensors.from_values(name, datatype, list(value.shape), value.ravel().tolist(), is_binary)


def _dtype_name(spec: Any) -> str:
    name: str = spec.type.removeprefix("tensor(").removesuffix(")")
    return _DTYPE_NAMES.get(name, name)


def _dtype(spec: Any) -> np.dtype[Any]:
    try:
        return np.dtype(_dtype_name(spec))
    except (TypeError, ValueError, SyntaxError):
        raise CannotLoad(f"The input {spec.name} is a {spec.type}. Only tensors of NumPy's types are served.") from None


def _tensor(value: Any, dtype: np.dtype[Any], what: str) -> Any:
    """Refuses what a cast would quietly change, such as 1.5 for an integer."""
    try:
        array = np.asarray(value)
        is_whole = array.dtype.kind == "f" and dtype.kind in "iu" and not (array % 1).any()  # from Google's clients
        if array.size == 0 or is_whole or array.dtype.kind in _ACCEPTED_KINDS[dtype.kind]:
            return np.asarray(value, dtype=dtype)
    except (ValueError, OverflowError):
        pass
    wanted = "strings" if dtype.kind == "O" else f"{dtype.name} values"
    raise Refused(f"{what} must be {wanted}, in lists of equal length.")


def _is_row(array: Any, spec: Any) -> bool:
    """Whether an instance's tensor lacks the input's first axis, as against being the whole input."""
    return bool(array.ndim == len(spec.shape) - 1)


def _rows(output: Any) -> int | None:
    return len(output) if isinstance(output, list) or np.ndim(output) > 0 else None
