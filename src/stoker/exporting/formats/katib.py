"""A sweep as Katib's Experiment."""

from stoker.core.pods.draft import Object
from stoker.exporting.jobs.accounting import account_for_job, gpus_of_a_run, require_name, trials_at_once
from stoker.exporting.jobs.katib_metric import reading_of
from stoker.exporting.jobs.katib_space import parameters_of
from stoker.exporting.jobs.katib_trial import trial_template
from stoker.exporting.pods import metadata_of, said
from stoker.exporting.remarks import Remarks
from stoker.exporting.subject import Subject
from stoker.manifests.writing import as_yaml
from stoker.spec.errors import SpecError
from stoker.spec.runs.job import JobSpec
from stoker.spec.runs.sweep import Method, SweepSpec

_LONGEST_NAME = 40
_HELD = frozenset(
    {"space", "minimize", "maximize", "method", "trials", "seed", "parallel", "max_gpus", "file", "pattern", "target"}
    | {"prune", "max_failures"}
)


def write(subject: Subject[JobSpec], remarks: Remarks) -> str:
    spec, sweep = subject.spec, subject.spec.sweep
    if sweep is None:
        raise SpecError(f"{subject.name} has no `sweep`, so Katib has nothing to search. Add one, or use `kubernetes`.")
    require_name(subject, "an Experiment", _LONGEST_NAME)
    held = {"sweep"} if spec.distributed else {"sweep", "preemptible"}
    account_for_job(subject, remarks, held, {"cron": "An Experiment runs once, when it is applied."})
    remarks.account_for(sweep, _HELD, "sweep.")
    remarks.need("Label the namespace katib.kubeflow.org/metrics-collector-injection=enabled, unless it is.")
    reading = reading_of(sweep, remarks)
    if sweep.max_gpus is not None:
        _remark_on_max_gpus(sweep.max_gpus, gpus_of_a_run(spec), remarks)
    body = {
        "objective": _objective(sweep, reading.name),
        "algorithm": _algorithm(sweep),
        "earlyStopping": _early_stopping(sweep, remarks),
        "maxTrialCount": sweep.trials,
        "parallelTrialCount": trials_at_once(spec),
        "maxFailedTrialCount": _fatal_failures(sweep, remarks),
        "parameters": parameters_of(sweep, remarks),
        "metricsCollectorSpec": reading.collector,
        "trialTemplate": trial_template(subject, sweep, reading.file, remarks),
    }
    metadata = metadata_of(subject, spec)
    return as_yaml(
        {"apiVersion": "kubeflow.org/v1beta1", "kind": "Experiment", "metadata": metadata, "spec": said(body)}
    )


def _objective(sweep: SweepSpec, metric: str) -> Object:
    """A trial's result is its last report. Katib would take its best."""
    return said(
        {
            "type": "minimize" if sweep.minimize else "maximize",
            "goal": sweep.target,
            "objectiveMetricName": metric,
            "metricStrategies": [{"name": metric, "value": "latest"}],
        }
    )


def _algorithm(sweep: SweepSpec) -> Object:
    is_seeded = sweep.seed is not None and sweep.method is not Method.GRID
    settings = _settings(random_state=sweep.seed) if is_seeded else None
    return said({"algorithmName": sweep.method.value, "algorithmSettings": settings})


def _early_stopping(sweep: SweepSpec, remarks: Remarks) -> Object | None:
    if not sweep.prune:
        return None
    remarks.note(
        "Katib's median rule judges a trial only by its first reports, up to the one after `warmup`. Its manual asks "
        "for a time such as 2026-01-31T12:00:00Z at the start of each."
    )
    settings = _settings(min_trials_required=sweep.prune.after, start_step=sweep.prune.warmup + 1)
    return {"algorithmName": "medianstop", "algorithmSettings": settings}


def _settings(**values: int | None) -> list[Object]:
    return [{"name": name, "value": str(value)} for name, value in values.items()]


def _remark_on_max_gpus(most: float, cards: int, remarks: Remarks) -> None:
    if not cards:
        remarks.lose("sweep.max_gpus", "The job has no `gpu`, so this limits nothing.")
    elif cards > most:
        remarks.lose("sweep.max_gpus", f"One trial alone takes {cards}, so they run one at a time.")


def _fatal_failures(sweep: SweepSpec, remarks: Remarks) -> int | None:
    """Katib fails at this number of them, and Stoker beyond its own."""
    if sweep.max_failures is None:
        remarks.lose("sweep.max_failures", "Katib goes on even if the first 3 trials all fail. Set it to stop sooner.")
        return None
    return min(sweep.max_failures + 1, sweep.trials)
