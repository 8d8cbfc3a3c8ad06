"""`stoker notebook`."""

import time
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stoker.cli.connect import complete_name, connected_or_started
from stoker.cli.options import option
from stoker.cli.progress import Progress
from stoker.cli.text import AsJson, fail, note, print_json, say

if TYPE_CHECKING:
    from stoker.views import Workload


def notebook(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[NAME]", help="By default, your own.", autocompletion=complete_name, show_default=False
        ),
    ] = None,
    gpu: Annotated[str | None, option("CARDS", "Such as 1, 2GiB or A100:2. By default, none.")] = None,
    pool: Annotated[str | None, option("POOL", "Where it runs.")] = None,
    image: Annotated[str | None, option("IMAGE", "Run in a container that has JupyterLab.")] = None,
    requirements: Annotated[str | None, option("FILE", "Run in an environment of its own.")] = None,
    sleep_after: Annotated[str | None, option("TIME", "Idle time before it sleeps. By default, 30m.")] = None,
    schedule: Annotated[str | None, option("HOURS", "Such as 'Mon-Fri 08:00-18:00 Europe/Berlin'.")] = None,
    expires: Annotated[
        str | None, option("TIME", "Remove it after this long. Its files are kept, except on Databricks.")
    ] = None,
    port: Annotated[list[str] | None, option("N", "Another server's, such as TensorBoard's 6006.")] = None,
    as_json: AsJson = False,
) -> None:
    """Start your JupyterLab, and print its address with its token. Options replace all of its earlier ones."""
    keys: dict[str, Any] = {"gpu": gpu, "pool": pool, "image": image, "requirements": requirements}
    keys |= {"sleep_after": sleep_after, "schedule": schedule, "expires": expires, "ports": port or None}
    from stoker.client import notebooks

    progress, opened = Progress(), None
    with connected_or_started() as client:
        name = notebooks.own_name(client.server().holder) if name is None else name
        try:
            news = notebooks.define(client, name, {k: v for k, v in keys.items() if v is not None}, progress.bytes)
            progress.clear()
            for line in news:
                note(line)
            opened = client.open_notebook(name)
            workload = client.wait(name, partial(_show, progress))
        except KeyboardInterrupt:
            progress.clear()
            if opened:
                note(f"The server goes on starting {name}. Its page says what it waits for: {opened.url}")
            raise
        finally:
            progress.clear()
    if as_json:
        print_json({**asdict(workload), **asdict(opened)})
    if workload.state == "failed":
        for line in workload.output:
            note(f"{name} | {line}")
        fail(f"{name} failed: {workload.detail}")
    if not as_json:
        note(_state_of(workload))
        say(opened.url)
    raise typer.Exit(workload.is_blocked)


def _show(progress: Progress, workload: "Workload") -> None:
    progress.status(f"{workload.name}: {workload.detail}")
    time.sleep(0.1)  # it may wait for hours


def _state_of(workload: "Workload") -> str:
    name, cards = workload.name, f" on {', '.join(workload.gpus)}" * bool(workload.gpus)
    if workload.state == "closed" and workload.opens_at:  # a spent budget closes it too
        return f"{name} is closed until {workload.opens_at}. `stoker start {name}` opens it now."
    return f"{name} is {workload.state}{cards}{f': {workload.detail}' * bool(workload.detail)}"
