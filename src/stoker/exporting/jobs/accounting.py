"""What every format of a job leaves out, and what it refuses."""

import math
from collections.abc import Collection, Mapping

from stoker.core.queue.destinations import gpus_of
from stoker.core.runs.ranks import specs_of
from stoker.exporting.images import BUILT_IN
from stoker.exporting.pods import IN_A_POD
from stoker.exporting.remarks import Remarks
from stoker.exporting.subject import Subject
from stoker.spec.errors import SpecError
from stoker.spec.runs.distributed import Framework
from stoker.spec.runs.job import JobSpec
from stoker.spec.runs.sweep import MOST_PARALLEL

_HELD = IN_A_POD | BUILT_IN | {"parameters", "timeout", "grace", "retries", "distributed"}
_REASONS = {
    "data": "Nothing copies it, and $STOKER_DATA is not set. Put it on a volume, or have the command fetch it.",
    "retry_after": "Kubernetes pauses for 10 s, and doubles that each time.",
    "priority": "A cluster goes by PriorityClasses, which its administrator makes.",
    "preemptible": "If the cluster takes a pod away, that may count as a failure.",
    "idle_notice": "Only Stoker watches the cards.",
    "cron": "This runs once, when it is applied. `--to kubernetes` makes a CronJob.",
    "sweep": "This is one trial, with each parameter's first value. `--to katib` holds the search.",
}
_FORMATS = {Framework.TORCH: ("PyTorch", "pytorchjob, trainjob"), Framework.TENSORFLOW: ("TensorFlow", "tfjob")}


def account_for_job(
    subject: Subject[JobSpec], remarks: Remarks, held: Collection[str] = (), reasons: Mapping[str, str] | None = None
) -> None:
    """`held` are the keys that this format has beyond the others."""
    spec = subject.spec
    remarks.account_for(spec, {*_HELD, *held}, reasons={**_REASONS, **(reasons or {})})
    if spec.image or spec.build:
        lines = (spec.run, *(role.run for role in (spec.distributed.roles.values() if spec.distributed else ())))
        if any(lines):
            remarks.need(
                "Put the project's files that `run` uses in the image's working folder. Only Stoker mounts them."
            )
    if spec.retries:
        counters = "$STOKER_ATTEMPT" + " and $TORCHELASTIC_RESTART_COUNT" * (framework_of(spec) == Framework.TORCH)
        remarks.lose(counters, "Every attempt is told that it is the first.")
    if count_of(spec) > 1 and not subject.cluster_of(spec).queue:
        remarks.note(
            "Each rank starts when it gets a node, and holds its cards while it waits for the others. With Kueue, "
            "give the pool a `queue`."
        )


def framework_of(spec: JobSpec) -> Framework | None:
    return spec.distributed.framework if spec.distributed else None


def count_of(spec: JobSpec) -> int:
    return spec.distributed.ranks if spec.distributed else 1


def trials_at_once(spec: JobSpec) -> int:
    """In a cluster, where a share takes a whole card. One runs even if `max_gpus` is too low for it."""
    if (sweep := spec.sweep) is None:
        return 1
    if sweep.max_gpus is None or not (cards := gpus_of_a_run(spec)):
        return min(sweep.parallel or 1, sweep.trials)
    return min(max(1, math.floor(sweep.max_gpus / cards)), sweep.parallel or MOST_PARALLEL, sweep.trials)


def gpus_of_a_run(spec: JobSpec) -> int:
    return sum(map(gpus_of, specs_of(spec)))


def require_framework(subject: Subject[JobSpec], framework: Framework, kind: str) -> None:
    if (own := framework_of(subject.spec)) and own != framework:
        name, formats = _FORMATS[own]
        raise SpecError(
            f"{subject.name} is distributed with {name}, and a {kind} is for {_FORMATS[framework][0]}. "
            f"Export it to {formats} or kubernetes."
        )


def require_name(subject: Subject[JobSpec], kind: str, longest: int, names_a_service: bool = True) -> None:
    """A controller adds to the name for its pods and Services, and some fail only then."""
    if len(subject.name) > longest:
        raise SpecError(f"The name of {kind} has up to {longest} characters. Give {subject.name} a shorter one.")
    if names_a_service and not subject.name[0].isalpha():
        raise SpecError(f"The name of {kind} starts with a letter. Give {subject.name} one that does.")
