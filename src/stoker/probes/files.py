"""Small text files that the user names."""

from pathlib import Path

from stoker.host.envs.files import read_text
from stoker.spec.errors import SpecError


def read_lines(path: Path) -> list[str]:
    try:
        path.stat()
    except (OSError, ValueError):
        raise SpecError(f"{path} does not exist. Check the path.") from None
    if path.is_dir() or path.is_char_device():
        raise SpecError(f"{path} is not a file. Name a text file.")
    return read_text(path).replace("\xa0", " ").split("\n")
