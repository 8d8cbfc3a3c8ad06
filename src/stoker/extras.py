"""The packages of Stoker's extras, and the command that adds them to this installation."""

import importlib.util
import shlex
import sys
from importlib import metadata

from packaging.requirements import Requirement

IMAGE_BUILDER = "stoker build"  # the INSTALLER of the copy in an image, to which nothing can be added


def packages_of(extra: str) -> list[Requirement]:
    """Without those of the base install."""
    packages = []
    for need in map(Requirement, metadata.requires("stoker") or ()):
        marker, need.marker = need.marker, None
        if marker and marker.evaluate({"extra": extra}) and not marker.evaluate({"extra": ""}):
            packages.append(need)
    return packages


def how_to_install(*extras: str) -> str:
    """A sentence for a message.

    The command names the packages and this Python, so it is right for a wheel, a git URL and a clone, in any shell.
    `stoker[EXTRA]` could fetch a stranger's package of that name.
    """
    if metadata.distribution("stoker").read_text("INSTALLER") == IMAGE_BUILDER:
        return f"Build the runtime image with `--extra {','.join(extras)}`."
    has_pip = importlib.util.find_spec("pip")  # uv and pipx make environments without it
    installer = ["pip", "install"] if has_pip else ["uv", "pip", "install", "--python", sys.executable]
    packages = dict.fromkeys(str(need) for extra in extras for need in packages_of(extra))
    return f"To add the extra {','.join(extras)}, run `{shlex.join([sys.executable, '-m', *installer, *packages])}`."
