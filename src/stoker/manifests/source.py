"""A manifest's text, from a file, a pipe or standard input."""

import sys
from pathlib import Path

from stoker.spec.errors import SpecError
from stoker.spec.reading.source import as_text

MOST_BYTES = 32 * 2**20
STANDARD_INPUT = Path("-")


def read_text(path: Path) -> str:
    return as_text(read_content(path))


def read_content(path: Path) -> bytes:
    try:
        if path == STANDARD_INPUT:
            content = sys.stdin.buffer.read(MOST_BYTES + 1) if sys.stdin else b""
        else:
            with open(path, "rb") as file:
                content = file.read(MOST_BYTES + 1)
    except FileNotFoundError:
        raise SpecError("It does not exist. Check the path.") from None
    except OSError as error:
        raise SpecError(f"It can't be read: {error.strerror}. Check the path and its permissions.") from None
    if len(content) > MOST_BYTES:
        raise SpecError(f"It is larger than the limit of {MOST_BYTES >> 20} MiB. Split it into several files.")
    return content
