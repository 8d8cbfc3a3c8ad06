"""What this home has asked SageMaker for. Each record is on disk before the call that it stands for. These block."""

import hashlib
import json
import math
import time
from dataclasses import asdict, dataclass

from stoker.core.hosted.sagemaker_steps import Stage
from stoker.home import Storage
from stoker.pools.clouds.owner import folder_of
from stoker.pools.platforms.records import Records
from stoker.pools.platforms.sagemaker.calls import Wish
from stoker.pools.tasks import Ending
from stoker.spec.units import format_duration


@dataclass(frozen=True)
class Site:
    region: str
    profile: str | None


@dataclass(frozen=True)
class Kept:
    """An instance, until it is purged. A notebook that has moved to another region has one in each."""

    site: Site
    name: str
    volume: str

    @property
    def id(self) -> str:
        return hashlib.sha256(json.dumps(asdict(self)).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Started:
    """A task, from before its instance is started until control has stored its ending."""

    id: str
    site: Site
    wish: Wish
    logs: tuple[str, ...]
    ends_at: float | None
    stage: Stage = Stage.WANTED
    begun_at: float | None = None
    is_stopping: bool = False
    ending: Ending | None = None
    asked_at: float | None = None  # when its instance was first known to be on, or on its way


def instance_name(owner: str, volume: str) -> str:
    digest = hashlib.sha256(f"{owner} {volume}".encode()).hexdigest()[:12]
    return f"stoker-{volume.rpartition('/')[2][:42].rstrip('-')}-{digest}"


def instance_records(storage: Storage) -> Records[Kept]:
    return Records(folder_of(storage, "sagemaker") / "instances", Kept)


def task_records(storage: Storage) -> Records[Started]:
    return Records(folder_of(storage, "sagemaker") / "tasks", Started)


def still_billing(storage: Storage) -> list[str]:
    """What to tell of each instance that a server has left on, in whole sentences."""
    records = task_records(storage).read()
    now = time.time()
    left = (each for each in records if each.stage is not Stage.WANTED and not each.ending)
    return [_left_on(each, now) for each in left if each.ends_at is None or each.ends_at > now]


def _left_on(record: Started, now: float) -> str:
    wish, idle = record.wish, int(record.wish.limits.partition(" ")[0] or 0)
    when = [f"once it has been idle for {format_duration(idle)}"] if idle else []
    when += [f"in {format_duration(math.ceil((record.ends_at - now) / 60) * 60)}"] if record.ends_at else []
    stops = f"It stops itself {', or '.join(when)}" if when else "Nothing stops it but you, or the next server"
    where = f"{wish.machine} {wish.name} in {record.site.region}"
    return f"{wish.workload} is left running on SageMaker, and billed, as the {where}. {stops}."
