"""What this home has made on Vertex AI, or is about to make. Each is on disk first."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, Literal, TypeVar

import msgspec

from stoker.core.hosted.vertex import Hardware
from stoker.home import Storage, write_private
from stoker.pools.clouds.owner import folder_of
from stoker.pools.platforms.vertex.calls import Site

_FORMAT = 1
_Record = TypeVar("_Record")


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


class Records(Generic[_Record]):
    def __init__(self, folder: Path, sort: type[_Record]) -> None:
        self._folder, self._sort = folder, sort

    def read(self, on_problem: Callable[[str], None]) -> Iterator[_Record]:
        for file in sorted(self._folder.glob("*.json")):
            try:
                fields = msgspec.json.decode(file.read_bytes(), type=dict[str, object])
                if fields.get("format") != _FORMAT:
                    raise ValueError("it is from a later version of Stoker")
                yield msgspec.convert(fields, self._sort)
            except (OSError, ValueError, msgspec.MsgspecError) as error:
                on_problem(f"can't read {file}: {error}. `stoker machines orphans` lists what has no record")

    def write(self, name: str, record: _Record) -> None:
        write_private(self._folder / f"{name}.json", {"format": _FORMAT, **msgspec.to_builtins(record)})

    def drop(self, name: str) -> None:
        (self._folder / f"{name}.json").unlink(missing_ok=True)


def deployment_records(storage: Storage) -> Records[DeploymentRecord]:
    return Records(folder_of(storage, "vertex") / "deployments", DeploymentRecord)


def still_billing(storage: Storage) -> list[str]:
    """What to tell of each deployment that a server has left, in whole sentences."""
    return list(map(left_behind, deployment_records(storage).read(lambda _: None)))


def left_behind(record: DeploymentRecord) -> str:
    where = f"{record.workload} still bills on Vertex AI, as the endpoint {record.id} in {record.site}"
    return f"{where}. The next server {'removes' if record.stage == 'leaving' else 'adopts or removes'} it."
