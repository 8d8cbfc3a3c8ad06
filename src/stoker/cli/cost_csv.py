"""A cost report's lines, for a spreadsheet."""

import csv
import re
from typing import TextIO

from stoker.cli.text import printable
from stoker.views.cost import Cost

NOBODY = "(no workload)"
_MONEY = ("total", "busy", "idle", "starting", "unallocated")
_HOURS = (*_MONEY, "unpriced")
# In many countries a spreadsheet starts a new cell at a semicolon. Some read the full-width signs as plain ones.
_FORMULA = re.compile(r'(^|;)(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])')


def write(cost: Cost, stream: TextIO) -> None:
    """There is no line for the total, so a column can be summed."""
    writer = csv.writer(stream, lineterminator="\n")
    hours = [f"{part}_gpu_hours".removeprefix("total_") for part in _HOURS]
    writer.writerow([cost.by, *_MONEY, *hours, "simulated", "since", "until", "basis"])
    is_by_time = cost.by in ("hour", "day", "month")
    for line in cost.groups:
        figures = [*(getattr(line, part) for part in _MONEY), *(getattr(line.gpu_hours, part) for part in _HOURS)]
        simulated = str(cost.is_simulated if is_by_time else line.is_simulated).lower()
        name = _text(line.name or NOBODY)
        writer.writerow([name, *map(_number, figures), simulated, cost.since, cost.until, "list-price estimate"])


def _text(text: str) -> str:
    return _FORMULA.sub(r"\1'", " ".join(printable(text).split()))


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.9f}".rstrip("0").rstrip(".")
