"""Kubernetes' own Job."""

from stoker.core.pods.draft import Object
from stoker.core.runs.ranks import INDEX, PEERS, told_in_a_cluster
from stoker.exporting.jobs.roles import Role, from_field, queued
from stoker.exporting.subject import Subject
from stoker.manifests.conventions import PREEMPTIBLE
from stoker.spec.runs.job import JobSpec

JOB_NAME = "batch.kubernetes.io/job-name"  # a label of its pods

_INDEX_FIELD = "metadata.annotations['batch.kubernetes.io/job-completion-index']"


def job_of(subject: Subject[JobSpec], role: Role, metadata: Object) -> Object:
    """Ranks that lose a peer fail too, and each of their failures counts."""
    spec, (metadata, suspended) = subject.spec, queued(subject, metadata)
    indexed = {"completionMode": "Indexed", "completions": role.count, "parallelism": role.count}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata,
        "spec": {
            **suspended,
            **(indexed if spec.distributed else {}),
            "backoffLimit": spec.retries * role.count,
            **({"podFailurePolicy": PREEMPTIBLE} if spec.preemptible else {}),
            "template": role.template | {"spec": {"restartPolicy": "Never", **role.template["spec"]}},
        },
    }


def told_by_index(subject: Subject[JobSpec], role: Role, jobs: dict[str, str]) -> dict[str, str | Object]:
    """What the pods of an Indexed Job need to find their peers, at JOB-INDEX.SERVICE. `jobs` names each role's."""

    def as_exported(text: str) -> str:
        for name, job in jobs.items():
            text = text.replace(f"{PEERS}-{name}-", f"{job}-")
        return text.replace(PEERS, subject.name).replace(INDEX, "$(JOB_COMPLETION_INDEX)")

    told = told_in_a_cluster(subject.spec, role.rank, run=1, restarts=0)
    # Kubernetes would add the index itself, but last, where no other variable can refer to it.
    return {
        "JOB_COMPLETION_INDEX": from_field(_INDEX_FIELD),
        **{name: as_exported(text) for name, text in told.items()},
    }
