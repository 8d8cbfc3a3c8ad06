"""A job as Kubeflow's PyTorchJob."""

from stoker.exporting.jobs.accounting import account_for_job, require_framework, require_name
from stoker.exporting.jobs.operator import pytorch_job, pytorch_roles, room_for_a_name
from stoker.exporting.pods import metadata_of
from stoker.exporting.remarks import Remarks
from stoker.exporting.subject import Subject
from stoker.manifests.writing import as_yaml
from stoker.spec.runs.distributed import Framework
from stoker.spec.runs.job import JobSpec


def write(subject: Subject[JobSpec], remarks: Remarks) -> str:
    require_framework(subject, Framework.TORCH, "PyTorchJob")
    account_for_job(subject, remarks)
    roles = pytorch_roles(subject, remarks)
    require_name(subject, "this PyTorchJob", room_for_a_name(roles))
    return as_yaml(pytorch_job(subject, roles, metadata_of(subject, subject.spec), remarks))
