"""Keeps a replica's frameworks to its share of a card, as far as they allow."""

import os
import sys
from typing import Any

from .after_import import AfterImport
from .messages import Share


def keep_to(share: Share) -> None:
    # Left alone, TensorFlow and JAX take nearly the whole card at their first call.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ["STOKER_GPU_MEMORY"] = str(share.memory)
    if (cap := share.cap) is None:
        return

    def cap_torch(torch: Any) -> None:
        if torch.version.cuda:
            torch.cuda.set_per_process_memory_fraction(min(1.0, cap / torch.cuda.mem_get_info(0)[1]), 0)

    def cap_tensorflow(tensorflow: Any) -> None:
        config = tensorflow.config
        for card in config.list_physical_devices("GPU"):
            config.set_logical_device_configuration(card, [config.LogicalDeviceConfiguration(memory_limit=cap >> 20)])

    sys.meta_path.insert(0, AfterImport({"torch": cap_torch, "tensorflow": cap_tensorflow}))
