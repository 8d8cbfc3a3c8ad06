"""`stoker runs`, `cancel` and `fetch`, and `stoker show` for a run."""

import time
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stoker.cli.connect import complete_name, connected
from stoker.cli.progress import Progress
from stoker.cli.text import AsJson, local_time, note, print_facts, print_json, print_table, say, short_id
from stoker.client.errors import StokerError
from stoker.core.wording import counted
from stoker.spec.units import format_duration

if TYPE_CHECKING:
    from stoker.client.client import Client
    from stoker.views import Part, Run

_MEANING = "Such as 12 or train#12. A name means its latest run, and NAME.STEP that run's step."
_MOST_PARTS = 50
RunName = Annotated[str, typer.Argument(metavar="RUN", help=_MEANING, autocompletion=complete_name)]


def runs(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", autocompletion=complete_name)] = None,
    count: Annotated[int, typer.Option("--last", "-n", min=1, max=20_000, metavar="N", help="How many.")] = 20,
    unfinished: Annotated[bool, typer.Option("--unfinished", help="Only those that are queued or running.")] = False,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    with connected() as client:
        found = client.runs(name, limit=count, unfinished=unfinished)
    if as_json:
        print_json(found)
    elif not found:
        say(f"There are no {'unfinished ' * unfinished}runs{f' of {name}' * bool(name)}. `stoker run` starts one.")
    else:
        rows = [
            [
                *(run.label, run.state, run.exit_code, local_time(run.created_at), lasted(run), _cards(run.gpus)),
                *(run.owner, ((run.state != "queued" and run.notice) or run.detail or "")[:200]),
            ]
            for run in found
        ]
        print_table(["RUN", "STATE", "CODE", "SUBMITTED", "RAN FOR", "GPUS", "OWNER", "DETAIL"], rows)
        if len(found) == count:
            note(f"These are the last {count:,}. --last shows more.")


def cancel(
    references: Annotated[list[str], typer.Argument(metavar="RUN...", help=_MEANING, autocompletion=complete_name)],
    wait: Annotated[bool, typer.Option(help="Wait until they have let go of their cards.")] = True,
) -> None:
    """End runs: SIGTERM, and SIGKILL after their grace period. A name means all of its unfinished runs."""
    progress = Progress()
    with connected() as client:
        found = [client.runs(each, limit=20_000, unfinished=True) or [client.run(each)] for each in references]
        for run in (run for group in found for run in group if run.exit_code is not None):
            say(f"{run.label} had ended already: {run.state}")
        live = {run.id: run for group in found for run in group if run.exit_code is None}
        queued_first = sorted(live.values(), key=lambda run: run.state != "queued")  # or they would take the room
        for run in [client.cancel(run.id) for run in queued_first]:
            while wait and run.exit_code is None:
                progress.pending(f"{run.label} is stopping")
                time.sleep(0.02)
                run = client.run(run.id)
            progress.clear()
            say(f"{run.label}: {'stopping' if run.exit_code is None else run.state}")


def fetch(
    run: RunName,
    folder: Annotated[Path | None, typer.Argument(metavar="[FOLDER]", help="By default, NAME-ID.")] = None,
    checkpoint: Annotated[bool, typer.Option("--checkpoint", help="Fetch $STOKER_CHECKPOINT instead.")] = False,
) -> None:
    """Copy what a run wrote to $STOKER_OUTPUT into a new folder."""
    from stoker.client import fetching

    with connected() as client:
        found = client.run(run)
        folder = folder or Path(found.label.replace("#", "-") + "-checkpoint" * checkpoint)
        with Progress() as progress:
            count = fetching.fetch(client, str(found.id), folder, checkpoint, progress.bytes)
    if count:
        say(f"Fetched {counted(count, 'file')} of {found.label} to {folder}.")
    else:
        say(f"{found.label} has written no file to ${'STOKER_CHECKPOINT' if checkpoint else 'STOKER_OUTPUT'}.")
    if found.state != "succeeded":
        note(f"It {f'is {found.state}' if found.exit_code is None else 'did not succeed'}, so more may be missing.")


def is_a_run(reference: str) -> bool:
    """By its form. A workload whose name is a number goes first."""
    return reference.isdecimal() or "#" in reference or "." in reference


def run_unless_a_workload(client: "Client", reference: str) -> "Run | None":
    try:
        client.workload(reference)
    except StokerError as error:
        if error.code != "not_found" or not (is_a_run(reference) or client.runs(reference, limit=1)):
            raise
        return client.run(reference)
    return None


def print_run(run: "Run") -> None:
    facts = {
        "Run": f"{run.label} ({run.kind})",
        "State": run.state + f" ({run.detail})" * bool(run.detail),
        "Notice": run.notice,
        "Exit code": None if run.exit_code is None else str(run.exit_code),
        "Project": f"{run.project}, owned by {run.owner}",
        "Submitted": local_time(run.created_at),
        "Started": run.started_at and f"{local_time(run.started_at)}, and ran for {lasted(run)}",
        "Attempts": run.attempts > 1 and run.attempts,
        "GPUs": _cards(run.gpus),
        "Command": run.command,
        "Parameters": " ".join(f"{name}={value!r}" for name, value in run.parameters.items()),
    }
    print_facts(facts)
    print_parts(run)


def print_parts(run: "Run") -> None:
    if run.parts:
        say("")
        rows = [
            [part.name, part.state, part.run, lasted(part), _cards(part.gpus), ",".join(part.after), part.detail]
            for part in run.parts[: None if run.kind == "pipeline" else _MOST_PARTS]
        ]
        heading = "STEP" if run.kind == "pipeline" else "TRIAL"
        print_table([heading, "STATE", "RUN", "RAN FOR", "GPUS", "AFTER", "DETAIL"], rows)


def ending_of(run: "Run") -> str:
    took = f" after {lasted(run)}" * bool(run.started_at)
    if run.state == "cancelled":
        return f"{run.label} was cancelled{took}{f' ({run.detail})' * bool(run.detail)}."
    return f"{run.label} {run.state}{took}{f': {run.detail}' * bool(run.detail)}".removesuffix(".") + "."


def lasted(run: "Run | Part") -> str | None:
    if run.started_at is None:
        return None
    end = datetime.fromisoformat(run.ended_at) if run.ended_at else datetime.now(UTC)
    seconds = max(0.0, (end - datetime.fromisoformat(run.started_at)).total_seconds())
    return format_duration(seconds if seconds < 600 else round(seconds / 60) * 60)


def on_cards(cards: list[str]) -> str:
    return f" on {_cards(cards)}" * bool(cards)


def _cards(cards: list[str]) -> str:
    is_simulated = any(card.startswith("SIM-") for card in cards)
    return f"{','.join(cards)} (simulated)" if is_simulated else ",".join(map(short_id, cards))
