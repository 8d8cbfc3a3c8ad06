"""Which drivers and cards an image's torch is chosen for, when the machine that will run it is not at hand."""

from stoker.core.torch_builds import Driver, Pair
from stoker.spec.gpu import GpuRequest, is_of_type

# The first to run CUDA 12, whose builds run on all later ones too; and the first to run CUDA 13.
_DRIVERS = ("525.60.13", "580")
_CARDS: dict[Pair, tuple[str, ...]] = {
    (3, 7): ("K80",),
    (6, 0): ("P100",),
    (6, 1): ("P4",),
    (7, 0): ("V100 16GB 32GB",),
    (7, 5): ("T4",),
    (8, 0): ("A100 40GB 80GB", "A30"),
    (8, 6): ("A10", "A10G", "A40", "GeForce RTX 3090"),
    (8, 9): ("L4", "L40S", "GeForce RTX 4090"),
    (9, 0): ("H100 80GB NVL", "H200", "GH200"),
    (10, 0): ("B200", "GB200"),
    (10, 3): ("B300", "GB300"),
    (12, 0): ("GeForce RTX 5090", "RTX PRO 6000"),
}


def capabilities_of(kind: str) -> set[Pair]:
    """Empty for a type of card that is not known."""
    return {capability for capability, names in _CARDS.items() if any(is_of_type(name, kind) for name in names)}


def drivers_for(request: GpuRequest) -> list[Driver | None]:
    """To try in turn, the one that lets the image run in most places first. None is the CPU."""
    if request.count == 0:
        return [None]
    capabilities = tuple(sorted({each for kind in request.types for each in capabilities_of(kind)}))
    drivers: list[Driver | None] = [Driver(version, capabilities) for version in _DRIVERS]
    return drivers + [None] * request.is_auto
