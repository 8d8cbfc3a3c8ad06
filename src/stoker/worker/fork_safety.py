"""Keeps a base or template fit to fork, and gives a forked replica what a fresh process would have."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NoReturn

import threadpoolctl

from . import cuda
from .after_import import AfterImport

THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

# Libraries read these when they are imported, so the host sets them before the interpreter starts.
ENVIRONMENT = {
    **dict.fromkeys(THREAD_COUNT_VARIABLES, "1"),
    "TOKENIZERS_PARALLELISM": "false",
    "HF_DEACTIVATE_ASYNC_LOAD": "1",  # transformers would read weights in a thread pool
    "JE_ARROW_MALLOC_CONF": "background_thread:false",  # pandas imports pyarrow, whose allocator starts a thread
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "ORT_DISABLE_TELEMETRY": "1",
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
}

_THREAD_EXIT_GRACE = 0.05


def hazard() -> str | None:
    """Why a child of this process could hang or lose CUDA, if there is a reason."""
    if cuda.is_initialised():
        return "initialises CUDA"
    if "onnxruntime" in sys.modules:
        return "uses ONNX Runtime, whose sessions don't survive a fork"
    deadline = time.monotonic() + _THREAD_EXIT_GRACE  # a joined thread takes a moment to leave the kernel's list
    while (threads := _thread_count()) > 1:
        if time.monotonic() > deadline:
            return f"leaves {threads} threads running"
        time.sleep(0.002)
    return None


def _thread_count() -> int:
    try:
        return len(os.listdir("/proc/self/task"))
    except OSError:
        return threading.active_count()


@contextmanager
def guarded(on_cuda: Callable[[], NoReturn]) -> Iterator[None]:
    """While a parent imports or loads: no tqdm monitor thread, and `on_cuda` in place of torch starting CUDA."""
    guarding = True

    def stop_cuda(torch_cuda: Any) -> None:
        start_cuda = torch_cuda._lazy_init

        # Other modules keep references to this function, so it stays in place and is switched off instead.
        def guard() -> None:
            if guarding:
                on_cuda()
            start_cuda()

        torch_cuda._lazy_init = guard

    def stop_monitor(tqdm_std: Any) -> None:
        tqdm_std.tqdm.monitor_interval = 0
        tqdm_std.TqdmDefaultWriteLock.mp_lock = None  # or it would make a lock that every replica shares

    patcher = AfterImport({"torch.cuda": stop_cuda, "tqdm.std": stop_monitor})
    sys.meta_path.insert(0, patcher)
    try:
        yield
    finally:
        guarding = False
        sys.meta_path.remove(patcher)


@cache
def thread_pools() -> Any:
    """The native thread pools that are loaded. Finding them is slow, so a template does it for its replicas."""
    return threadpoolctl.ThreadpoolController()


def use_threads(count: int) -> None:
    """Raise the thread counts, for the libraries that are loaded and for those that will be."""
    os.environ.update(dict.fromkeys(THREAD_COUNT_VARIABLES, str(count)))
    if count > 1:
        thread_pools().limit(limits=count)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(count)


def reseed() -> None:
    """Children would otherwise repeat their parent's random numbers. Python reseeds `random` by itself."""
    if torch := sys.modules.get("torch"):
        torch.manual_seed(int.from_bytes(os.urandom(7), "little"))
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
