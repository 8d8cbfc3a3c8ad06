"""Text on its way to the terminal."""

import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Annotated, NoReturn, TextIO

import typer

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, with more detail.")]


def printable(text: str) -> str:
    """A model's output may quote its callers, who must not be able to drive the owner's terminal."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", _COLOUR.sub("", text))


def say(text: str) -> None:
    print(printable(text), flush=True)


def note(text: str) -> None:
    """On standard error, so that it never ends up in a pipe."""
    write(sys.stderr, printable(text) + "\n")


def write(stream: TextIO, text: str) -> None:
    with suppress(OSError):  # a closed terminal or a full disk is no reason for a server to stop answering
        stream.write(text)
        stream.flush()


def fail(message: object) -> NoReturn:
    note(f"Error: {message}")
    raise typer.Exit(1)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=asdict))


def print_table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [
        [" ".join(printable("-" if cell in (None, "") else str(cell)).split()) for cell in row]
        for row in (heading, *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    print("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


def print_facts(facts: Mapping[str, object]) -> None:
    """Those that are empty are left out."""
    for label, value in facts.items():
        if value:
            say(f"{label:12}{value}")


def short_id(card: str) -> str:
    """A UUID is known by its start. Other ids, such as a pool's, differ only at their end."""
    return card[:12] if card.startswith("GPU-") else card


def local_time(iso_time: str) -> str:
    from datetime import datetime

    return f"{datetime.fromisoformat(iso_time).astimezone():%Y-%m-%d %H:%M:%S}"
