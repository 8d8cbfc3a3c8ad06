"""`stoker exec`."""

from typing import Annotated

import typer

from stoker.cli.connect import Name, connected
from stoker.cli.text import note


def execute(
    name: Name,
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="By default, sh.", show_default=False)
    ] = None,
    container: Annotated[
        str | None, typer.Option("--container", "-c", metavar="NAME", help="Which of a group's containers.")
    ] = None,
) -> None:
    """Run a command in an endpoint's container, or beside its command. Exits with that command's code."""
    from stoker.client import executing

    with connected() as client:
        if client.workload(name).state == "sleeping":
            note(f"Waking {name}.")
        raise typer.Exit(executing.execute(client, name, command or ["sh"], container))
