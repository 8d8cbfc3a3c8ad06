"""`stoker server`, with `stop`, `status` and `unit`."""

import errno
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stoker.cli.connect import reporting_errors
from stoker.cli.quick import uncollected
from stoker.cli.text import fail, note, printable, say, write
from stoker.core.wording import listed
from stoker.spec.errors import SpecError
from stoker.spec.gpu import parse_simulated
from stoker.spec.units import parse_size

if TYPE_CHECKING:
    from stoker.server.settings import Settings

server = typer.Typer(invoke_without_command=True)


def _option(metavar: str, description: str, check: Callable[[str], object] = str) -> Any:
    def checked(text: str | None) -> str | None:
        try:
            if text:
                check(text)
        except SpecError as error:
            raise typer.BadParameter(str(error)) from None
        return text

    return typer.Option(metavar=metavar, help=description, callback=checked, show_default=False)


def _check_url(text: str) -> None:
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./~-]*)?", text, re.ASCII):
        raise SpecError(f"{text!r} is not an address. Write it as https://models.example.com.")


def _check_notebook_url(text: str) -> None:
    if "{port}" not in text or not re.fullmatch(r"https?://[\w.:\[\]-]+", text.replace("{port}", "1"), re.ASCII):
        raise SpecError(f"{text!r} is not an origin with {{port}} in it. Write it as https://nb-{{port}}.example.com.")


def _check_switch(text: str) -> None:
    if text not in ("on", "off"):
        raise SpecError(f"{text!r} is neither on nor off.")


def _check_log_format(text: str) -> None:
    if text not in ("text", "json"):
        raise SpecError(f"{text!r} is neither text nor json.")


LogFormat = Annotated[str | None, _option("text|json", "json prints one object a line.", _check_log_format)]


def _port(description: str) -> Any:
    return typer.Option(min=0, max=65_535, metavar="N", help=f"{description} 0 takes any free one.", show_default=False)


@server.callback()
def run(
    context: typer.Context,
    host: Annotated[str | None, _option("HOST", "127.0.0.1 at first. On any other, callers need a token.")] = None,
    port: Annotated[int | None, _port("The gateway's, 8750 at first.")] = None,
    api_port: Annotated[int | None, _port("The control API's, 8751 at first.")] = None,
    url: Annotated[str | None, _option("URL", "The gateway's address as callers know it.", _check_url)] = None,
    notebook_url: Annotated[
        str | None, _option("URL", "A notebook's, as in https://nb-{port}.example.com.", _check_notebook_url)
    ] = None,
    tls_cert: Annotated[str | None, _option("FILE", "A PEM certificate, for both ports.")] = None,
    tls_key: Annotated[str | None, _option("FILE", "Its key.")] = None,
    simulate_gpus: Annotated[
        str | None, _option("CARDS", "Place on made-up cards, such as 2xL4, and compute on the CPU.", parse_simulated)
    ] = None,
    template_memory: Annotated[
        str | None, _option("SIZE", "Host memory for sleeping models. At first, half.", parse_size)
    ] = None,
    disk_budget: Annotated[
        str | None, _option("SIZE", "For snapshots and caches. 100GiB at first.", parse_size)
    ] = None,
    local_pool: Annotated[
        str | None, _option("on|off", "Whether workloads may run on this machine. On at first.", _check_switch)
    ] = None,
    log_format: LogFormat = None,
    background: Annotated[bool, typer.Option("--background", help="Detach from this terminal.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", help="Print no events; `stoker events` has them.")] = False,
) -> None:
    """Run the server. Options that are left out keep their last values, except --simulate-gpus; '' resets one."""
    from stoker.home import Home
    from stoker.server.settings import Settings, remembered

    given: dict[str, Any] = {
        "host": host,
        "port": port,
        "api_port": api_port,
        "url": url,
        "notebook_url": notebook_url,
        "local_pool": local_pool,
        "log_format": log_format,
        "tls_cert": tls_cert and os.path.abspath(tls_cert),
        "tls_key": tls_key and os.path.abspath(tls_key),
        "template_memory": template_memory,
        "disk_budget": disk_budget,
        "simulate_gpus": simulate_gpus,
    }
    given = {
        key: getattr(Settings(), key) if value == "" else value for key, value in given.items() if value is not None
    }
    home = Home()
    with ExitStack() as logging, _reporting_problems():
        context.obj = settings = replace(remembered(home), **given)
        if context.invoked_subcommand:
            return
        settings = replace(settings, simulate_gpus=simulate_gpus or None)
        if background:
            _start_in_the_background(settings)
            return
        with uncollected():
            from stoker.cli.json_log import JsonLog
            from stoker.cli.terminal import ServerTerminal
            from stoker.server import lasting

        is_json = settings.log_format == "json"
        display = logging.enter_context(JsonLog(quiet).taking_everything()) if is_json else ServerTerminal(quiet)
        lasting.serve(home, settings, display, lambda text: write(sys.stdout, f"{printable(text)}\n"))


