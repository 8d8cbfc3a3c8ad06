"""A job as Kubernetes' own Job or CronJob. Its ranks are Indexed Jobs, one for each role, behind a headless Service."""

from stoker.core.pods.draft import Object
from stoker.core.wording import listed
from stoker.exporting.jobs.accounting import account_for_job, count_of, require_name
from stoker.exporting.jobs.batch import JOB_NAME, job_of, told_by_index
from stoker.exporting.jobs.crontab import schedule_of
from stoker.exporting.jobs.roles import RUN, Role, roles_of
from stoker.exporting.pods import labels_of, metadata_of
from stoker.exporting.remarks import Remarks
from stoker.exporting.subject import Subject
from stoker.manifests.writing import as_yaml
from stoker.spec.runs.job import JobSpec

_LONGEST_HOST, _LONGEST_CRON_JOB = 63, 52
_TIME_SUFFIX = 9  # a CronJob adds its minute to the name of each Job


def write(subject: Subject[JobSpec], remarks: Remarks) -> str:
    spec, metadata = subject.spec, metadata_of(subject, subject.spec)
    timing = _timing(spec, remarks)
    account_for_job(subject, remarks, held={"cron", "preemptible"})
    roles = roles_of(subject, "main", remarks, JOB_NAME if timing else None)
    names = {role.rank.role: subject.name + f"-{role.rank.role}" * (len(roles) > 1) for role in roles}
    _check_name(subject, roles, names, bool(timing))
    if spec.distributed:
        for role in roles:
            role.tell(told_by_index(subject, role, dict.fromkeys(names, RUN) if timing else names))
            role.template["spec"]["subdomain"] = subject.name
        _remark_on_ranks(spec, roles, names, remarks)
    jobs = [job_of(subject, role, metadata | {"name": names[role.rank.role]}) for role in roles]
    if timing:
        jobs = [_cron_job(job, metadata, timing) for job in jobs]
    return as_yaml(*jobs, *([_service(subject, metadata)] if spec.distributed else ()))


def _timing(spec: JobSpec, remarks: Remarks) -> Object:
    if not spec.cron:
        return {}
    if spec.distributed and len(spec.distributed.roles) > 1:
        why = "Each role is a Job, and a CronJob starts only one"
    elif schedule := schedule_of(spec.cron):
        return {"schedule": schedule, "timeZone": spec.cron.zone, "concurrencyPolicy": "Forbid"}
    else:
        why = "A CronJob has no L or #, and no way to ask for both a day of the month and a day of the week"
    remarks.lose("cron", f"{why}. So this runs once, when it is applied.")
    return {}


def _check_name(subject: Subject[JobSpec], roles: list[Role], names: dict[str, str], is_timed: bool) -> None:
    if subject.spec.distributed:
        added = max(len(f"{names[role.rank.role]}-{role.count - 1}") for role in roles) - len(subject.name)
        longest = min(_LONGEST_HOST - added - _TIME_SUFFIX, _LONGEST_CRON_JOB) if is_timed else _LONGEST_HOST - added
        require_name(subject, "a job with these ranks", longest)
    elif is_timed:
        require_name(subject, "a CronJob", _LONGEST_CRON_JOB, names_a_service=False)


def _remark_on_ranks(spec: JobSpec, roles: list[Role], names: dict[str, str], remarks: Remarks) -> None:
    if spec.retries and count_of(spec) > 1:
        remarks.note("Only a rank that fails starts again, so the others must fail when they lose it.")
    if len(roles) > 1:
        endless = [names[role.rank.role] for role in roles if not role.rank.is_awaited]
        also = f" Once the training has ended, delete {listed(endless)}." if endless else ""
        remarks.lose("distributed.roles", f"Each is a Job, and none stops another.{also} `--to tfjob` sees to that.")


def _cron_job(job: Object, metadata: Object, timing: Object) -> Object:
    template = {"metadata": {"labels": job["metadata"]["labels"]}, "spec": job["spec"]}
    return {
        "apiVersion": "batch/v1",
        "kind": "CronJob",
        "metadata": metadata,
        "spec": {**timing, "jobTemplate": template},
    }


def _service(subject: Subject[JobSpec], metadata: Object) -> Object:
    spec = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": labels_of(subject)}
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}
