"""What a sweep asks its helper, one JSON line each way. Each question has all that is needed to answer it."""

from typing import Any

import msgspec

from stoker.core.runs.sweep import Trial
from stoker.core.runs.sweep_metrics import Reports


class Reading(msgspec.Struct, frozen=True):
    reports: Reports = msgspec.field(default_factory=Reports)
    cursor: int = 0  # in the log
    is_whole: bool = True  # no report has been missed


class Suggest(msgspec.Struct, tag=True):
    """Answered with the next trial's values."""

    seed: int
    number: int
    trials: list[Trial]


class Read(msgspec.Struct, tag=True):
    """Answered with a Reading."""

    folder: str  # the trial's
    prefix: str  # of the lines that count
    so_far: Reading


class Judge(msgspec.Struct, tag=True):
    """Answered with whether to prune it."""

    steps: list[float | None]
    peers: list[float | None]  # at the last of those


Question = Suggest | Read | Judge


class Asking(msgspec.Struct):
    sweep: dict[str, Any]  # as in stoker.yaml
    question: Question


class Answer(msgspec.Struct):
    value: Any = None
    problem: str | None = None