@server.command()
def stop(
    keep_containers: Annotated[
        bool, typer.Option("--keep-containers", help="Leave them running, for the next server to adopt.")
    ] = False,
) -> None:
    """Stop this machine's server once its requests are answered. All that was applied comes back with it."""
    from stoker.cli import background
    from stoker.home import Home

    with reporting_errors():
        running = background.running_runs(Home())
        has_stopped = background.stop(Home(), keep_containers)
        say("The server has stopped." if has_stopped else f"No server is running in {Home().path}.")
    if running:
        note(f"These go on without it, and keep their cards: {listed(running)}. `stoker server` takes them up again.")
    if (Home().path / "places").is_dir():
        _tell_what_still_bills()
    if not (has_stopped or keep_containers) and Home().database.exists():
        from stoker.server.leftovers import remove_containers

        with _reporting_problems():
            if names := remove_containers(Home(), note):
                say(f"Removed the containers that it had left running, of {', '.join(names)}.")


@server.command()
def status(context: typer.Context) -> None:
    """Say whether this machine's server is running, and with which options. Exits with 1 if it is not."""
    from stoker.home import Home

    address = Home().find_server()
    say(f"Running, with its control API at {address.url}." if address else "Not running.")
    say(f"Home: {Home().path}\nOptions: {' '.join(word for word in context.obj.arguments() if word[-1] != '=')}")
    raise typer.Exit(address is None)


@server.command()
def unit(context: typer.Context) -> None:
    """Print a systemd unit that runs the server as it is set up now."""
    from stoker.home import Home
    from stoker.server.systemd import unit_file

    print(unit_file(Home(), context.obj), end="")
    note("Save it as /etc/systemd/system/stoker.service. Then: stoker server stop; sudo systemctl enable --now stoker")


def _tell_what_still_bills() -> None:
    from stoker.cli.machines import roughly
    from stoker.home import Home
    from stoker.pools.machines.rented.records import left_running
    from stoker.pools.platforms.databricks.records import still_billing as on_databricks
    from stoker.pools.platforms.sagemaker.records import still_billing as on_sagemaker
    from stoker.pools.platforms.vertex.records import still_billing as on_vertex

    for pool, lease_until in left_running(Home().storage).items():
        if (left := lease_until - time.time()) > 0:
            note(f"The VM of pool {pool} is left running, and billed. It powers itself off in {roughly(left)}.")
    for still_billing in (on_sagemaker, on_vertex, on_databricks):
        for line in still_billing(Home().storage):
            note(line)


def _start_in_the_background(settings: "Settings") -> None:
    from stoker.cli import background
    from stoker.home import Home

    home = Home()
    with reporting_errors():
        if home.is_claimed() or not background.start(home, settings):
            fail(f"A Stoker server is already using {home.path}. `stoker server stop` stops it.")
        background.say_started(home)


@contextmanager
def _reporting_problems() -> Iterator[None]:
    from stoker.home import Home, HomeInUse
    from stoker.store.schema import StoreError

    try:
        yield
    except (HomeInUse, SpecError, StoreError) as error:
        fail(error)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            fail(f"{error.strerror}. Free some room on the disk that holds {Home().path}.")
        fail(f"{error}. Stoker keeps its state in STOKER_HOME, which must be a folder that you can write to.")
