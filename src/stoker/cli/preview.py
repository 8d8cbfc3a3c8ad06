"""`stoker preview`."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stoker.cli.apply import SkipChecks, report, waiting_text
from stoker.cli.connect import reporting_errors
from stoker.cli.options import parsed
from stoker.cli.progress import Progress
from stoker.cli.text import fail, note, say
from stoker.client.errors import StokerError
from stoker.spec.errors import SpecError
from stoker.spec.names import VARIABLE_PATTERN, parse_name

if TYPE_CHECKING:
    from stoker.client.client import Client
    from stoker.client.previewing import Wanted


def preview(
    endpoint: Annotated[str, typer.Argument(metavar="ENDPOINT", help="As it is named in stoker.yaml.")],
    given_id: Annotated[
        str, typer.Option("--id", metavar="TEXT", help="Tells this preview from others: pr-123, or any branch's name.")
    ],
    expires: Annotated[str, typer.Option(metavar="TIME", help="How long it lasts from now.")] = "2d",
    secret: Annotated[
        list[str] | None, typer.Option(metavar="NAME=OTHER", help="Use the secret OTHER where the file names NAME.")
    ] = None,
    file: Annotated[Path, typer.Option("--file", metavar="FILE", help="Where it is defined.")] = Path("stoker.yaml"),
    skip_checks: SkipChecks = False,
    remove: Annotated[bool, typer.Option("--remove", help="Remove it now. This reads no file.")] = False,
) -> None:
    """Give a pull request an endpoint of its own that sleeps and expires. Prints its address."""
    from stoker.client.previewing import Wanted, remove_preview
    from stoker.core.endpoints.previews import name_for_id
    from stoker.spec.runs.pipeline_step import parse_lifetime

    parsed("ENDPOINT", parse_name, endpoint)
    parsed("--expires", parse_lifetime, expires)
    name = parsed("--id", lambda text: name_for_id(endpoint, text), given_id)
    secrets = dict(parsed("--secret", _parse_pair, each) for each in secret or ())
    with reporting_errors():
        client = _connect()
        if not remove:
            _bring_up(client, file, Wanted(endpoint, given_id, expires, secrets, skip_checks), name)
        elif remove_preview(client, endpoint, given_id):
            note(f"Removed {name}.")
        else:
            note(f"There is no preview {name}, so nothing was removed.")


def _bring_up(client: "Client", file: Path, wanted: "Wanted", name: str) -> None:
    from stoker.client.following import outcomes
    from stoker.client.previewing import PreviewSubmission

    with Progress() as progress:
        plan = PreviewSubmission(file, wanted, progress.bytes).send(client, dry_run=False, canary=None)
        progress.clear()
        for remark in (*plan.prices, *plan.notes):
            note(remark)
        (outcome,) = outcomes(client, plan, lambda open_: progress.status(waiting_text(open_[0])))
    workload = next((each for each in client.workloads() if each.name == name), None)
    if workload is None:
        fail(f"{name} was removed before it was ready, or its {wanted.expires} ran out. Give a longer --expires.")
    if outcome.has_failed:
        report(outcome)
        raise typer.Exit(1)
    # An apply may leave its change for later, but CI would go on to test the push before, or nothing.
    if workload.state == "stopped":
        fail(f"{name} was stopped by hand, so this push is stored but not served. Run `stoker start {name}`.")
    if workload.rollout:
        fail(f"This push is not served yet. {name}: {outcome.text}")
    note(f"{name}: {outcome.text}")
    note(f"It expires at {workload.expires_at}.")
    say(workload.url or "")


def _connect() -> "Client":
    """No server is started, since one on a CI machine would go with the job."""
    from stoker.client.client import Client

    try:
        client = Client()
        client.server()
    except StokerError as error:
        if error.code == "no_server":
            fail("There is no server to put a preview on. Set STOKER_URL and STOKER_TOKEN, or run `stoker server`.")
        if error.code == "unauthorized" and os.environ.get("STOKER_TOKEN") == "":
            fail("STOKER_TOKEN is empty. CI gives no secrets to a pull request from a fork, so that has no preview.")
        if error.code == "unauthorized" and "STOKER_URL" in os.environ and "STOKER_TOKEN" not in os.environ:
            fail("STOKER_TOKEN is not set. Give it a member's token, from `stoker token create ci`.")
        raise
    return client


def _parse_pair(text: str) -> tuple[str, str]:
    """What follows the sign is never quoted, since it may be a value given by mistake."""
    name, _, other = text.partition("=")
    if not all(re.fullmatch(VARIABLE_PATTERN, each) for each in (name, other)):
        raise SpecError("Give two secrets' names, and no value, as in API_KEY=TEST_API_KEY.")
    return name, other
