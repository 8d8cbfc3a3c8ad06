"""The weights in a folder on this machine, from the files' sizes and headers."""

import json
import math
import os
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from stoker.core.compat.weight_files import one_set, weights_from
from stoker.core.compat.weights import Weights
from stoker.host.remote.contents import MOST_FILES
from stoker.spec.errors import SpecError

_LONGEST_HEADER = 32 << 20
_LONGEST_POINTER = 200


def weights_in(place: Path, model: str, dtype: str | None) -> Weights:
    """`place` is a folder, or one file of weights."""
    folder = place.parent if os.path.isfile(place) else place
    sizes = {place.name: _size(place)} if os.path.isfile(place) else _sizes(folder, model)
    files = one_set(sizes)
    shards = re.search(r"-of-([0-9]+)\.\w+$", files[0]) if files else None
    if shards and len(files) < int(shards[1]):
        raise SpecError(f"{model} has only {len(files)} of its {int(shards[1])} files of weights. Download the rest.")
    counts: Counter[str] = Counter()
    for name in files:
        counts += _counts(folder / name) if name.endswith(".safetensors") else Counter()
    return weights_from(model, sizes, _config(folder), counts, dtype)


def _sizes(folder: Path, model: str) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        sizes |= {Path(parent, name).relative_to(folder).as_posix(): _size(Path(parent, name)) for name in names}
        if len(sizes) > MOST_FILES:
            raise SpecError(f"{model} holds more than {MOST_FILES:,} files. Name a folder with only the model's.")
    return {name: size for name, size in sizes.items() if size}


def _size(file: Path) -> int:
    """A clone without Git LFS has pointers, which give the real size."""
    with suppress(OSError):
        size = file.stat().st_size
        text = file.read_bytes() if 0 < size <= _LONGEST_POINTER else b""
        pointer = re.fullmatch(rb"version https://git-lfs.*\nsize ([0-9]+)\s*", text, re.DOTALL)
        return int(pointer[1]) if pointer else size
    return 0


def _counts(file: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    with suppress(OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError), file.open("rb") as opened:
        if (length := int.from_bytes(opened.read(8), "little")) <= _LONGEST_HEADER:
            for name, tensor in json.loads(opened.read(length)).items():
                if name != "__metadata__":
                    counts[str(tensor["dtype"])] += math.prod(map(int, tensor["shape"]))
    return counts


def _config(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, RecursionError):
        if isinstance(config := json.loads((folder / "config.json").read_bytes()), dict):
            return config
    return {}
