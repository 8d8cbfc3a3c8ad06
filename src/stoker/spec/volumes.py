"""`volumes`: what a container sees of the world outside it."""

import posixpath
import re
from dataclasses import dataclass
from typing import Literal

from stoker.spec.errors import SpecError, shown
from stoker.spec.packages import inside_project
from stoker.spec.reading.values import read_list, read_text

_FORMS = "Write SOURCE:TARGET or SOURCE:TARGET:ro, as in /srv/models:/models, cache:/cache or ./config:/etc/app."
_NAME = r"[A-Za-z0-9][\w.-]{1,127}"

EMPTY = "empty="  # before a volume's name: a new one, which goes with its container


@dataclass(frozen=True)
class Volume:
    # A path of the server, an engine's volume, an empty one, or a path in the snapshot.
    kind: Literal["host", "named", "empty", "project"]
    source: str
    target: str
    is_read_only: bool


def read_volumes(value: object) -> tuple[Volume, ...]:
    if isinstance(value, dict):
        raise SpecError(f"This takes a list, with no space after a colon. {_FORMS}")
    volumes = read_list(value, _read_volume)
    targets = [volume.target for volume in volumes]
    if twice := next((target for target in targets if targets.count(target) > 1), None):
        raise SpecError(f"Two volumes are mounted at {twice}. Keep one of the two.")
    return volumes


def _read_volume(value: object) -> Volume:
    if isinstance(value, dict):
        raise SpecError(f"A volume is one piece of text, with no space after a colon. {_FORMS}")
    match = re.fullmatch(r"([^:\x00-\x1f]+):(/[^:\x00-\x1f]*)(?::(ro|rw))?", read_text(value).strip())
    if not match:
        raise SpecError(f"{shown(value)} is not a volume. {_FORMS}")
    source, target, mode = match[1], _normal(match[2]), match[3]
    if target == "/":
        raise SpecError("A volume can't take the place of the container's root. Give a folder in it.")
    if source.startswith("/"):
        return Volume("host", _normal(source), target, mode == "ro")
    if source.startswith(("~", "$")):
        raise SpecError(f"Stoker substitutes nothing in {shown(source)}. Give the whole path on the server.")
    if re.fullmatch(f"(?:{EMPTY})?{_NAME}", source, re.ASCII):
        return Volume("empty" if source.startswith(EMPTY) else "named", source, target, mode == "ro")
    if mode == "rw":
        raise SpecError(
            f"{shown(source)} comes from the project's snapshot, which can't be written to. For files that are to "
            "last, give a whole path on the server or a volume's name."
        )
    return Volume("project", inside_project(source), target, True)


def _normal(path: str) -> str:
    return "/" + posixpath.normpath(path).lstrip("/")
