"""oneDNN's fp32 kernel for linear layers: much faster than torch's default on some processors, and no help on others.

It reads the same weights in the same precision, and is used only after winning a trial here.
"""

import math
import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ...messages import Kernel

LEAST_SPEEDUP = 1.1  # in most rounds
_LEAST_LEAD = 1.02  # in all but one
TOLERANCE = 1e-4
_ROUNDS = 5
_WORDS = "the old harbour in London was quiet and Maria said that it looked better than ever before".split()  # noqa: SIM905


def limit_caches() -> None:
    """oneDNN keeps code and buffers for the last 1,024 shapes: 200 MiB for a MiniLM that has met texts of every length.

    A model's layers repeat, so one call has only a few shapes. Call this before torch first computes.
    """
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "16")


def use(network: Any, kernel: Kernel) -> None:
    for layer in _eligible_layers(network):
        if kernel == "onednn":
            layer.forward = partial(_onednn_linear, layer)
        else:
            vars(layer).pop("forward", None)


def trial(network: Any, predict: Callable[[list[str]], Any], clock: Callable[[], float] = time.perf_counter) -> Kernel:
    """The whole model's time and answers with each kernel, on a lone text and on a small batch."""
    if not _eligible_layers(network) or not torch.backends.mkldnn.is_available():
        return "stock"

    def timed(kernel: Kernel, batches: list[list[str]]) -> tuple[float, list[Any]]:
        use(network, kernel)
        started = clock()
        answers = [predict(batch) for batch in batches]
        return clock() - started, answers

    speedups: list[float] = []
    try:
        for round_ in range(_ROUNDS + 1):
            # New lengths each round, as in real traffic: oneDNN prepares a kernel for each shape that it meets.
            batches = [[_text(16 + round_, 0)], [_text(32 + round_, start) for start in range(3)]]
            (stock_time, expected), (onednn_time, answers) = timed("stock", batches), timed("onednn", batches)
            if not agree(expected, answers):
                return "stock"
            if round_:  # round 0 pays for page faults
                speedups.append(stock_time / onednn_time)
            if _has_lost(speedups):
                return "stock"
    except Exception:  # this build lacks the operator, it refuses a layer, or the model refuses the texts
        return "stock"
    finally:
        use(network, "stock")
    return "onednn"


def agree(left: Any, right: Any) -> bool:
    left, right = (value.tolist() if hasattr(value, "tolist") else value for value in (left, right))
    if isinstance(left, dict):
        return bool(left.keys() == right.keys()) and all(agree(left[key], right[key]) for key in left)
    if isinstance(left, list):
        return len(left) == len(right) and all(map(agree, left, right))
    if isinstance(left, float):
        return math.isclose(left, right, abs_tol=TOLERANCE)
    return bool(left == right)


def _has_lost(speedups: list[float]) -> bool:
    """A single round is too noisy to tell a gain of 15% from one of 10%."""
    falls_short = sum(each < LEAST_SPEEDUP for each in speedups) > _ROUNDS // 2
    return falls_short or sum(each < _LEAST_LEAD for each in speedups) > 1


def _text(words: int, start: int) -> str:
    return " ".join(_WORDS[(start + at) % len(_WORDS)] for at in range(words))


def _eligible_layers(network: Any) -> list[Any]:
    return [m for m in network.modules() if type(m) is torch.nn.Linear and m.weight.dtype is torch.float32]


def _onednn_linear(layer: Any, inputs: Any) -> Any:
    return torch.ops.mkldnn._linear_pointwise(inputs, layer.weight, layer.bias, "none", [], "")
