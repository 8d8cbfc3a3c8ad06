"""This machine's NVIDIA cards, through NVML. Asking it does not start CUDA."""

import os
import platform
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache

import psutil
import pynvml

from stoker.core.gpus.cards import Activity, Card, visible_cards
from stoker.core.torch_builds import Driver

NVML_ERRORS = (pynvml.NVMLError, pynvml.NVMLLibraryMismatchError)
_IS_ARM = platform.machine() == "aarch64"
_KERNEL_DRIVER = "/dev/nvidiactl"
_NO_READING = (pynvml.NVMLError_NotSupported, pynvml.NVMLError_NoPermission, pynvml.NVMLError_FunctionNotFound)
_ACTIVITY_SECONDS = 0.9  # a wake waits for each reading, so most leave it out
_activity_read_at: dict[str, float] = {}


class BrokenDriver(Exception):
    def __init__(self, problem: object) -> None:
        super().__init__(
            f"The NVIDIA driver does not work: {problem}. Check it with nvidia-smi; after a driver upgrade, "
            "reboot. Or set `gpu: 0` to use the CPU."
        )


def find_cards(leaders: Mapping[int, int] | None = None) -> list[Card]:
    """No driver means no cards. A driver that fails is an error, never a reason to use the CPU.

    Whatever descends from one of the `leaders` is counted under the pid that is given for that.
    """
    setting = os.environ.get("CUDA_VISIBLE_DEVICES")
    try:
        if not _start_nvml():
            return []
        cards = [read_card(index, leaders or {}) for index in range(pynvml.nvmlDeviceGetCount())]
        if leaders:
            cards = [replace(card, activity=_read_activity(card, leaders)) for card in cards]
    except NVML_ERRORS as error:
        raise BrokenDriver(error) from None
    visible = visible_cards(cards, setting)
    if cards and not visible and setting not in ("", "-1"):
        raise BrokenDriver(f"CUDA_VISIBLE_DEVICES={setting} names none of its {len(cards)} cards")
    return visible


def find_driver(cards: list[Card]) -> Driver:
    return Driver(cards[0].driver or "", tuple(sorted({card.capability for card in cards if card.capability})))


@cache
def _start_nvml() -> bool:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError_LibraryNotFound:
        if os.path.exists(_KERNEL_DRIVER):
            raise BrokenDriver("its kernel module is loaded, but libnvidia-ml.so.1 is missing") from None
        return False
    return True


def read_card(index: int, leaders: Mapping[int, int]) -> Card:
    handle = pynvml.nvmlDeviceGetHandleByIndex(index)
    total, used, processes = None, 0, Counter[int]()
    with suppress(*_NO_READING):
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
        total, used = memory.total, memory.total - memory.free
    # An old driver lacks this call, and the list may grow between the two steps that it takes.
    with suppress(*_NO_READING, pynvml.NVMLLibraryMismatchError, pynvml.NVMLError_InsufficientSize):
        for process in pynvml.nvmlDeviceGetComputeRunningProcesses(handle):
            if process.usedGpuMemory:  # inside a container, some drivers say 0 for "unknown"
                processes[_leader_of(process.pid, leaders)] += process.usedGpuMemory
    uuid, name = pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetName(handle)
    return Card(uuid, name, total, index, used, processes, False, *_capability_and_driver(uuid, index), _IS_ARM)


def _read_activity(card: Card, leaders: Mapping[int, int]) -> Activity | None:
    now = time.time()
    since = _activity_read_at.get(card.id, now - 2 * _ACTIVITY_SECONDS)
    if 0 <= now - since < _ACTIVITY_SECONDS:
        return None
    _activity_read_at[card.id] = now
    handle, percent, processes = pynvml.nvmlDeviceGetHandleByIndex(card.index), None, None
    with suppress(*NVML_ERRORS):  # a card that can't tell this is no less usable
        percent = pynvml.nvmlDeviceGetUtilizationRates(handle).gpu
    with suppress(*NVML_ERRORS):
        try:
            samples = pynvml.nvmlDeviceGetProcessUtilization(handle, int(min(since, now) * 1e6))
        except pynvml.NVMLError_NotFound:  # none has used it since then
            samples = []
        used = (each for each in samples if each.smUtil or each.memUtil or each.encUtil or each.decUtil)
        processes = frozenset(_leader_of(each.pid, leaders) for each in used)
    return Activity(percent, processes)


@cache  # a wake waits for each reading, and a driver can't be replaced while this process has it open
def _capability_and_driver(uuid: str, index: int) -> tuple[tuple[int, int] | None, str]:
    capability = None
    with suppress(*_NO_READING):
        capability = tuple(pynvml.nvmlDeviceGetCudaComputeCapability(pynvml.nvmlDeviceGetHandleByIndex(index)))
    return capability, pynvml.nvmlSystemGetDriverVersion()


def _leader_of(pid: int, leaders: Mapping[int, int]) -> int:
    """A Python replica leads its process group, so that also counts what it has started."""
    with suppress(psutil.Error):
        ancestor = pid
        while leaders and ancestor > 1:
            if ancestor in leaders:
                return leaders[ancestor]
            ancestor = psutil.Process(ancestor).ppid()
    try:
        return os.getpgid(pid) if pid else 0
    except OSError:
        return pid
