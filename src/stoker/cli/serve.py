"""`stoker serve`."""

import os
from contextlib import nullcontext
from typing import Annotated

import typer

from stoker.cli.apply import SkipChecks
from stoker.cli.quick import uncollected
from stoker.cli.server import LogFormat
from stoker.cli.text import fail
from stoker.spec.choices import Dtype, KernelChoice, Task, Wake
from stoker.spec.errors import Mistakes, SpecError
from stoker.spec.model import FORMS, default_name, parse_model
from stoker.spec.names import parse_name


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
    log_format: LogFormat = None,
    skip_checks: SkipChecks = False,
) -> None:
    """Serve one model at a fixed address, in the foreground."""
    from stoker.cli.terminal import ServeTerminal, as_options
    from stoker.spec.project import parse_endpoint

    keys = {
        "model": model,
        "gpu": gpu,
        "files": files,
        "env": dict(map(_variable, env or [])),
        "threads": threads,
        "wake": wake,
        "task": task,
        "dtype": dtype,
        "kernel": kernel,
        "trust_remote_code": trust_remote_code,
        "sleep_after": sleep_after,
        "hold_timeout": hold_timeout,
        "predict_timeout": predict_timeout,
        "start_timeout": start_timeout,
    }
    document = {key: str(value) if isinstance(value, str) else value for key, value in keys.items()}
    try:
        spec = parse_endpoint(document)
        name = default_name(parse_model(model)) if name is None else parse_name(name)
    except Mistakes as error:
        mistake = error.mistakes[0]
        key = str(mistake.path[0]) if mistake.path else "model"
        hint = "MODEL" if key == "model" else f"--{key.replace('_', '-')}"
        raise typer.BadParameter(as_options(mistake.message), param_hint=hint) from None
    except SpecError as error:
        raise typer.BadParameter(str(error), param_hint="--name") from None

    with uncollected():
        from stoker.cli.json_log import JsonLog
        from stoker.home import HomeInUse
        from stoker.server import single

    log = JsonLog(shows_output=True) if log_format == "json" else None
    terminal = log or ServeTerminal(name, spec.sleep_after or 0)
    with log.taking_everything() if log else nullcontext():
        try:
            single.serve(name, document, port, skip_checks, terminal, terminal.ready)
        except single.AlreadyShown:
            raise typer.Exit(1) from None
        except Mistakes as error:
            fail(as_options(" ".join(mistake.message for mistake in error.mistakes)))
        except (HomeInUse, SpecError) as error:
            fail(as_options(str(error)))
        except OSError as error:
            fail(f"{error}. Stoker keeps its state in STOKER_HOME, which must be a folder that you can write to.")


def _variable(entry: str) -> tuple[str, str]:
    name, equals, value = entry.partition("=")
    if not equals and name not in os.environ:
        message = f"{name} is not set here, so there is nothing to pass on. Write {name}=VALUE."
        raise typer.BadParameter(message, param_hint="--env")
    return name, value if equals else os.environ[name]
