"""`stoker apply`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stoker.cli.connect import reporting_errors
from stoker.cli.progress import Progress
from stoker.cli.text import AsJson, note, print_json, say

if TYPE_CHECKING:
    from stoker.client.following import Outcome
    from stoker.views import Plan, Workload

_SIGNS = {"create": "+", "update": "~", "remove": "-"}
_MOST_LOGS = 3

SkipChecks = Annotated[
    bool, typer.Option("--skip-checks", help="Go ahead even if the build or the weights seem not to suit any card.")
]


def apply(
    file: Annotated[Path, typer.Argument(metavar="[FILE]", show_default=False)] = Path("stoker.yaml"),
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan, and change nothing.")] = False,
    prune: Annotated[bool, typer.Option("--prune", help="Remove what the project has and the file has not.")] = False,
    canary: Annotated[
        str | None, typer.Option(metavar="PERCENT", help="Send only this share of requests to new revisions.")
    ] = None,
    wait: Annotated[bool, typer.Option(help="Wait until the changes hold or fail.")] = True,
    skip_checks: SkipChecks = False,
    as_json: AsJson = False,
) -> None:
    """Make the server run what stoker.yaml says. Jobs and pipelines are stored, not started."""
    percent = None if canary is None else parse_percent(canary, "--canary", 99)
    from stoker.cli.background import running_server
    from stoker.client.applying import Submission
    from stoker.client.client import Client
    from stoker.client.following import outcomes

    progress, results = Progress(), []
    with reporting_errors():
        try:
            submission = Submission(file, prune, skip_checks, Client, progress.bytes)
            progress.clear()
            with running_server(is_needed_afterwards=not dry_run) as server:
                client = Client._over(server)
                progress.hint("Checking with the server")
                ahead = submission.send(client, True, percent) if submission.may_bill and not dry_run else None
                if ahead:
                    progress.clear()
                    for price in _costs(ahead):
                        (note if as_json else say)(price)
                plan = submission.send(client, dry_run, percent)
        finally:
            progress.clear()
        if not as_json:
            _print_plan(plan, ahead, dry_run)
        try:
            for outcome in outcomes(client, plan, lambda open_: _show(progress, open_)) if wait and not dry_run else ():
                progress.clear()
                results.append(outcome)
                if not as_json:
                    report(outcome, with_output=sum(result.has_failed for result in results) <= _MOST_LOGS)
        except KeyboardInterrupt:
            progress.clear()
            note("The server carries on with the changes. `stoker ls` shows how far they are.")
            raise
    if as_json:
        print_json({**asdict(plan), "outcomes": results})
    raise typer.Exit(any(result.has_failed for result in results))


def parse_percent(text: str, option: str, most: int) -> int:
    digits = text.strip().removesuffix("%")
    if not (digits.isdecimal() and len(digits) < 4 and 0 < int(digits) <= most):
        raise typer.BadParameter(f"Give a whole percentage from 1 to {most}.", param_hint=option)
    return int(digits)


def report(outcome: "Outcome", with_output: bool = True) -> None:
    if not outcome.has_failed:
        say(f"{outcome.name}: {outcome.text}")
        return
    for line in outcome.output if with_output else ():
        note(f"{outcome.name} | {line}")
    note(f"Error: {outcome.name}: {outcome.text}")
    if outcome.output and not with_output:
        note(f"`stoker logs {outcome.name}` has its output.")
    if "FileNotFoundError" in outcome.text:
        note("A model runs in a snapshot, which leaves out what .gitignore does. Give it weights with `files`.")


def waiting_text(workload: "Workload") -> str:
    detail = workload.rollout.detail if workload.rollout and workload.rollout.state == "starting" else workload.detail
    return f"{workload.name}: {detail or 'waiting for requests in flight to be answered'}"


def _print_plan(plan: "Plan", ahead: "Plan | None", dry_run: bool) -> None:
    """`ahead` is the dry run whose prices have been shown."""
    counts = Counter(change.action for change in plan.changes)
    if counts.keys() <= {"unchanged"}:
        say(f"Project {plan.project}: no changes.")
    else:
        summary = [f"{count} {action if action == 'unchanged' else f'to {action}'}" for action, count in counts.items()]
        say(f"Project {plan.project}: {', '.join(summary)}.")
    for change in (change for change in plan.changes if change.action != "unchanged"):
        say(f"  {_SIGNS[change.action]} {change.action} {change.kind} {change.name}")
        for detail in change.details:
            say(f"      {detail}")
    if not ahead or _costs(ahead) != _costs(plan):
        for line in _costs(plan):
            say(line)
    for remark in dict.fromkeys([*(ahead.notes if ahead else ()), *plan.notes]):
        say(remark)
    if dry_run:
        say("This was a dry run: nothing was changed.")


def _costs(plan: "Plan") -> list[str]:
    """An estimate begins with its pool's prices."""
    lines = [line for estimate in plan.estimates for line in estimate.lines]
    subjects = {line.strip().partition(":")[0] for line in lines}
    return [*(price for price in plan.prices if price.partition(":")[0] not in subjects), *lines]


def _show(progress: Progress, open_: Sequence["Workload"]) -> None:
    others = f" ({len(open_) - 1} more to come)" * (len(open_) > 1)
    progress.status(waiting_text(open_[0]) + others)
