"""What a sweep keeps of the one that it carries on from."""

from dataclasses import asdict, replace

from stoker.control.runs.chores import Chores
from stoker.control.runs.run import Run
from stoker.control.runs.sweep.outputs import hand_on
from stoker.control.runs.sweep.trials import result_of, trial_of
from stoker.spec.runs.sweep import SweepSpec, read_sweep
from stoker.store.runs import RunRecord


async def carry_over(run: Run, sweep: SweepSpec, chores: Chores) -> list[RunRecord]:
    """Makes the trials that have a result its own, and returns the others. It may be repeated."""
    unfinished, earlier = [], await _earlier_trials(run, sweep)
    for record in sorted(earlier, key=lambda record: not _has_result(sweep, record))[: sweep.trials]:
        source, found = run.runs.folders_of(record.id), result_of(record)
        if not (found and _has_result(sweep, record) and source.output.is_dir()):
            unfinished.append(record)
            continue
        part = run.parts.get(record.part) or await run.begin_part(
            *(record.part, "job", record.document),
            **{key: getattr(record, key) for key in ("parameters", "state", "exit_code", "detail", "started_at")},
            ended_at=record.ended_at,
            progress={"trial": asdict(replace(found, origin=record.id))},
        )
        await hand_on(chores, source, part.folders)
    return unfinished


def _has_result(sweep: SweepSpec, record: RunRecord) -> bool:
    return trial_of(sweep, record).state in ("finished", "pruned", "diverged")


async def _earlier_trials(run: Run, sweep: SweepSpec) -> list[RunRecord]:
    """Those that this sweep could have chosen, since the file may have changed.

    A sweep that ended before it had taken over all trials has left the rest with the one before it.
    """
    latest: dict[str, RunRecord] = {}
    for earlier in reversed(await run.runs.resumed_by(run.record)):
        if _is_alike(earlier, run.record, sweep):
            for record in await run.runs.parts_of(earlier.id):
                if record.part not in latest or not _is_half_reused(run, record):
                    latest[record.part] = record
        elif earlier.id == run.record.resumes and earlier.kind == "sweep":
            run.output(f"No trial of run {earlier.id} is reused, since its metric or its parameters were different.")
    return [
        record
        for record in latest.values()
        if all(dimension.holds(record.parameters[name]) for name, dimension in sweep.space.items())
    ]


def _is_alike(earlier: RunRecord, own: RunRecord, sweep: SweepSpec) -> bool:
    if earlier.kind != "sweep" or earlier.parameters != own.parameters:
        return False
    then = read_sweep(earlier.document["sweep"])
    return then.metric == sweep.metric and then.space.keys() == sweep.space.keys()


def _is_half_reused(run: Run, record: RunRecord) -> bool:
    found = result_of(record)
    return bool(found and found.origin) and not run.runs.folders_of(record.id).output.is_dir()
