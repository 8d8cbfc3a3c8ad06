"""`stoker cost`."""

import sys
import time
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from stoker.cli.connect import complete_name, connected
from stoker.cli.options import misused, option
from stoker.cli.text import AsJson, say
from stoker.spec.errors import SpecError, did_you_mean, shown

if TYPE_CHECKING:
    from stoker.views.cost import Grouping

_PERIODS = "today, yesterday, week, month (the default), last-month, year, 24h, 7d, 2026-11 or 2026-11-03. In UTC."
_GROUPINGS = "workload (the default), step, owner, project, pool, machine, card, hour, day or month."


def cost(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="Only this workload.", autocompletion=complete_name)
    ] = None,
    period: Annotated[str | None, typer.Option("--period", metavar="PERIOD", help=_PERIODS)] = None,
    since: Annotated[str | None, option("TIME", "From this date or time, as in 2026-11-03T14:00.")] = None,
    until: Annotated[str | None, option("TIME", "Up to this time, or to the end of this date.")] = None,
    by: Annotated[str | None, option("GROUP", _GROUPINGS)] = None,
    pool: Annotated[str | None, option("NAME", "Only this pool.")] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print the table's lines as CSV.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show where the money went, and what could be saved. The figures are list-price estimates."""
    import msgspec

    from stoker.cli import cost_csv, cost_text
    from stoker.core.cost.periods import parse_period

    try:
        if as_csv and as_json:
            raise SpecError("Give either --csv or --json.")
        if period and (since or until):
            raise SpecError("Give either --period, or --since and --until.")
        parse_period(period, since, until, time.time())  # here too, so that it counts as bad usage
        grouping = _grouping(by or "workload")
    except SpecError as problem:
        misused(problem)
    with connected() as client:
        found = client.cost(period, since=since, until=until, by=grouping, pool=pool, workload=name, advice=not as_csv)
        is_under_serve = not client.server().keeps_state
    if as_json:
        print(msgspec.json.format(msgspec.json.encode(found), indent=2).decode())
    elif as_csv:
        cost_csv.write(found, sys.stdout)
    else:
        say(cost_text.describe(found, time.time(), pool, name, is_under_serve))


def _grouping(text: str) -> "Grouping":
    from stoker.views.cost import Grouping

    known: tuple[Grouping, ...] = get_args(Grouping)
    if text not in known:
        raise SpecError(f"--by: {shown(text)} is not a grouping.{did_you_mean(text, known) or f' Write {_GROUPINGS}'}")
    return known[known.index(text)]
