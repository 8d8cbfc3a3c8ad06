"""What a sweep does next, from its trials so far."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from stoker.core.gpus.layout import Layout
from stoker.core.queue.destinations import destination_of
from stoker.core.runs.ranks import ranks_of
from stoker.core.wording import counted
from stoker.spec.errors import SpecError
from stoker.spec.pins import Pins
from stoker.spec.runs.job import JobSpec
from stoker.spec.runs.sweep import MOST_PARALLEL, SweepSpec
from stoker.spec.task import TaskSpec

_FAILURES_AT_FIRST = 3

Point = dict[str, str]
# diverged: its result is NaN or infinite, which says that its values are bad, not that its script is
TrialState = Literal["finished", "running", "pruned", "diverged", "failed", "cancelled"]
_BEST_FIRST: tuple[TrialState, ...] = ("finished", "running", "pruned", "diverged", "failed", "cancelled")


@dataclass(frozen=True)
class Trial:
    number: int
    point: Point
    state: TrialState
    value: float | None = None  # its result; if it was pruned, its last report
    steps: tuple[float | None, ...] = ()  # its reports on the way, if they can be compared with others'
    reports: int = 0  # how many of those it has, for when they are left out


def best_first(sweep: SweepSpec, trials: Sequence[Trial]) -> list[Trial]:
    return sorted(trials, key=lambda each: (_BEST_FIRST.index(each.state), _badness(sweep, each.value), each.number))


def best_of(sweep: SweepSpec, trials: Sequence[Trial]) -> Trial | None:
    return next((each for each in best_first(sweep, trials) if each.state == "finished"), None)


def has_reached_target(sweep: SweepSpec, trials: Sequence[Trial]) -> bool:
    best = best_of(sweep, trials)
    return bool(best and sweep.target is not None and _badness(sweep, best.value) <= _badness(sweep, sweep.target))


def has_failed_too_often(sweep: SweepSpec, trials: Sequence[Trial]) -> bool:
    failures = sum(each.state == "failed" for each in trials)
    if sweep.max_failures is not None:
        return failures > sweep.max_failures
    return failures >= _FAILURES_AT_FIRST and all(each.state not in ("finished", "diverged") for each in trials)


def next_number(sweep: SweepSpec, trials: Sequence[Trial], at_once: int) -> int | None:
    """Of the trial to begin now, if any. After a resume, the gaps are filled first."""
    is_full = len(trials) >= sweep.trials or sum(each.state == "running" for each in trials) >= at_once
    if is_full or has_failed_too_often(sweep, trials):
        return None
    taken = {each.number for each in trials}
    return next(number for number in itertools.count(1) if number not in taken)


def first_unvisited(sweep: SweepSpec, trials: Sequence[Trial]) -> Point:
    """For a space with an end, of which some is left."""
    visited = {frozenset(each.point.items()) for each in trials}
    return next(point for point in _grid(sweep) if frozenset(point.items()) not in visited)


def peers_at(sweep: SweepSpec, step: int, trials: Sequence[Trial]) -> list[float | None]:
    """What finished trials reported at this step. Empty if it is too soon to judge, or too late to save anything."""
    finished = [each for each in trials if each.state == "finished"]
    if not sweep.prune or step < sweep.prune.warmup or len(finished) < sweep.prune.after:
        return []
    return [each.steps[step] for each in finished if step < len(each.steps) - 1]


def trials_at_once(spec: JobSpec, sweep: SweepSpec, layout: Layout) -> int:
    """Raises SpecError."""
    if sweep.max_gpus is None:
        return sweep.parallel or 1
    each = sum(_cards_held(rank.spec, layout) for rank in ranks_of(spec))
    if not each:
        raise SpecError("`max_gpus` limits nothing, since the job has no `gpu`. Give it one, or use `parallel`.")
    if not (fitting := math.floor(sweep.max_gpus / each + 1e-9)):
        raise SpecError(f"`max_gpus` is {sweep.max_gpus:g}, but one trial takes {each:.3g}. Raise it.")
    return min(fitting, sweep.parallel or MOST_PARALLEL)


def summary(sweep: SweepSpec, best: Trial, trials: Sequence[Trial]) -> str:
    reached = " That reaches the target." * has_reached_target(sweep, trials)
    return (
        f"The best of {counted(len(trials), 'trial')} is {name_of(best.number)}, with {result(sweep, best)}.{reached}"
    )


def result(sweep: SweepSpec, trial: Trial) -> str:
    return f"{sweep.metric} {math.nan if trial.value is None else trial.value:.6g}"


def name_of(number: int) -> str:
    return f"trial-{number}"


def number_of(name: str) -> int:
    return int(name.removeprefix("trial-"))


def _badness(sweep: SweepSpec, value: float | None) -> float:
    return math.inf if value is None else -value if sweep.maximize else value


def _grid(sweep: SweepSpec) -> Iterator[Point]:
    """The last parameter changes fastest. No range is ever listed in full."""
    for index in range(sweep.points or 0):
        rest, point = index, {}
        for name, dimension in reversed(sweep.space.items()):
            rest, at = divmod(rest, dimension.size or 1)
            point[name] = dimension.at(at)
        yield {name: point[name] for name in sweep.space}


def _cards_held(spec: TaskSpec, layout: Layout) -> float:
    """A share counts against the smallest card that it could be given, so that the limit holds on any."""
    if destination := destination_of([spec], layout.pools):
        return destination.gpus
    if spec.gpu.memory is None:
        return spec.gpu.count or 0
    return spec.gpu.memory / min(card.capacity for card in layout.cards_for(spec.as_command(), Pins()))
