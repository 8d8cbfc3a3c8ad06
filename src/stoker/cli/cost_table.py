"""The table of a cost report, and how its amounts are written."""

from collections.abc import Iterable, Sequence
from itertools import dropwhile

from stoker.cli.cost_csv import NOBODY
from stoker.cli.text import printable
from stoker.views.cost import Cost, CostLine

WIDTH = 80
SIMULATED, PARTLY_PRICED = "*", "+"
_PARTS = ("total", "busy", "idle", "starting", "unallocated")
_SHORTEST_NAME = 20


def amount(value: float, places: int | None = None) -> str:
    """Only nothing at all looks like nothing."""
    places = places_for([value]) if places is None else places
    if 0 < value < 0.5 * 10**-places:
        return f"<{10**-places:.{places}f}"
    return f"{value:,.{places}f}"


def places_for(values: Iterable[float]) -> int:
    largest = max(values, default=0)
    return 4 if 0 < largest < 0.1 else 2 if largest < 10_000 else 0


def is_partly_priced(line: Cost | CostLine) -> bool:
    return line.total is not None and line.gpu_hours.unpriced > 0


def table(cost: Cost) -> list[str]:
    """In money, with hours where there is no price. With no price at all, it is in hours throughout."""
    lines = _worth_a_line(cost)
    in_money = cost.total is not None
    money, hours = places_for([cost.total or 0]), places_for([cost.gpu_hours.total])
    marks_cards = not all(line.is_simulated for line in lines)

    def cell(line: Cost | CostLine, part: str) -> str:
        value, time = getattr(line, part), getattr(line.gpu_hours, part)
        if value is None:
            return amount(time, hours) + "h" * in_money if time else "-"
        return amount(value, money) if value or time else "-"

    def figures(line: Cost | CostLine) -> list[str]:
        cells = [cell(line, part) for part in _PARTS]
        if is_partly_priced(cost):
            cells[0] += PARTLY_PRICED if is_partly_priced(line) else " "
        time = line.gpu_hours.total
        return cells + [amount(time, hours) if time else "-"] * in_money

    heading = ["TOTAL" + " " * is_partly_priced(cost), "BUSY", "IDLE", "STARTING", "UNALLOC."] + ["GPU-HRS"] * in_money
    rows = [heading, *map(figures, lines), figures(cost)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    marks = [f" {SIMULATED}" * (line.is_simulated and marks_cards) for line in lines]
    room = max(_SHORTEST_NAME, WIDTH - sum(widths) - 2 * len(widths)) - max(map(len, marks), default=0)
    names = _shortened([" ".join(printable(line.name or NOBODY).split()) for line in lines], room)
    names = [cost.by.upper(), *map(str.__add__, names, marks), "Total"]
    longest = max(map(len, names))
    text = [
        "  ".join([name.ljust(longest), *map(str.rjust, row, widths)]) for name, row in zip(names, rows, strict=True)
    ]
    return [*text[:-1], "-" * len(text[0]), text[-1]]


def _worth_a_line(cost: Cost) -> list[CostLine]:
    def is_empty(line: CostLine) -> bool:
        return not (line.total or line.gpu_hours.total)

    if cost.by in ("hour", "day", "month"):
        return list(dropwhile(is_empty, cost.groups))
    return [line for line in cost.groups if not is_empty(line)]


def _shortened(names: Sequence[str], room: int) -> list[str]:
    """In the middle, since names often differ only at their ends. If two would look alike, all are left whole."""
    head, tail = (room - 2) // 2, (room - 1) // 2
    short = [name if len(name) <= room else f"{name[:head]}..{name[-tail:]}" for name in names]
    return short if len(set(short)) == len(set(names)) else list(names)
