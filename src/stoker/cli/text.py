"""Text on its way to the terminal."""

import re
import sys
from typing import NoReturn

import typer

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """A model's output may quote its callers, who must not be able to drive the owner's terminal."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", _COLOUR.sub("", text))


def fail(message: object) -> NoReturn:
    print(f"Error: {printable(str(message))}", file=sys.stderr)
    raise typer.Exit(1)
