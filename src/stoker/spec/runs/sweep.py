"""`sweep`: a job that is run with many values of its parameters, to find the best."""

import math
import posixpath
import re
import warnings
from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, Any

from pydantic import Field, InstanceOf

from stoker.spec.errors import Collector, SpecError, shown
from stoker.spec.gpu import MOST_CARDS
from stoker.spec.reading import fields, shapes
from stoker.spec.reading.keys import Key, Keys
from stoker.spec.reading.section import Section
from stoker.spec.reading.values import read_boolean, read_decimal, read_text
from stoker.spec.runs.parameters import variable_for
from stoker.spec.runs.sweep_space import NUMBER, SPACE, Choices, Range, parse_number

MOST_TRIALS = 1000
MOST_PARALLEL = 64
MOST_REPORTS = 1000  # of one trial, that pruning looks at
_LONGEST_PATTERN = 500


class Method(StrEnum):
    GRID = "grid"
    RANDOM = "random"
    TPE = "tpe"


def _parse_metric(text: str) -> str:
    if not re.fullmatch(r"\w[\w ./@()-]{0,63}", text.strip()):
        raise SpecError(f"{shown(text)} can't name a metric. Give the name that the job prints, such as val_loss.")
    return text.strip()


def _parse_file(text: str) -> str:
    path = posixpath.normpath(re.sub(r"^\$\{?STOKER_OUTPUT\}?/", "", text.strip()))
    if path.partition("/")[0] in ("", ".", "..") or len(path) > 255 or re.search(r"[\x00-\x1f]", path):
        raise SpecError(f"{shown(text)} is not a file in $STOKER_OUTPUT. Give its path from there, as in metrics.json.")
    return path


def _parse_pattern(text: str) -> str:
    if len(text) > _LONGEST_PATTERN:
        raise SpecError(f"A pattern has up to {_LONGEST_PATTERN} characters.")
    try:
        with warnings.catch_warnings(action="ignore"):
            groups = re.compile(text).groups
    except (re.error, OverflowError, RecursionError) as error:
        raise SpecError(f"This is not a regular expression: {error}.") from None
    if groups != 1:
        raise SpecError("Put one group around the number, as in `score is (\\S+)`. Write any other as (?:...).")
    return text


def _parse_cards(text: str) -> float:
    if not 0 < (cards := read_decimal(text) or 0) <= MOST_CARDS:
        raise SpecError(f"{shown(text)} is not a number of cards above 0 and up to {MOST_CARDS}, such as 2 or 0.5.")
    return cards


class PruneSpec(Section):
    after: Annotated[int, fields.integer(1, MOST_TRIALS, "Trials that must have finished first. By default, 5.")] = 5
    warmup: Annotated[int, fields.integer(0, MOST_REPORTS, "How many of each trial's first reports never stop it.")] = 0


_PRUNE_KEYS = Keys(
    "`prune`", "after: 5", PruneSpec.file_keys(), {"after": "n_startup_trials", "warmup": "n_warmup_steps"}
)


def _read_prune(data: object) -> PruneSpec | None:
    if not isinstance(data, dict):
        return PruneSpec() if read_text(data) == "median" or read_boolean(data) else None
    found = Collector()
    values = _PRUNE_KEYS.read(_PRUNE_KEYS.entries(data), found)
    found.raise_any()
    return PruneSpec(**values)


_PRUNE = Key(
    _read_prune,
    shapes.either(shapes.BOOLEAN, {"enum": ["median"]}, _PRUNE_KEYS.schema()),
    "Stops a trial that does worse than the median of those that have finished.",
)


