"""What this home has made on Vertex AI, or is about to make. Each is on disk first."""

from dataclasses import dataclass, field
from typing import Literal

from stoker.core.hosted.vertex import Hardware
from stoker.home import Storage
from stoker.pools.clouds.owner import folder_of
from stoker.pools.platforms.records import Records
from stoker.pools.platforms.vertex.calls import Site


@dataclass(frozen=True)
class ModelRecord:
    id: str
    site: Site
    pin: str  # the key of its revisions' image pin


@dataclass(frozen=True)
class DeploymentRecord:
    id: str  # its endpoint's
    site: Site
    pool: str
    workload: str
    revision: str
    model: str
    hardware: Hardware
    account: str | None
    route: str
    health: str
    stage: Literal["deploying", "serving", "leaving"] = "deploying"
    asked_at: float = field(default=0, compare=False)


def deployment_records(storage: Storage) -> Records[DeploymentRecord]:
    return Records(folder_of(storage, "vertex") / "deployments", DeploymentRecord)


def still_billing(storage: Storage) -> list[str]:
    """What to tell of each deployment that a server has left, in whole sentences."""
    return list(map(left_behind, deployment_records(storage).read()))


def left_behind(record: DeploymentRecord) -> str:
    where = f"{record.workload} still bills on Vertex AI, as the endpoint {record.id} in {record.site}"
    return f"{where}. The next server {'removes' if record.stage == 'leaving' else 'adopts or removes'} it."
