"""`stoker doctor`."""

import sys
from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from stoker.cli.options import parsed
from stoker.cli.progress import Progress
from stoker.cli.text import AsJson, print_json, say
from stoker.core.wording import counted

if TYPE_CHECKING:
    from stoker.host.survey.machine import Survey


def doctor(
    python: Annotated[
        str | None, typer.Option(metavar="PATH", help="The Python whose torch is tried. By default, Stoker's own.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Examine this machine: driver, cards, container engine, and whether torch computes."""
    import asyncio
    from datetime import date

    from stoker.host.survey.machine import survey
    from stoker.host.survey.trials import find_python

    interpreter = sys.executable if python is None else parsed("--python", find_python, python)
    with Progress() as progress:
        progress.hint("Asking the driver, the container engine and torch")
        found = asyncio.run(survey(interpreter, date.today()))
    print_json(_as_json(found)) if as_json else _print(found)
    raise typer.Exit(any(check.status == "error" for check in found.checks))


def _as_json(found: "Survey") -> dict[str, object]:
    cards = [
        {
            "id": card.id,
            "name": card.name,
            "memory_bytes": card.memory_bytes,
            "capability": card.capability and ".".join(map(str, card.capability)),
        }
        for card in found.nvml.cards
    ]
    return {"driver": found.nvml.version, "cuda": found.nvml.cuda, "cards": cards, "checks": found.checks}


def _print(found: "Survey") -> None:
    for check in found.checks:
        say(f"{check.status:9}{check.subject:9}{check.message}")
        if check.fix:
            say(f"{'':18}Fix: {check.fix}")
    counts = Counter[str](check.status for check in found.checks)
    sums = [counted(counts[kind], kind) for kind in ("error", "warning") if counts[kind]]
    say(f"\n{'Something' if counts['error'] else 'Nothing'} is broken{': ' * bool(sums)}{', '.join(sums)}.")
