"""Asks Optuna, with a study that is made anew from the trials each time. This runs in the helper process."""

import hashlib
import math
import warnings
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState, create_trial

from stoker.core.runs.sweep import Point, Trial, first_unvisited
from stoker.spec.runs.sweep import Method, SweepSpec
from stoker.spec.runs.sweep_space import Choices, Dimension, Range

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)

_TPE_TRIES, _RANDOM_TRIES = 3, 100


def suggest(sweep: SweepSpec, seed: int, number: int, trials: Sequence[Trial]) -> Point:
    """Never values that a trial has had. The same trials, seed and number give the same answer."""
    points = [each.point for each in trials]
    for study in _studies(sweep, f"{seed} {number}", trials):
        chosen = study.ask(_distributions(sweep)).params
        point = {name: _as_text(dimension, chosen[name]) for name, dimension in sweep.space.items()}
        if point not in points:
            return point
    return first_unvisited(sweep, trials) if sweep.points else point


def should_prune(sweep: SweepSpec, steps: Sequence[float | None], peers: Sequence[float | None]) -> bool:
    study = _study(sweep, RandomSampler())
    for value in peers:
        if value is not None:
            study.add_trial(create_trial(value=value, intermediate_values={len(steps) - 1: value}))
    reports = {at: math.nan if value is None else value for at, value in enumerate(steps)}
    pruner = optuna.pruners.MedianPruner(n_startup_trials=0)  # `peers_at` has seen to that, and to the warm-up
    return bool(pruner.prune(study, create_trial(state=TrialState.RUNNING, intermediate_values=reports)))


def _studies(sweep: SweepSpec, seed: str, trials: Sequence[Trial]) -> Iterator[optuna.Study]:
    """Each further one is for when the last has repeated a trial."""
    for tries in range(_TPE_TRIES + _RANDOM_TRIES):
        own_seed = int.from_bytes(hashlib.sha256(f"{seed} {tries}".encode()).digest()[:4])
        if sweep.method == Method.TPE and tries < _TPE_TRIES:
            at_random = min(10, max(3, sweep.trials // 3))
            study = _study(sweep, TPESampler(seed=own_seed, n_startup_trials=at_random, constant_liar=True))
            study.add_trials(_as_optunas(sweep, each) for each in trials if each.state != "cancelled")
            yield study
        else:
            yield _study(sweep, RandomSampler(seed=own_seed))


def _study(sweep: SweepSpec, sampler: BaseSampler) -> optuna.Study:
    return optuna.create_study(direction="maximize" if sweep.maximize else "minimize", sampler=sampler)


def _as_optunas(sweep: SweepSpec, trial: Trial) -> FrozenTrial:
    params = {name: _as_sampled(dimension, trial.point[name]) for name, dimension in sweep.space.items()}
    known: dict[str, Any] = {"params": params, "distributions": _distributions(sweep)}
    if trial.state == "running":
        return create_trial(state=TrialState.RUNNING, **known)
    if trial.state == "finished":
        return create_trial(value=trial.value, **known)
    # Optuna passes over failures, and would go on trying values that run out of memory. It ranks a pruned trial
    # below all finished ones, and by how far it got.
    reports = {trial.reports: trial.value} if trial.state == "pruned" and trial.value is not None else {}
    return create_trial(state=TrialState.PRUNED, intermediate_values=reports, **known)


def _distributions(sweep: SweepSpec) -> dict[str, BaseDistribution]:
    return {name: _distribution(dimension) for name, dimension in sweep.space.items()}


def _distribution(dimension: Dimension) -> BaseDistribution:
    """Steps are sampled by their number, so that 0.1 and 0.2 make 0.3."""
    if isinstance(dimension, Choices):
        return CategoricalDistribution(dimension.values)
    if dimension.size is None:
        return FloatDistribution(float(dimension.low), float(dimension.high), log=dimension.is_log)
    if dimension.is_log:
        return IntDistribution(int(dimension.low), int(dimension.high), log=True)
    return IntDistribution(0, dimension.size - 1)


def _as_text(dimension: Dimension, sampled: Any) -> str:
    if isinstance(dimension, Choices):
        return str(sampled)
    if dimension.size is None:
        return _rounded(dimension, sampled)
    return str(sampled) if dimension.is_log else dimension.at(sampled)


def _as_sampled(dimension: Dimension, text: str) -> str | float:
    if isinstance(dimension, Choices):
        return text
    if dimension.size is None:
        return float(text)
    return int(text) if dimension.is_log else dimension.index(text)


def _rounded(dimension: Range, value: float) -> str:
    """To five digits, and more where the range is narrow, as from 0.999 to 0.9999."""
    shared = max(0, Decimal(value).adjusted() - (dimension.high - dimension.low).adjusted())
    return repr(min(max(float(f"{value:.{5 + shared}g}"), float(dimension.low)), float(dimension.high)))
