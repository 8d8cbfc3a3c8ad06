"""The commands' way to the server."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from stoker.cli.text import fail
from stoker.client.errors import StokerError

if TYPE_CHECKING:
    from stoker.client.client import Client


@contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        yield
    except StokerError as error:
        fail(error)


@contextmanager
def connected() -> Iterator["Client"]:
    from stoker.client.client import Client

    with reporting_errors():
        yield Client()


@contextmanager
def connected_or_started() -> Iterator["Client"]:
    """For what comes before a first apply."""
    from stoker.cli.background import running_server
    from stoker.client.client import Client

    with reporting_errors(), running_server(is_needed_afterwards=True) as server:
        yield Client._over(server)


def complete_name(incomplete: str) -> list[str]:
    from stoker.client.client import Client

    with suppress(StokerError):
        return [workload.name for workload in Client().workloads() if workload.name.startswith(incomplete)]
    return []


Name = Annotated[str, typer.Argument(metavar="NAME", autocompletion=complete_name)]
