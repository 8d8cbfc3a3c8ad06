"""Takes the contenders in turn, so that a slow spell of the machine falls on all of them."""

import sys
import time
from collections.abc import Callable, Collection

from bench.contenders import Contender
from bench.options import Options
from bench.results import Failure, Table


def interleave(
    contenders: list[Contender],
    visit: Callable[[Contender], None],
    tables: list[Table],
    options: Options,
    always: Collection[str] = (),
) -> None:
    """The first round has everyone. Later ones have Stoker, `always`, and the peers that lead the first table.

    The leaders are chosen afresh each time, so a peer that led by luck makes way for the next.
    """
    ranking = tables[0]
    for number in range(1, options.repeats + 1):
        print(f"{ranking.title}: round {number} of {options.repeats}", file=sys.stderr)
        wanted = {*always, *(row.name for row in ranking.ranked_peers()[: options.finalists])}
        for contender in contenders if number % 2 else reversed(contenders):
            rows = [table.row(contender.name, is_peer=bool(contender.peer)) for table in tables]
            if rows[0].failure or (number > 1 and contender.peer and contender.name not in wanted):
                continue
            print(f"  {contender.name}: ", end="", file=sys.stderr, flush=True)
            started = time.monotonic()
            try:
                visit(contender)
                outcome = f"{rows[0].samples[-1]:,.1f} {ranking.unit}"
            except Failure as failure:
                outcome = f"failed: {failure}"
                for row in rows:
                    row.failure = str(failure)
            print(f"{outcome} (took {time.monotonic() - started:.0f} s)", file=sys.stderr)
