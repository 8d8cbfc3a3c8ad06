"""`stoker notify`."""

import typer

from stoker.cli.connect import connected
from stoker.cli.text import AsJson, note, print_json, say

notify = typer.Typer(help="Webhooks that hear of budgets, failures, idle spend and expiry.", no_args_is_help=True)


@notify.command("test")
def try_webhooks(as_json: AsJson = False) -> None:
    """Have the server post a message to each webhook, and show their answers."""
    with connected() as client:
        if not as_json:
            note("Posting to each webhook...")
        answers = client.test_webhooks()
    if as_json:
        print_json(answers)
    else:
        for answer in answers:
            say(
                f"{answer.webhook} "
                + (f"failed. {answer.problem}" if answer.problem else f"took it ({answer.status}).")
            )
    raise typer.Exit(int(any(answer.problem for answer in answers)))
