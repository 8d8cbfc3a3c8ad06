"""The packages that Stoker adds to the user's: the worker's own, and those of the loader for a kind of model."""

from functools import cache
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

_WORKER = ("msgspec", "threadpoolctl")
# The members of each group install the same module.
_ALTERNATIVES = ({"onnxruntime", "onnxruntime-gpu"}, {"mlflow", "mlflow-skinny"})


@cache
def needs(extra: str | None, has_driver: bool, unneeded: tuple[str, ...] = ()) -> tuple[str, ...]:
    extra = "onnx-gpu" if extra == "onnx" and has_driver else extra
    lines = set()
    for need in map(Requirement, metadata.requires("stoker") or ()):
        marker, need.marker = need.marker, None
        is_of_extra = marker and marker.evaluate({"extra": extra or ""}) and not marker.evaluate({"extra": ""})
        if need.name in _WORKER or (is_of_extra and need.name not in ("stoker", *unneeded)):
            lines.add(str(need))
    return tuple(sorted(lines))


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
