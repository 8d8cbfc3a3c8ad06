"""What the figures were taken on."""

import os
import platform
import subprocess
from pathlib import Path

import psutil

from bench import environments, isolation
from bench.options import Options


def describe(options: Options) -> dict[str, str]:
    facts = {
        "Processor": f"{_processor()}, {len(os.sched_getaffinity(0))} cores",
        "Memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "System": f"{platform.system()} {platform.release()}, Python {platform.python_version()}",
        "Load average at the start": f"{os.getloadavg()[0]:.2f}",
        "Network": "a namespace with only loopback" if isolation.is_inside() else "not isolated",
        "Model": f"{'random weights, ' * options.untrained}fp32, torch threads: {options.threads}",
    }
    if options.gpu:
        facts["GPU"] = _cards()
    for peer in (None, *filter(environments.is_built, options.peers)):
        installed = environments.versions(peer)
        facts[f"Environment: {peer or 'stoker'}"] = ", ".join(" ".join(pair) for pair in installed.items())
    return facts


def _processor() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def _cards() -> str:
    command = ["nvidia-smi", "--query-gpu=name,driver_version,persistence_mode", "--format=csv"]
    try:
        return "; ".join(subprocess.check_output(command, text=True).splitlines())
    except (OSError, subprocess.CalledProcessError):
        return "unknown: nvidia-smi did not answer"
