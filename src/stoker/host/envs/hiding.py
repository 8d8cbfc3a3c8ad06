"""Keeps credentials out of a build's output."""

import re
from collections.abc import Iterable

_USER = re.compile(r"(?<=://)[^/\s]+(?=@)")  # all of it, since a token often stands in for the name
_CONDA_TOKEN = re.compile(r"(://[^/\s]+/t/)[^/\s]+")
_QUERY = re.compile(r"(?i)([?&][\w-]*(?:token|key|sig|signature|password|credential)=)[^&\s]+")
_SHORTEST_SECRET = 4  # hiding "1" would garble every line


def hide_passwords(text: str) -> str:
    return _QUERY.sub(r"\1***", _CONDA_TOKEN.sub(r"\1***", _USER.sub("***", text)))


def hide(text: str, secrets: Iterable[str]) -> str:
    for line in sorted((line for secret in secrets for line in secret.splitlines()), key=len, reverse=True):
        if len(line) >= _SHORTEST_SECRET:
            text = text.replace(line, "***")
    return hide_passwords(text)
