"""This machine's NVIDIA cards, through NVML. Asking it does not start CUDA."""

import os
from functools import cache

import pynvml

from stoker.core.placement import Card, visible_cards

_KERNEL_DRIVER = "/dev/nvidiactl"


class BrokenDriver(Exception):
    def __init__(self, problem: object) -> None:
        super().__init__(
            f"The NVIDIA driver does not work: {problem}. Check it with nvidia-smi; after a driver upgrade, "
            "reboot. Or pass --gpu 0 to use the CPU."
        )


def find_cards() -> list[Card]:
    """No driver means no cards. A driver that fails is an error, never a reason to use the CPU."""
    setting = os.environ.get("CUDA_VISIBLE_DEVICES")
    try:
        if not _start_nvml():
            return []
        handles = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
        cards = [_read(handle) for handle in handles]
    except pynvml.NVMLError as error:
        raise BrokenDriver(error) from None
    visible = visible_cards(cards, setting)
    if cards and not visible and setting not in ("", "-1"):
        raise BrokenDriver(f"CUDA_VISIBLE_DEVICES={setting} names none of its {len(cards)} cards")
    return visible


@cache
def _start_nvml() -> bool:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError_LibraryNotFound:
        if os.path.exists(_KERNEL_DRIVER):
            raise BrokenDriver("its kernel module is loaded, but libnvidia-ml.so.1 is missing") from None
        return False
    return True


def _read(handle: object) -> Card:
    try:
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
        total, free = memory.total, memory.free
    except (pynvml.NVMLError_NotSupported, pynvml.NVMLError_NoPermission):
        total = free = None
    return Card(pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetName(handle), total, free)
