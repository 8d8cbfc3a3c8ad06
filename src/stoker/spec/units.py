"""Durations and sizes, as people type them."""

import math
import re
from decimal import Decimal

from stoker.spec.errors import SpecError, closest, shown

_NUMBER = r"([0-9]+(?:\.[0-9]+)?|\.[0-9]+)"
_SECONDS = {
    **dict.fromkeys(["ms"], 0.001),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86_400),
    **dict.fromkeys(["w", "week", "weeks"], 604_800),
}
_LONGEST_TEXT = 64
_MOST_DAYS = 3650
_MOST_TIB = 1024


def parse_duration(text: str) -> float:
    """Seconds. `never` is infinity."""
    plain = text.strip().lower()
    if plain == "never":
        return math.inf
    part = rf"{_NUMBER}\s*([a-z]+)\s*"
    parts = re.findall(part, plain) if len(plain) <= _LONGEST_TEXT and re.fullmatch(f"(?:{part})+", plain) else []
    if not parts or any(unit not in _SECONDS for _, unit in parts):
        raise SpecError(f"{shown(text)} is not a duration. {_duration_fix(plain[:_LONGEST_TEXT], parts)}")
    seconds = round(sum(float(number) * _SECONDS[unit] for number, unit in parts), 6)
    if seconds < 0.001:
        raise SpecError(f"{shown(text)} is no time at all. Give at least 1ms, or write never.")
    if seconds > _MOST_DAYS * 86_400:
        raise SpecError(f"{shown(text)} is more than {_MOST_DAYS:,} days. Give less, or write never.")
    return seconds


def _duration_fix(plain: str, parts: list[tuple[str, str]]) -> str:
    if re.fullmatch(_NUMBER, plain) and float(plain):
        return f"It needs a unit: write {plain}s for seconds or {plain}m for minutes."
    fix = "Write it with a unit, as in 90s, 5m or 1h30m, or write never."
    mended = [(number, closest(unit, _SECONDS)) for number, unit in parts]
    if mended and all(unit for _, unit in mended):
        return f"{fix} Did you mean `{''.join(f'{number}{unit}' for number, unit in mended)}`?"
    return f"{fix} Did you mean `never`?" if closest(plain, ["never", "none", "off", "false", "no"]) else fix


def parse_size(text: str) -> int:
    """Bytes. GB and G are powers of 1000; GiB and Gi are powers of 1024."""
    plain = text.strip().lower()
    match = re.fullmatch(rf"{_NUMBER}\s*([kmgt])(i?)b?", plain) if len(plain) <= _LONGEST_TEXT else None
    if not match or float(match[1]) == 0:
        raise SpecError(f"{shown(text)} is not a size. Write it with a unit, as in 512MiB or 2GiB.{_size_hint(plain)}")
    scale: int = (1024 if match[3] else 1000) ** ("kmgt".index(match[2]) + 1)
    size = math.ceil(Decimal(match[1]) * scale)
    if size > _MOST_TIB * 2**40:
        raise SpecError(f"{shown(text)} is more than the limit of {_MOST_TIB:,} TiB. Check its unit.")
    return size


def _size_hint(plain: str) -> str:
    match = re.fullmatch(r"([1-9][0-9]{0,5}(?:[.,][0-9]{1,2})?)\s*(?:([kmgt])[a-z]*)?", plain)
    if not match:
        return ""
    number = match[1].replace(",", ".")
    unit = match[2] or ("g" if float(number) < 256 else "m")
    return f" Did you mean `{number}{unit.upper()}iB`?"


def unless_never(seconds: float) -> float | None:
    """For what takes None, and not infinity, to mean no limit."""
    return seconds if math.isfinite(seconds) else None


def format_duration(seconds: float) -> str:
    if math.isinf(seconds):
        return "never"
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= size and seconds % size == 0:
            return f"{seconds / size:.0f} {unit}"
    for unit, size, lesser_unit, lesser_size in (("d", 86_400, "h", 3600), ("h", 3600, "min", 60)):
        if seconds >= size:
            whole, rest = divmod(round(seconds / lesser_size), size // lesser_size)
            return f"{whole} {unit} {rest} {lesser_unit}" if rest else f"{whole} {unit}"
    return f"{round(seconds, 1):g} s"


def format_size(size: float) -> str:
    for unit, scale, decimals in (("TiB", 2**40, 1), ("GiB", 2**30, 1), ("MiB", 2**20, 0), ("KiB", 2**10, 0)):
        if size >= scale:
            return f"{size / scale:.{decimals}f} {unit}"
    return f"{size:.0f} B"
