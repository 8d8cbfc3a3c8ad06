"""A job: a command or a container that runs to its end."""

from typing import Annotated, Any

from pydantic import Field

from stoker.spec.errors import Collector
from stoker.spec.reading import fields
from stoker.spec.reading.keys import Keys
from stoker.spec.runs.distributed import DISTRIBUTED, DistributedSpec, check_distributed
from stoker.spec.runs.parameters import PARAMETERS
from stoker.spec.runs.sweep import SWEEP, SweepSpec, check_sweep
from stoker.spec.schedules.cron import CRON, CRON_SLIPS, CRON_UNSUPPORTED, Cron, check_cron
from stoker.spec.task import TASK_SLIPS, TaskSpec, check_task


class JobSpec(TaskSpec):
    timeout: Annotated[float | None, fields.limit("How long each attempt may run. By default, there is no limit.")] = (
        None
    )
    grace: Annotated[float, fields.duration("The time from SIGTERM to SIGKILL. By default, 30s.")] = 30.0
    retries: Annotated[int, fields.integer(0, 100, "Further attempts after a failure.")] = 0
    retry_after: Annotated[
        float,
        fields.duration("The pause before the first retry, which doubles for each, up to an hour. By default, 2s."),
    ] = 2.0
    priority: Annotated[int, fields.integer(-100, 100, "Each point counts as an hour in the queue.")] = 0
    preemptible: Annotated[bool, fields.boolean("It may be stopped for room, and is then queued again.")] = False
    idle_notice: Annotated[
        float | None, fields.limit("How long it may leave its cards unused before a notice, or never. By default, 10m.")
    ] = 600.0
    parameters: Annotated[dict[str, str | None], PARAMETERS] = Field(default_factory=dict)
    cron: Annotated[Cron | None, CRON] = None  # not for a step
    distributed: Annotated[DistributedSpec | None, DISTRIBUTED] = None
    sweep: Annotated[SweepSpec | None, SWEEP] = None

    def tasks(self) -> dict[tuple[str, ...], "JobSpec"]:
        """By their paths in the file, from here."""
        return {(): self}


JOB_SLIPS = {
    **TASK_SLIPS,
    **CRON_SLIPS,
    "timeout": "max_duration time_limit deadline active_deadline_seconds",
    "grace": "grace_period termination_grace_period_seconds stop_duration",
    "retries": "retry max_retries backoff_limit max_restarts",
    "retry_after": "backoff retry_delay",
    "preemptible": "spot interruptible",
    "parameters": "params",
    "distributed": "ranks roles world_size nproc_per_node",
}
JOB_KEYS = Keys("a job", "run: python train.py", JobSpec.file_keys(), JOB_SLIPS, CRON_UNSUPPORTED)


def read_job(data: object) -> JobSpec:
    found = Collector()
    values = read_job_values(JOB_KEYS, JOB_KEYS.entries(data), found)
    found.raise_any()
    return JobSpec(**values)


def read_job_values(keys: Keys, entries: dict[str, Any], found: Collector) -> dict[str, Any]:
    """`keys` are a job's, or a step's."""
    values = keys.read(entries, found)
    check_task(entries, values, found)
    check_cron(values, found)
    check_distributed(entries, values, found)
    check_sweep(values, found)
    if all(keys.lacks(entries, key) for key in ("run", "image", "build")):
        found.add(f"Give {keys.owner} a command to `run`, an `image`, or a folder to `build`.")
    return values
