"""Options, and what is said when one is misused."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import typer

from stoker.cli.text import note
from stoker.spec.errors import SpecError

_T = TypeVar("_T")


def option(metavar: str, description: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=description)


def parsed(name: str, parse: Callable[[str], _T], text: str) -> _T:
    """The value of the option or argument with that name."""
    try:
        return parse(text)
    except SpecError as error:
        raise typer.BadParameter(str(error), param_hint=name) from None


def misused(message: object) -> NoReturn:
    """For a message that says it all, with no line of usage before it."""
    note(f"Error: {message}")
    raise typer.Exit(2)
