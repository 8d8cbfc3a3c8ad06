"""A sweep's trials, as their records tell them. Nothing else is stored."""

from dataclasses import dataclass, replace
from typing import Literal

import msgspec

from stoker import views
from stoker.core.runs.sweep import Trial, TrialState, best_first, number_of, result
from stoker.core.runs.sweep_metrics import Reports
from stoker.spec.runs.sweep import SweepSpec
from stoker.store.runs import RunRecord

PRUNED = "as it did worse than the median"  # why such a trial is cancelled


@dataclass(frozen=True)
class Result:
    """Under `trial` in the progress of one that has ended, once its metric has been read."""

    has_reported: bool = False
    value: float | None = None
    steps: tuple[float | None, ...] = ()
    origin: int | None = None  # the earlier sweep's trial that it stands for

    @classmethod
    def of(cls, reports: Reports, keeps_steps: bool) -> "Result":
        return cls(bool(reports.count), reports.last, tuple(reports.steps) if keeps_steps else ())


def result_of(record: RunRecord) -> Result | None:
    return msgspec.convert(record.progress.get("trial"), Result | None)


def is_pruned(record: RunRecord) -> bool:
    return record.state == "cancelled" and record.detail == PRUNED


def trial_of(sweep: SweepSpec, record: RunRecord) -> Trial:
    """One that has ended counts as running until its metric has been read."""
    point = {name: record.parameters[name] for name in sweep.space if name in record.parameters}
    number, found = number_of(record.part), result_of(record)
    if found is None:
        return Trial(number, point, "running")
    return Trial(number, point, _state(record, found), found.value, found.steps, len(found.steps))


def in_words(sweep: SweepSpec, record: RunRecord, trial: Trial) -> str | None:
    """Why it has no result."""
    if trial.state == "pruned":
        return f"at {result(sweep, trial)}, {PRUNED}"
    if trial.state == "diverged":
        return f"its {sweep.metric} is NaN or infinite"
    if trial.state == "failed" and record.state == "succeeded":
        how = "a line that `pattern` matches" if sweep.pattern else f"a line such as `{sweep.metric}=0.5`"
        if sweep.file:
            return f"it left no {sweep.metric} in $STOKER_OUTPUT/{sweep.file}. It must write {how} there"
        who = "Its first rank" if record.document.get("distributed") else "It"
        return f"it reported no {sweep.metric}. {who} must print {how}"
    return record.detail


def as_parts(sweep: SweepSpec, parts: list[views.Part], records: list[RunRecord], is_over: bool) -> list[views.Part]:
    """Best first."""
    trials, told = [trial_of(sweep, record) for record in records], {}
    for trial, part, record in zip(trials, parts, records, strict=True):
        told[trial.number] = replace(part, parameters=trial.point, value=trial.value)
        if trial.state in ("pruned", "diverged", "failed"):
            state: Literal["pruned", "failed"] = "pruned" if trial.state == "pruned" else "failed"
            told[trial.number] = replace(told[trial.number], state=state, detail=in_words(sweep, record, trial))
        elif origin := record.progress.get("trial", {}).get("origin"):
            told[trial.number] = replace(told[trial.number], state="reused", detail=f"from run {origin}")
        elif trial.state == "running" and record.is_over and not is_over:  # its metric is being read
            told[trial.number] = replace(told[trial.number], state="running", detail=None)
    return [told[trial.number] for trial in best_first(sweep, trials)]


def _state(record: RunRecord, found: Result) -> TrialState:
    if record.state == "cancelled":
        return "pruned" if is_pruned(record) else "cancelled"
    if record.state == "failed" or not found.has_reported:
        return "failed"
    return "diverged" if found.value is None else "finished"
