"""`stoker start`, `stop`, `restart`, `promote`, `rollback` and `rm`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from stoker.cli.apply import SkipChecks, parse_percent, report, waiting_text
from stoker.cli.connect import Name, complete_name, connected
from stoker.cli.progress import Progress
from stoker.cli.runs import is_a_run
from stoker.cli.text import fail, say
from stoker.spec.errors import SpecError
from stoker.spec.units import parse_duration

if TYPE_CHECKING:
    from stoker.client.client import Client
    from stoker.views import Workload


def _duration(text: str | None) -> str | None:
    try:
        return text if text is None or parse_duration(text) else None
    except SpecError as error:
        raise typer.BadParameter(str(error)) from None


For = Annotated[
    str | None,
    typer.Option("--for", metavar="TIME", callback=_duration, help="By default, until its schedule's next boundary."),
]


def start(name: Name, duration: For = None) -> None:
    """Start an endpoint or a notebook now, even outside its hours. Or resume a cron."""
    _act(lambda client: client.start(name, duration), needs_room=True)


def stop(name: Name, duration: For = None) -> None:
    """Stop an endpoint or a notebook, so that requests do not wake it. Or pause a cron."""
    with connected() as client:
        stopped = _settled(client, client.stop(name, duration))
    if stopped.cron:
        until = stopped.manual_until or f"`stoker start {name}`"
        say(f"{name}: its cron is paused until {until}. A run goes on until `stoker cancel {name}`.")
    else:
        say(f"{name}: {stopped.state} until {stopped.opens_at or f'`stoker start {name}`'}")


def restart(name: Name) -> None:
    """Load a model afresh, with the secrets as they are now. No request is lost."""
    _act(lambda client: client.restart(name))


def promote(
    name: Name,
    percent: Annotated[str, typer.Option(metavar="PERCENT", help="Less than 100 keeps it a canary.")] = "100",
) -> None:
    """Give a canary all of the requests, or another share."""
    share = parse_percent(percent, "--percent", 100)
    _act(lambda client: client.promote(name, share))


def rollback(
    name: Name,
    to: Annotated[int | None, typer.Option(metavar="REVISION", help="By default, the one that served before.")] = None,
    skip_checks: SkipChecks = False,
) -> None:
    """Go back to an earlier revision, or end a canary."""

    def go_back(client: "Client") -> "Workload":
        begun = client.rollback(name, to, skip_checks=skip_checks)
        say(f"{name}: going {client.revisions(name)[-1].note}")
        return begun

    _act(go_back)


def rm(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", autocompletion=complete_name)],
    purge: Annotated[bool, typer.Option("--purge", help="Also remove runs' outputs and notebooks' files.")] = False,
) -> None:
    """Remove workloads, once their requests are answered and their runs are cancelled."""
    with connected() as client:
        known = {workload.name: workload for workload in client.workloads()}
        # Names that the server does not list go first, so that a misspelt one removes no workload.
        for name in sorted(dict.fromkeys(names), key=lambda name: name in known):
            if name in known or not is_a_run(name):
                client.remove(name, purge=purge)
            elif purge:
                client.remove_run(name)
            else:
                fail(f"Removing {client.run(name).label} also removes its output. To do that, add --purge.")
            kept = _kept(known[name]) if name in known and not purge else None
            say(f"{name}: removed" + f". {kept} kept until `stoker rm --purge {name}`." * bool(kept))


def _kept(workload: "Workload") -> str | None:
    if workload.kind == "notebook":
        return "Files on its node are gone. Its terminated cluster is" if workload.loses_files else "Its files are"
    return "Its runs' outputs are" if workload.kind in ("job", "pipeline") else None


def _act(command: Callable[["Client"], "Workload"], needs_room: bool = False) -> None:
    from stoker.client.following import Outcome, outcome_of

    with connected() as client:
        begun = command(client)
        revision = begun.rollout.revision if begun.rollout and not needs_room else None
        settled = _settled(client, begun)
        outcome = outcome_of(settled, revision)
        if needs_room and settled.state == "starting":
            outcome = Outcome(settled.name, f"not running: {settled.detail}", has_failed=True)
        report(outcome)
    raise typer.Exit(outcome.has_failed)


def _settled(client: "Client", workload: "Workload") -> "Workload":
    with Progress() as progress:
        return client.wait(workload.name, lambda latest: progress.status(waiting_text(latest)))
