"""`kind: sagemaker`."""

import re
from typing import Annotated

from stoker.spec.errors import SpecError, shown
from stoker.spec.places.aws import PROFILE, REGION
from stoker.spec.places.platform import PlatformPoolSpec
from stoker.spec.pool import POOL_SLIPS, PoolKind
from stoker.spec.reading import fields, shapes
from stoker.spec.reading.keys import Keys
from stoker.spec.reading.values import matching
from stoker.spec.units import parse_size

_ROLE = "arn:aws:iam::123456789012:role/notebooks"
_NOT_ON_AL2023 = ("p2", "p3", "p3dn", "g3", "inf1")


def _parse_machine(text: str) -> str:
    name = text.strip().lower().removeprefix("ml.")
    if not re.fullmatch(r"[a-z0-9-]{2,20}\.[a-z0-9]{2,20}", name):
        raise SpecError(f"{shown(text)} is not a type of notebook instance, such as ml.g6.xlarge.")
    if (family := name.partition(".")[0]) in _NOT_ON_AL2023:
        cause = f"Notebook instances now run Amazon Linux 2023, which does not support ml.{family}"
        raise SpecError(f"{cause}. Use an L4 (ml.g6) or an L40S (ml.g6e).")
    return f"ml.{name}"


def _parse_disk(text: str) -> int:
    if not 5 << 30 <= (size := parse_size(text)) <= 16 << 40:
        raise SpecError(f"{shown(text)} is not a size from 5GiB to 16TiB.")
    return size


_parse_role = matching(r"arn:aws[a-z-]*:iam::[0-9]{12}:role/[\w+=,.@/-]{1,576}", f"a role's ARN, such as {_ROLE}")


class SageMakerPoolSpec(PlatformPoolSpec):
    region: Annotated[str, REGION]
    role: Annotated[str, fields.text(_parse_role, "The ARN of the role that its notebooks have.")]
    profile: Annotated[str | None, PROFILE] = None
    machine: Annotated[
        str | None, fields.text(_parse_machine, "The instance type. By default, the cheapest that fits each notebook.")
    ] = None
    disk: Annotated[int, fields.text(_parse_disk, "Of each notebook. By default, 100GiB.", shapes.SIZE)] = 100 << 30


_SLIPS = {"role": "role_arn execution_role", "machine": "instance_type", "disk": "volume_size"}
SAGEMAKER = PoolKind(
    SageMakerPoolSpec,
    Keys("a SageMaker pool", "kind: sagemaker", SageMakerPoolSpec.file_keys(), POOL_SLIPS | _SLIPS),
    {"region": "us-east-1", "role": _ROLE},
)
