"""A job as Kubeflow's TFJob."""

from stoker.exporting.jobs.accounting import account_for_job, require_framework, require_name
from stoker.exporting.jobs.operator import room_for_a_name, tensorflow_job, tensorflow_roles
from stoker.exporting.pods import metadata_of
from stoker.exporting.remarks import Remarks
from stoker.exporting.subject import Subject
from stoker.manifests.writing import as_yaml
from stoker.spec.runs.distributed import Framework
from stoker.spec.runs.job import JobSpec


def write(subject: Subject[JobSpec], remarks: Remarks) -> str:
    require_framework(subject, Framework.TENSORFLOW, "TFJob")
    account_for_job(subject, remarks)
    roles = tensorflow_roles(subject, remarks)
    require_name(subject, "this TFJob", room_for_a_name(roles))
    return as_yaml(tensorflow_job(subject, roles, metadata_of(subject, subject.spec), remarks))
