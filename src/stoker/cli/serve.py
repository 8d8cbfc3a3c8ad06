"""`stoker serve`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from stoker.cli.text import fail
from stoker.spec.endpoint import Dtype, EndpointSpec, KernelChoice, Task, Wake, parse_gpu, parse_name
from stoker.spec.errors import SpecError
from stoker.spec.model import FORMS, default_name, parse_model
from stoker.spec.units import parse_duration

_T = TypeVar("_T")


def serve(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=f"{FORMS}.")],
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The endpoint's name. By default, the model's.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65_535, metavar="N", help="On 127.0.0.1; 0 for any free one.")] = 8750,
    sleep_after: Annotated[
        str, typer.Option(metavar="TIME", help="Idle time before it sleeps: 90s, 1h30m or never.")
    ] = "10m",
    threads: Annotated[
        int | None, typer.Option(min=1, max=1024, metavar="N", help="CPU threads. By default, one for each core.")
    ] = None,
    gpu: Annotated[
        str, typer.Option(metavar="auto|N|SIZE", help="Whole cards (0 for the CPU), or a share of one, such as 2GiB.")
    ] = "auto",
    files: Annotated[
        str | None, typer.Option(metavar="PATH", help="What your model's load() is given. By default, its folder.")
    ] = None,
    env: Annotated[
        list[str] | None, typer.Option(metavar="NAME[=VALUE]", help="A variable for the model; NAME passes yours on.")
    ] = None,
    task: Annotated[Task | None, typer.Option(help="For a Hugging Face model that does not tell its own.")] = None,
    dtype: Annotated[Dtype | None, typer.Option(help="For a Hugging Face model. By default, as it was saved.")] = None,
    trust_remote_code: Annotated[
        bool, typer.Option("--trust-remote-code", help="Let a Hugging Face model run Python code of its own.")
    ] = False,
    kernel: Annotated[
        KernelChoice, typer.Option(help="auto tries a faster CPU kernel, and keeps it if it proves itself.")
    ] = KernelChoice.AUTO,
    wake: Annotated[Wake, typer.Option(help="spawn is slow, but holds no host memory while asleep.")] = Wake.FORK,
    hold_timeout: Annotated[
        str, typer.Option(metavar="TIME", help="How long a request may wait for its turn.")
    ] = "60s",
    predict_timeout: Annotated[
        str, typer.Option(metavar="TIME", help="A model that is silent for this long is replaced.")
    ] = "60s",
    start_timeout: Annotated[str, typer.Option(metavar="TIME", help="How long the model may take to load.")] = "10m",
) -> None:
    """Serve one model at a fixed address, in the foreground."""
    reference = _parsed(parse_model, model, "MODEL")
    try:
        spec = EndpointSpec(
            name=default_name(reference) if name is None else _parsed(parse_name, name, "--name"),
            model=reference,
            folder=Path.cwd(),
            gpu=_parsed(parse_gpu, gpu, "--gpu"),
            files=files,
            env=dict(_parsed(_variable, entry, "--env") for entry in env or []),
            threads=threads,
            wake=wake,
            sleep_after=_parsed(parse_duration, sleep_after, "--sleep-after"),
            hold_timeout=_parsed(parse_duration, hold_timeout, "--hold-timeout"),
            predict_timeout=_parsed(parse_duration, predict_timeout, "--predict-timeout"),
            start_timeout=_parsed(parse_duration, start_timeout, "--start-timeout"),
            task=task,
            dtype=dtype,
            kernel=kernel,
            trust_remote_code=trust_remote_code,
        )
    except SpecError as error:
        raise typer.BadParameter(str(error)) from None

    from stoker import server
    from stoker.cli.terminal import Terminal
    from stoker.home import HomeInUse

    terminal = Terminal(spec)
    try:
        served = server.serve(spec, port, terminal, terminal.ready)
    except (HomeInUse, server.CannotListen) as error:
        fail(error)
    except OSError as error:
        fail(f"{error}. Stoker keeps its state in STOKER_HOME, which must be a folder that you can write to.")
    raise typer.Exit(0 if served else 1)


def _parsed(parse: Callable[[str], _T], text: str, option: str) -> _T:
    try:
        return parse(text)
    except SpecError as error:
        raise typer.BadParameter(str(error), param_hint=option) from None


def _variable(entry: str) -> tuple[str, str]:
    name, equals, value = entry.partition("=")
    if not equals and name not in os.environ:
        raise SpecError(f"{name} is not set here, so there is nothing to pass on. Write {name}=VALUE.")
    return name, value if equals else os.environ[name]