class SweepSpec(Section):
    space: Annotated[dict[str, InstanceOf[Choices] | InstanceOf[Range]], SPACE] = Field(default_factory=dict)
    minimize: Annotated[str | None, fields.text(_parse_metric, "The metric, if lower is better.")] = None
    maximize: Annotated[str | None, fields.text(_parse_metric, "The metric, if higher is better.")] = None
    method: Annotated[Method, fields.choice(Method, "By default tpe, or grid without `trials`.")] = Method.TPE
    trials: Annotated[int, fields.integer(1, MOST_TRIALS, "How many. A grid has one for each point.")] = 0
    seed: Annotated[
        int | None,
        fields.integer(0, 2**32 - 1, "Makes the choice of values repeatable. By default, each run has another."),
    ] = None
    parallel: Annotated[
        int | None, fields.integer(1, MOST_PARALLEL, "Trials at once. By default 1, or what `max_gpus` allows.")
    ] = None
    max_gpus: Annotated[
        float | None, fields.text(_parse_cards, "The cards that its trials may hold together.", shapes.NUMBER)
    ] = None
    file: Annotated[
        str | None, fields.text(_parse_file, "A file in $STOKER_OUTPUT that has the metric, in place of the log.")
    ] = None
    pattern: Annotated[
        str | None, fields.text(_parse_pattern, "A regular expression for a line, with a group around the metric.")
    ] = None
    target: Annotated[
        float | None,
        fields.text(lambda text: float(parse_number(text)), "It ends once a trial's result is this good.", NUMBER),
    ] = None
    prune: Annotated[PruneSpec | None, _PRUNE] = None
    max_failures: Annotated[
        int | None, fields.integer(0, MOST_TRIALS, "Trials that may fail. By default any, unless the first 3 all do.")
    ] = None

    @property
    def metric(self) -> str:
        return self.minimize or self.maximize or ""

    @property
    def points(self) -> int | None:
        """None if there is no end to them."""
        return math.prod(each.size or 0 for each in self.space.values()) or None


SWEEP_KEYS = Keys(
    "`sweep`",
    "minimize: loss",
    SweepSpec.file_keys(),
    slips={
        "space": "parameters params search_space",
        "minimize": "minimise",
        "maximize": "maximise",
        "method": "algorithm sampler",
        "trials": "n_trials max_trials count num_samples max_trial_count run_cap",
        "parallel": "concurrency n_jobs parallel_trial_count",
        "max_gpus": "gpu gpus gpu_limit",
        "pattern": "regex",
        "prune": "pruner early_stopping early_terminate",
        "max_failures": "max_failed_trial_count",
    },
    unsupported=dict.fromkeys(
        ("metric", "objective", "goal", "direction"), "Write `minimize: NAME` or `maximize: NAME`."
    ),
)


def read_sweep(data: object) -> SweepSpec:
    """`trials` is then the number that will run."""
    found, entries = Collector(), SWEEP_KEYS.entries(data)
    values = SWEEP_KEYS.read(entries, found)
    if SWEEP_KEYS.lacks(entries, "space"):
        found.add("Give the `space` to search, as in `space: {size: [16, 32]}`.")
    if "minimize" in entries and "maximize" in entries:
        found.add("A sweep has one metric. Keep `minimize` or `maximize`.", "maximize")
    elif all(SWEEP_KEYS.lacks(entries, key) for key in ("minimize", "maximize")) and not found.mistakes:
        found.add("Name the metric, as in `minimize: loss` or `maximize: accuracy`.")
    found.raise_any()
    values.setdefault("method", Method.TPE if "trials" in values else Method.GRID)
    sweep = SweepSpec(**values)
    if sweep.method == Method.GRID:
        _check_grid(sweep, found)
    elif not sweep.trials:
        found.add("Say how many `trials` to run.")
    found.raise_any()
    return sweep.model_copy(update={"trials": min(filter(None, (sweep.trials, sweep.points)))})


def _check_grid(sweep: SweepSpec, found: Collector) -> None:
    otherwise = "or search with `method: tpe` and a number of `trials`"
    for name, each in sweep.space.items():
        if isinstance(each, Range) and (each.is_log or not each.step):
            found.add(f"A grid needs a list or a `step` here. Give one, {otherwise}.", "space", name)
    if (points := sweep.points or 0) > MOST_TRIALS:
        found.add(f"This grid has over {MOST_TRIALS:,} points, which is the limit. Thin it, {otherwise}.", "space")
    elif points and sweep.trials not in (0, points):
        found.add(f"A grid has a trial for each of its {points:,} points. Leave this out.", "trials")


def check_sweep(values: Mapping[str, Any], found: Collector) -> None:
    """Against the job's other keys."""
    fixed = {variable_for("PARAM", name) for name in values.get("parameters", ())}
    for name in values["sweep"].space if "sweep" in values else ():
        if variable_for("PARAM", name) in fixed:
            found.add("The job's `parameters` have this too. Keep one of the two.", "sweep", "space", name)


SWEEP = Key(read_sweep, SWEEP_KEYS.schema(), "Runs the job with many values of its parameters, to find the best.")
