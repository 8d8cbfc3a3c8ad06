"""Time zones by name. The names come from the tzdata package, so every machine takes the same ones."""

import re
from functools import cache
from importlib import resources

from stoker.spec.errors import SpecError, did_you_mean, shown

# tzdata has some of these, but its EST, for one, stays on winter time all year.
_ABBREVIATIONS = {
    "ET EST EDT EASTERN": "America/New_York",
    "CT CDT CENTRAL": "America/Chicago",
    "CST": "America/Chicago or Asia/Shanghai",
    "MT MST MDT MOUNTAIN": "America/Denver or America/Phoenix",
    "PT PST PDT PACIFIC": "America/Los_Angeles",
    "AKST AKDT": "America/Anchorage",
    "HST": "Pacific/Honolulu",
    "AST ADT": "America/Halifax or Asia/Riyadh",
    "BRT": "America/Sao_Paulo",
    "GMT BST": "Europe/London or UTC",
    "WET WEST": "Europe/Lisbon",
    "CET CEST MET MEZ MESZ": "Europe/Berlin or Europe/Paris",
    "EET EEST": "Europe/Athens or Europe/Helsinki",
    "MSK": "Europe/Moscow",
    "IST": "Asia/Kolkata, Europe/Dublin or Asia/Jerusalem",
    "SGT": "Asia/Singapore",
    "HKT": "Asia/Hong_Kong",
    "JST": "Asia/Tokyo",
    "KST": "Asia/Seoul",
    "AET AEST AEDT": "Australia/Sydney or Australia/Brisbane",
    "NZST NZDT": "Pacific/Auckland",
}
_MEANT = {short: zones for shorts, zones in _ABBREVIATIONS.items() for short in shorts.split()}
_FIX = "Name a zone such as Europe/Berlin, America/New_York or UTC."


def parse_zone(text: str) -> str:
    """The zone's name as tzdata spells it."""
    name = "_".join(text.lower().split())
    if name in ("z", "etc/utc"):
        return "UTC"
    if meant := _MEANT.get(name.upper()):
        raise SpecError(
            f"{shown(text)} is an abbreviation, which does not say whose daylight saving applies. "
            f"Name the zone instead, such as {meant}."
        )
    if re.fullmatch(r"(utc|gmt)?[+-][\d:]+", name):
        raise SpecError(f"{shown(text)} is a fixed offset, which does not follow daylight saving. {_FIX}")
    if name in _zones():
        return _zones()[name]
    if name == "local":
        raise SpecError(f"'local' would mean other hours on another machine. {_FIX}")
    raise SpecError(f"{shown(text)} is not a time zone.{suggest_zone(text)} {_FIX}")


def suggest_zone(text: str) -> str:
    city = "_".join(text.lower().split()).rpartition("/")[2]
    for name, zone in _zones().items():
        if name.endswith(f"/{city}"):
            return f" Did you mean `{zone}`?"
    return did_you_mean(text, _zones().values()) if "/" in text else ""


@cache
def _zones() -> dict[str, str]:
    names = resources.files("tzdata").joinpath("zones").read_text(encoding="utf-8").split()
    return {name.lower(): name for name in sorted(names) if name != "Factory"}
