"""What a worker inherits from the machine: a few environment variables, and its cores and memory."""

import math
import os
from contextlib import suppress
from pathlib import Path

import psutil

from stoker.worker import fork_safety

# The server's own environment may hold cloud keys and tokens, which a model has no business seeing.
_NAMES = {
    *("PATH", "HOME", "USER", "LOGNAME", "LANG", "TZ", "TMPDIR", "VIRTUAL_ENV", "CONDA_PREFIX"),
    *("PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "XDG_CACHE_HOME", "TORCH_HOME", "OPENBLAS_CORETYPE"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
    *("HF_HOME", "HF_ENDPOINT", "HF_MODULES_CACHE", "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"),
}
_PREFIXES = ("LC_", "CUDA_", "HF_HUB_")


# What the interpreter, the dynamic linker and the libraries that a base imports may read as they start.
_READ_AT_START = (
    *("LD_", "PYTHON", "MALLOC_", "GLIBC_", "LC_", "LANG", "TZ", "PATH", "HOME", "TMP", "XDG_", "SSL_", "REQUESTS_"),
    *("TORCH", "PYTORCH", "ATEN_", "ONEDNN_", "DNNL_", "MKL_", "OMP_", "KMP_", "GOMP_", "OPENBLAS", "TRITON"),
    *("NPY_", "NUMPY", "SCIPY", "SKLEARN", "PANDAS", "JOBLIB", "TQDM", "CUDA", "CUBLAS", "CUDNN", "NCCL", "NVIDIA"),
    *("HF_", "HUGGING", "TRANSFORMERS", "SENTENCE", "TOKENIZERS", "USE_"),
)


def inherited_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name in _NAMES or name.startswith(_PREFIXES)}


def read_at_start(variables: dict[str, str]) -> dict[str, str]:
    """Those of a model's variables that can't wait until after the fork. Models that agree on them share a base."""
    return {name: value for name, value in variables.items() if name.startswith(_READ_AT_START)}


def has_relative_paths(variables: dict[str, str]) -> bool:
    lists = (value for name, value in variables.items() if name.endswith(("PATH", "HOME", "DIR", "CACHE", "PRELOAD")))
    return not all(os.path.isabs(path) for value in lists for path in value.split(os.pathsep))


def worker_environment(own: dict[str, str], cards: tuple[str, ...]) -> dict[str, str]:
    return {
        **inherited_variables(),
        "PYTHONUNBUFFERED": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        **own,
        **fork_safety.ENVIRONMENT,
        "CUDA_VISIBLE_DEVICES": ",".join(cards),
    }


def host_memory() -> int:
    """The machine's, or its container's limit."""
    limits = [psutil.virtual_memory().total]
    for file in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", file).read_text()))
    return min(limits)


def default_threads() -> int:
    """The physical cores that this process may use. More threads than that only wait for each other."""
    limits = [psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # a container's, cgroup v2 and v1
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join(Path("/sys/fs/cgroup", name).read_text() for name in files).split())
            if quota > 0:
                limits.append(math.ceil(quota / period))
    return min(limits)
