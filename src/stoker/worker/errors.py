"""Turns exceptions into what callers may see (a status and one line) and what the owner sees (the traceback)."""

import os
import re
import traceback
from collections.abc import Iterable

import msgspec

from . import cuda

_WORKER_FOLDER = os.path.dirname(__file__)
_MAX_MESSAGE = 1000
_BAD_INPUT = (ValueError, TypeError, LookupError)
# torch raises a plain RuntimeError for a tensor of the wrong shape.
_WRONG_SHAPE = re.compile(
    r"shapes cannot be multiplied|must match the size of tensor|is invalid for input of size|expected input.* channels"
    r"|Expected \dD .*input|expects each tensor to be equal size"
)

# After one of these, every later CUDA call in the process fails too. Running out of memory is not among them.
_FATAL_CUDA = (
    "device-side assert",
    "illegal memory access",
    "illegal instruction",
    "misaligned address",
    "launch failure",
    "launch timed out",
    "uncorrectable ecc",
    "uncorrectable nvlink",
    "hardware stack error",
    "invalid program counter",
    "cuda error: unknown error",
    "cuda_error_illegal_address",
    "cuda_error_launch_failed",
    "cudaerrorillegaladdress",
    "cublas_status_execution_failed",
    "cudnn_status_execution_failed",
)
_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "failed to allocate memory", "oom when allocating")

_secrets: list[str] = []


class Refused(Exception):
    """A request that can't be answered, in words meant for its caller."""

    def __init__(self, message: str, status: int = 400, code: str = "bad_input") -> None:
        super().__init__(message)
        self.status = status
        self.code = code

    def body(self) -> bytes:
        message = str(self).encode(errors="replace").decode()
        return msgspec.json.encode({"error": message, "code": self.code})


class CannotLoad(Exception):
    """A model that can't start, for a reason that a traceback would add nothing to."""


def hide(secrets: Iterable[str]) -> None:
    """Keep these out of every summary, since callers see those."""
    _secrets[:] = sorted(secrets, key=len, reverse=True)


def summarise(error: BaseException) -> str:
    # Some libraries put a whole traceback into the message.
    text = str(error).partition("Traceback (most recent call last)")[0]
    for secret in _secrets:
        text = text.replace(secret, "***")
    text = " ".join(text[: 4 * _MAX_MESSAGE].split())[:_MAX_MESSAGE].encode(errors="replace").decode()
    if isinstance(error, CannotLoad):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def own_traceback(error: BaseException) -> str:
    """The traceback without the worker's and the import system's frames."""
    described = traceback.TracebackException.from_exception(error)
    frames = [f for f in described.stack if not f.filename.startswith((_WORKER_FOLDER, "<frozen importlib"))]
    described.stack = traceback.StackSummary.from_list(frames)
    return "".join(described.format()).encode(errors="replace").decode()


def is_fatal(error: BaseException) -> bool:
    if isinstance(error, Refused):
        return False
    if cuda.has_failed():  # whatever the model made of the error
        return True
    if isinstance(error, _BAD_INPUT):  # it may quote the caller's text, which must not be able to end the replica
        return False
    text = str(error).lower()
    return any(name in text for name in ("cuda", "cublas", "cudnn")) and any(sign in text for sign in _FATAL_CUDA)


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, (Refused, *_BAD_INPUT)):
        return False
    text = str(error).lower()
    return isinstance(error, MemoryError) or any(sign in text for sign in _OUT_OF_MEMORY)


def is_out_of_gpu_memory(error: BaseException) -> bool:
    text = str(error).lower()
    return any(sign in text for sign in _OUT_OF_MEMORY) and any(name in text for name in ("cuda", "gpu"))


def refusal_for(error: Exception) -> Refused:
    if isinstance(error, Refused):
        return error
    summary = summarise(error)
    if is_fatal(error):
        return Refused(f"The model hit a fatal CUDA error and is being replaced: {summary}", 500, "cuda_error")
    if is_out_of_memory(error):
        return Refused(f"The model ran out of memory. Send fewer or shorter instances. {summary}", 500, "out_of_memory")
    if isinstance(error, _BAD_INPUT) or _WRONG_SHAPE.search(summary):
        return Refused(f"The model refused the input: {summary}")
    return Refused(f"The model failed: {summary}", 500, "model_error")
