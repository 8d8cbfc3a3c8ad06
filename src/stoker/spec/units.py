"""Durations and sizes, as people type them."""

import math
import re

from stoker.spec.errors import SpecError

_NUMBER = r"(\d+(?:\.\d+)?|\.\d+)"
_SECONDS = {
    **dict.fromkeys(["ms"], 0.001),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86_400),
}
_LONGEST_TEXT = 64


def parse_duration(text: str) -> float:
    """Seconds. `never` is infinity."""
    plain = text.strip().lower()
    if plain == "never":
        return math.inf
    part = rf"{_NUMBER}\s*([a-z]+)\s*"
    parts = re.findall(part, plain) if len(plain) <= _LONGEST_TEXT and re.fullmatch(f"(?:{part})+", plain) else []
    if not parts or any(unit not in _SECONDS for _, unit in parts):
        raise SpecError(f"{text!r} is not a duration. Write it with a unit, as in 90s, 5m or 1h30m, or write never.")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in parts)
    if seconds == 0:
        raise SpecError(f"{text!r} is no time at all. Give at least 1ms, or write never.")
    return seconds


def parse_size(text: str) -> int:
    """Bytes. GB and G are powers of 1000; GiB and Gi are powers of 1024."""
    plain = text.strip().lower()
    match = re.fullmatch(rf"{_NUMBER}\s*([kmgt])(i?)b?", plain) if len(plain) <= _LONGEST_TEXT else None
    if not match or float(match[1]) == 0:
        raise SpecError(f"{text!r} is not a size. Write it with a unit, as in 512MiB or 2GiB.")
    scale: int = (1024 if match[3] else 1000) ** ("kmgt".index(match[2]) + 1)
    return math.ceil(float(match[1]) * scale)


def format_duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    for unit, size in (("h", 3600), ("min", 60)):
        if seconds >= size and seconds % size == 0:
            return f"{seconds / size:g} {unit}"
    return f"{round(seconds, 1):g} s"


def format_size(size: float) -> str:
    return f"{size / 2**30:.1f} GiB" if size >= 2**30 else f"{size / 2**20:.0f} MiB"
