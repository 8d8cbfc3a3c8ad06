"""The packages that Stoker adds to the user's: the worker's own, and those of the loader for a kind of model."""

from functools import cache
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from stoker.extras import packages_of

_WORKER = ("msgspec", "threadpoolctl")
# The members of each group install the same module.
_ALTERNATIVES = ({"onnxruntime", "onnxruntime-gpu"}, {"mlflow", "mlflow-skinny"})


def variant_of(extra: str, has_driver: bool) -> str:
    return "onnx-gpu" if extra == "onnx" and has_driver else extra


@cache
def needs(extra: str | None, has_driver: bool, unneeded: tuple[str, ...] = ()) -> tuple[str, ...]:
    workers = [need for need in map(Requirement, metadata.requires("stoker") or ()) if need.name in _WORKER]
    loaders = packages_of(variant_of(extra, has_driver)) if extra else []
    return tuple(sorted({str(need) for need in workers + loaders if need.name not in unneeded}))


def yielding_to(chosen: set[str], lines: tuple[str, ...]) -> tuple[str, ...]:
    """Without a word on the version, or the variant, of any package that the user has chosen."""
    kept = []
    for need in map(Requirement, lines):
        name = canonicalize_name(need.name)
        if name in chosen:
            kept.append(need.name)
        elif not any(name in group and group & chosen for group in _ALTERNATIVES):
            kept.append(str(need))
    return tuple(kept)


def of_any_version(lines: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(line if (name := Requirement(line).name) in _WORKER else name for line in lines)
