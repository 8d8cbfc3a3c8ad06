"""Questions to the CUDA driver, asked directly so that they hold for any framework."""

import ctypes
import os

_SUCCESS = 0
_NOT_INITIALISED = 3
_STICKY_ERRORS = {214, 220, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911}


def _loaded_driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return None


def is_initialised() -> bool:
    """Whether anything in this process has called cuInit. Asking does not call it."""
    driver = _loaded_driver()
    return driver is not None and driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == _SUCCESS


def is_broken_by_fork() -> bool:
    """Whether CUDA refuses to start, as it does when a parent had started it. Only for a replica to ask."""
    driver = _loaded_driver()
    return driver is not None and driver.cuInit(0) == _NOT_INITIALISED


def has_failed() -> bool:
    """Whether this process's context has met one of the errors after which every CUDA call fails."""
    driver = _loaded_driver()
    return driver is not None and driver.cuCtxSynchronize() in _STICKY_ERRORS


def has_context() -> bool:
    """Whether this process holds a context on any card that it can see."""
    driver = _loaded_driver()
    count = ctypes.c_int()
    if driver is None or driver.cuDeviceGetCount(ctypes.byref(count)) != _SUCCESS:
        return False
    current = ctypes.c_void_p()
    if driver.cuCtxGetCurrent(ctypes.byref(current)) == _SUCCESS and current.value:
        return True
    for device in range(count.value):
        flags, active = ctypes.c_uint(), ctypes.c_int()
        status = driver.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(active))
        if status == _SUCCESS and active.value:
            return True
    return False
