"""`stoker run` and `stoker attach`."""

import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from stoker.cli.connect import connected, reporting_errors
from stoker.cli.options import option
from stoker.cli.progress import Progress
from stoker.cli.quick import COMMAND_LINE
from stoker.cli.runs import RunName, ending_of
from stoker.cli.text import note, print_json, say
from stoker.cli.trials import print_trials

if TYPE_CHECKING:
    from stoker.cli.attending import Attendant
    from stoker.client.client import Client
    from stoker.views import Run

_INTERRUPTED = 130
_LINES_ON_ATTACHING = 200
_TRIALS_AT_THE_END = 5


def run(
    context: typer.Context,
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME | -- COMMAND...]", help="A job or a pipeline.", show_default=False),
    ] = None,
    gpu: Annotated[str | None, option("CARDS", "Such as 1, 2GiB or A100:2. By default, none.")] = None,
    ranks: Annotated[str | None, option("N", "For a command: PyTorch processes, each with --gpu.")] = None,
    param: Annotated[list[str] | None, option("NAME=VALUE", "A parameter's value.", "--param", "-p")] = None,
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Print the run's label, and don't wait.")] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Carry on from the latest run, or one like NAME#12.")
    ] = False,
    file: Annotated[str | None, option("FILE", "Where NAME is. By default, stoker.yaml.", "--file", "-f")] = None,
    name: Annotated[str | None, option("NAME", "For a command. By default, its script's.")] = None,
    pool: Annotated[str | None, option("POOL", "Where it runs.")] = None,
    image: Annotated[str | None, option("IMAGE", "Run in a container.")] = None,
    requirements: Annotated[str | None, option("FILE", "Run in an environment of its own.")] = None,
    env: Annotated[list[str] | None, option("NAME[=VALUE]", "A variable; by default, yours.", "--env", "-e")] = None,
    secret: Annotated[list[str] | None, option("NAME", "A secret to set as a variable.")] = None,
    timeout: Annotated[str | None, option("TIME", "How long each attempt may run.")] = None,
    retries: Annotated[str | None, option("N", "Further attempts after a failure.")] = None,
    priority: Annotated[str | None, option("N", "From -100 to 100. Each point counts as an hour in the queue.")] = None,
    preemptible: Annotated[bool, typer.Option("--preemptible", help="It may be stopped and queued again.")] = False,
    skip_checks: Annotated[
        bool, typer.Option("--skip-checks", help="Go ahead even if the build seems not to suit any card.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="With --detach, print the run as JSON.")] = False,
) -> None:
    """Queue a job, a pipeline or a command, follow it, and exit with its code. Options overrule the file."""
    command: list[str] = context.meta[COMMAND_LINE]
    for_commands = {"--name": name, "--ranks": ranks}
    _check_usage(list(names or ()), command, image, for_commands, {"--resume": resume, "--file": file})
    if as_json and not detach:
        raise typer.BadParameter("It goes with --detach. `stoker show RUN --json` has a result.", param_hint="--json")
    keys = {"gpu": gpu, "pool": pool, "image": image, "requirements": requirements, "timeout": timeout}
    keys |= {"retries": retries, "priority": priority, "distributed": ranks}
    overrides: dict[str, Any] = {key: value for key, value in keys.items() if value is not None}
    overrides |= {"preemptible": True} if preemptible else {}
    overrides |= {"secrets": list(secret)} if secret else {}
    overrides |= {"env": _pairs(env, "--env", dict(os.environ))} if env else {}
    wishes = {"overrides": overrides, "parameters": _pairs(param or [], "--param", {}), "skip_checks": skip_checks}

    from stoker.cli.background import running_server
    from stoker.client import submitting

    with reporting_errors():
        path = Path(file) if file else None
        if not resume:  # a file's mistakes need no server
            order = submitting.of_a_name(names[0], path) if names else submitting.of_a_command(command, name)
        with running_server(is_needed_afterwards=True) as server:
            if resume and names:
                with connected() as client:
                    earlier = client.run(names[0])
                order, wishes = submitting.of_a_name(earlier.name, path), wishes | {"resumes": earlier.id}
            with Progress() as progress:
                answer = submitting.submit(server, order, wishes, progress.bytes)
        from stoker.client.client import Client, as_view  # only now, while the run is starting
        from stoker.views import Run

        client, submitted = Client._over(server), as_view(answer, Run)
        if submitted.notice:
            note(f"{submitted.label} {submitted.notice}.")
        if detach:
            print_json(submitted) if as_json else say(submitted.label)
        else:
            _see_through(client, submitted)


def attach(run: RunName) -> None:
    """Follow a run, and exit with its code. Ctrl-C leaves it running."""
    from stoker.cli.attending import Attendant

    with connected() as client:
        found = client.run(run)
        try:
            _finish(Attendant(client, found, _LINES_ON_ATTACHING))
        except KeyboardInterrupt:
            _leave(found)


def _check_usage(
    names: list[str], command: list[str], image: str | None, for_commands: dict[str, Any], for_names: dict[str, Any]
) -> None:
    if len(names) > 1:
        raise typer.BadParameter(f"Put -- before a command, as in `stoker run --gpu 1 -- {names[0]} ...`.")
    if bool(names) == bool(command) and not (image and not names):
        raise typer.BadParameter("Give the name of a job or a pipeline, or else -- and a command.")
    for flag in (flag for flag, value in (for_commands if names else for_names).items() if value):
        raise typer.BadParameter(f"It goes only with {'a command' if names else 'a NAME'}.", param_hint=flag)


def _pairs(texts: list[str], flag: str, defaults: dict[str, str]) -> dict[str, str]:
    pairs = {}
    for name, sign, value in (text.partition("=") for text in texts):
        if not sign and name not in defaults:
            raise typer.BadParameter(f"Write {name[:100]}=VALUE.", param_hint=flag)
        pairs[name] = value if sign else defaults[name]
    return pairs


def _see_through(client: "Client", submitted: "Run") -> None:
    """A closed terminal leaves the run going. A CI job that is cancelled takes it along."""
    from stoker.cli.attending import Attendant

    attendant, earlier = Attendant(client, submitted), signal.signal(signal.SIGTERM, _on_termination)
    try:
        try:
            _finish(attendant)
        except KeyboardInterrupt as interruption:
            if sys.stdin.isatty() and not interruption.args and not _agrees(f"\nCancel {submitted.label}?"):
                _leave(submitted)
        attendant.client.cancel(submitted.id)
        _finish(attendant)
    except KeyboardInterrupt:
        note(f"`stoker attach {submitted.label}` shows what has become of it.")
        raise typer.Exit(_INTERRUPTED) from None
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _on_termination(*_: object) -> NoReturn:
    raise KeyboardInterrupt("terminated")


def _agrees(question: str) -> bool:
    try:
        return typer.confirm(question, err=True)
    except typer.Abort:
        return False


def _finish(attendant: "Attendant") -> NoReturn:
    ended = attendant.follow()
    if ended.kind == "sweep" and ended.parts:
        print_trials(ended, _TRIALS_AT_THE_END)
    note(ending_of(ended))
    raise typer.Exit(ended.exit_code or 0)


def _leave(run: "Run") -> NoReturn:
    note(f"\n{run.label} goes on. `stoker attach {run.label}` follows it, and `stoker cancel {run.label}` ends it.")
    raise typer.Exit(_INTERRUPTED)
