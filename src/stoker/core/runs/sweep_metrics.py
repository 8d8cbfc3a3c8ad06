"""Finds a metric's values in what a trial has printed or written."""

import csv
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from stoker.spec.runs.sweep import MOST_REPORTS, SweepSpec

_NUMBER = r"[+-]?(?:(?>(?:\d+(?:\.\d+)?|\.\d+)(?:e[+-]?\d+)?)(?![.,]\d)|(?:nan|inf|infinity)\b)"
_WRAPPER = r"""["']?(?:(?:tf\.)?tensor\(|np\.float\d\d\()?"""
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# tqdm's and Keras's bars are drawn again as time passes, so their number says nothing of how far a trial is.
_BAR = re.compile(r"\d%\|[^|]*\| *(\d+)/(\d+)|(?<!\d)(\d+)/(\d+) +(?:\[[=>.]+\]|\u2501)")


@dataclass
class Reports:
    """None stands for NaN or an infinity."""

    count: int = 0
    last: float | None = None
    steps: list[float | None] = field(default_factory=list)  # those that pruning compares

    def add(self, value: float, is_step: bool = True) -> None:
        self.count += 1
        self.last = value if math.isfinite(value) else None
        if is_step and len(self.steps) < MOST_REPORTS:
            self.steps.append(self.last)


def add_lines(reports: Reports, sweep: SweepSpec, lines: Iterable[str]) -> None:
    """A `pattern` may take for ever, so the server itself never calls this."""
    plain = rf"""(?i)(?<![\w./-]){re.escape(sweep.metric)}["']?\s*[=:]\s*{_WRAPPER}({_NUMBER})"""
    pattern = re.compile(sweep.pattern or plain)
    for line in lines:
        drawings = _ESCAPE.sub("", line).split("\r")
        found = [(value, text) for text in drawings for value in _numbers(pattern.findall(text))]
        if found:
            value, text = found[-1]
            bar = _BAR.search(text)
            reports.add(value, is_step=not bar or bar.group(1, 3) == bar.group(2, 4))


def in_file(sweep: SweepSpec, text: str) -> Reports:
    reports, lines = Reports(), text.splitlines()
    if sweep.pattern:
        add_lines(reports, sweep, lines)
    elif (sweep.file or "").endswith(".csv"):
        for value in _numbers(_column(lines, sweep.metric)):
            reports.add(value)
    else:
        for line in lines:
            is_bare = re.fullmatch(_NUMBER, line.strip(), re.IGNORECASE)
            reports.add(float(line)) if is_bare else add_lines(reports, sweep, [line])
    return reports


def _column(lines: list[str], name: str) -> list[str]:
    try:
        return [row.get(name) or "" for row in csv.DictReader(lines, skipinitialspace=True)]
    except csv.Error:
        return []


def _numbers(texts: Iterable[str]) -> Iterator[float]:
    for text in texts:
        if number := re.match(_NUMBER, text.strip(), re.IGNORECASE):
            yield float(number[0])
