"""Tells credentials from settings. A build is lent the first, and only the second may be written down."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from stoker.host.envs.hiding import hide_passwords
from stoker.spec.errors import SpecError

_VARIABLE = re.compile(r"\$\{?(\w+)\}?")
_WEB_ADDRESS = re.compile(r"https?://[^\s\"']+")
_SECRET_NAME = re.compile("(PASSWORD|TOKEN|SECRET|KEY)$")
_TOKEN_IN_A_PATH = re.compile(r"://\S*/(?=[A-Za-z_-]*\d)[\w-]{16,}(?![\w.-])")
_SHORTEST_SECRET = 8  # a shorter one would be found in files by chance
_LARGEST_SEARCHED = 1 << 20


def mentioned_variables(text: str) -> set[str]:
    return set(_VARIABLE.findall(text))


def may_be_secret(name: str, value: str) -> bool:
    """For an installer's setting."""
    return bool(_SECRET_NAME.search(name) or hide_passwords(value) != value or _TOKEN_IN_A_PATH.search(value))


def refuse_passwords(text: str, place: str) -> None:
    for address in _WEB_ADDRESS.findall(text):
        if "$" not in address and (hidden := hide_passwords(address)) != address:
            raise SpecError(
                f"{place} has a password in {hidden}, which all who get the image could read. Write ${{NAME}} in its "
                "place, list NAME in `secrets`, and set it where you run `stoker build`."
            )


def find_secret(files: Iterable[Path], secrets: Mapping[str, str]) -> tuple[Path, str] | None:
    """The first file that holds one, and that secret's name. Large files are not looked into."""
    needles = {needle.encode(): name for name, value in secrets.items() for needle in _telling_parts(value)}
    for file in files if needles else ():
        if file.is_file() and not file.is_symlink() and file.stat().st_size <= _LARGEST_SEARCHED:
            content = file.read_bytes()
            if name := next((name for needle, name in needles.items() if needle in content), None):
                return file, name
    return None


def to_hide(secrets: Mapping[str, str]) -> list[str]:
    """Their values, and the passwords in those that are addresses."""
    return [part for value in secrets.values() for part in (value, *_passwords_in(value))]


def _passwords_in(value: str) -> list[str]:
    return [password or user for user, password in re.findall(r"://([^/\s:@]*):?([^/\s@]*)@", value)]


def _telling_parts(value: str) -> list[str]:
    """Of a value that is an address, the rest is no secret."""
    parts = _passwords_in(value) if _WEB_ADDRESS.match(value) else [value.strip()]
    return [part for part in parts if len(part) >= _SHORTEST_SECRET]
