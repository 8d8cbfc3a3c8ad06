"""A job or a notebook whose node and runtime are chosen, and what is sent to the workspace as it starts."""

import json
import math
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from stoker.background import in_thread
from stoker.core.holdup import Holdup
from stoker.core.machines.holdings import HOME_TAG, POOL_TAG, WORKLOAD_TAG
from stoker.core.masking import MASK
from stoker.files import remove_folder
from stoker.pools.clouds.errors import CloudError
from stoker.pools.data import DATA, DataCopier
from stoker.pools.imaging import login_of
from stoker.pools.interface import Blueprint, Observer, StartFailed
from stoker.pools.platforms.databricks import launcher, parcels
from stoker.pools.platforms.databricks.api import NAME_TAG, SETTINGS_TAG, Access, Settings, Workspace
from stoker.pools.platforms.databricks.choosing import idle_minutes, node_for, node_named, runtime_for
from stoker.pools.platforms.databricks.notebooks import NotebookTask
from stoker.pools.platforms.databricks.records import ClusterRecord, Job, Session, TaskRecord
from stoker.pools.platforms.databricks.runs import LAUNCHER, RunTask
from stoker.pools.platforms.databricks.sites import Sites, digest
from stoker.pools.tasks import Order, Task
from stoker.spec.errors import SpecError
from stoker.spec.places.databricks import DatabricksPoolSpec
from stoker.spec.task import TaskSpec
from stoker.spec.units import format_size

# Beyond the job's own timeout, which the launcher keeps: for the node, the image, and the files both ways.
_ALLOWANCE_SECONDS = 3600
_SAVE_SECONDS = 300
_LONGEST_SECONDS = 2**31 - 1
_LAUNCHERS_TEXT = Path(launcher.__file__).read_bytes()


async def settings_for(sites: Sites, spec: TaskSpec, pool: DatabricksPoolSpec) -> Settings:
    """Raises SpecError or CloudError."""
    offering = await sites.offering(access := Access.of(pool))
    node = node_for(spec, pool.machine, offering)
    policy = await sites.envoy(access).call(Workspace.policy_id, pool.policy) if pool.policy else None
    return Settings(node.id, runtime_for(spec.image, node, pool.runtime, offering), offering.user, policy, spec.image)


class _Bench(ABC):
    """Implements Workbench."""

    environment = None
    images = None
    programs = ()

    def __init__(self, sites: Sites, spec: TaskSpec, blueprint: Blueprint) -> None:
        assert isinstance(blueprint.pool, DatabricksPoolSpec)
        self._sites, self._spec, self._blueprint = sites, spec, blueprint
        self._pool, self._access = blueprint.pool, Access.of(blueprint.pool)
        self._envoy = sites.envoy(self._access)

    async def prepare(self, observer: Observer) -> None:
        try:
            self._login = login_of(self._blueprint) if self._spec.image else None
            self._settings = await settings_for(self._sites, self._spec, self._pool)
            offering = await self._sites.offering(self._access)
            self._host, self._cards = offering.host, node_named(self._settings.node, offering).gpus
            await self._gather(observer)
        except (SpecError, CloudError, OSError) as error:
            raise StartFailed(str(error)) from None
        observer.event(f"gets a {self._settings.node} with Databricks Runtime {self._settings.runtime}")

    async def start(self, order: Order) -> Task:
        try:
            self._sites.note_use(self._access, self._pool.volume)
            return self._start(order)
        except OSError as error:
            raise StartFailed(f"It can't be recorded: {error}. Check the server's disk.") from None

    def release(self) -> None:  # noqa: B027
        """It holds nothing."""

    async def _gather(self, observer: Observer) -> None:  # noqa: B027
        """What is to be sent as it starts, if anything."""

    @abstractmethod
    def _start(self, order: Order) -> Task: ...

    def _record(self, order: Order, name: str, variables: dict[str, str]) -> tuple[TaskRecord, dict[str, str]]:
        """With what its scope is to hold. Keys are numbers, since a scope takes no notice of case."""
        values: dict[str, str] = {}

        def reference(value: str) -> str:
            values[key := f"secret-{len(values)}"] = value
            return f"{{{{secrets/{name}/{key}}}}}"

        user, _, password = (self._login or "").partition(":")
        login = (reference(user), reference(password)) if self._login else None
        variables = variables | {variable: reference(value) for variable, value in self._blueprint.secrets.items()}
        workload = self._blueprint.name
        tags = {HOME_TAG: self._sites.owner, POOL_TAG: self._spec.pool, WORKLOAD_TAG: workload, NAME_TAG: name}
        settings = replace(self._settings, login=login, variables=variables, tags=tags)
        settings = replace(settings, tags=tags | {SETTINGS_TAG: digest(settings)})
        logs = [(str(log.folder.absolute()), log.prefix) for log in order.logs]
        record = TaskRecord(
            key=order.id,
            access=self._access,
            name=name,
            workload=workload,
            settings=settings,
            logs=logs,
            cards=self._cards,
        )
        return record, values


class NotebookBench(_Bench):
    def _start(self, order: Order) -> Task:
        volume = next(folder.volume for folder in order.folders.values() if folder.volume)
        name = f"stoker-{self._sites.owner}-notebook-{digest(volume, self._access)}"
        own = self._sites.clusters.by_key.get(name) or ClusterRecord(
            key=name, access=self._access, volume=volume, pool=""
        )
        own.pool = self._spec.pool
        self._sites.clusters.put(own)
        record, secrets = self._record(order, name, self._spec.env)
        record.session = Session(idle_minutes=idle_minutes(order.idle_limit, order.timeout), host=self._host)

        async def supply(on_progress: Callable[[Holdup], None]) -> None:
            await self._envoy.call(Workspace.put_secrets, name, secrets)

        return NotebookTask(self._sites, self._sites.tasks.put(record), supply)


class JobBench(_Bench):
    def __init__(self, sites: Sites, spec: TaskSpec, blueprint: Blueprint) -> None:
        super().__init__(sites, spec, replace(blueprint, folder=None))
        self._scratch = sites.scratch / uuid.uuid4().hex
        self._project = sites.storage.trees / code.key if (code := blueprint.pins.code) else None

    def release(self) -> None:
        self._sites.background.start(in_thread(remove_folder, self._scratch))

    async def _gather(self, observer: Observer) -> None:
        if not self._pool.volume:
            raise SpecError("Its pool has no `volume` any more, through which a job's files travel. Give it one.")
        if self._project and not self._project.is_dir():
            raise SpecError("The snapshot of its code is no longer on the server's disk. Apply it again.")
        project, home = self._project or self._scratch / "project", self._sites.storage.root
        try:
            await DataCopier(self._blueprint, project, self._scratch, home, observer).copy(self._spec.data)
        except BaseException:
            self.release()
            raise

    def _start(self, order: Order) -> Task:
        if order.timeout is None:
            raise StartFailed("A job on Databricks needs a `timeout`.")
        token, blueprint = uuid.uuid4().hex, self._blueprint
        record, secrets = self._record(order, f"stoker-{self._sites.owner}-{order.id}-{token[:8]}", {})
        record.job = Job(
            folder=f"{self._pool.volume}/{record.name}",
            token=token,
            seconds=math.ceil(min(order.timeout + order.grace + _ALLOWANCE_SECONDS, _LONGEST_SECONDS)),
            grace=min(order.grace, _LONGEST_SECONDS),
            kept={name: str(each.path.absolute()) for name, each in order.folders.items() if not each.is_read_only},
            watched=order.watched,
            masked=sorted({*blueprint.secrets.values(), *blueprint.secrets_by_name.values(), *order.masked}),
        )
        return RunTask(self._sites, self._sites.tasks.put(record), partial(self._supply, order, record, secrets))

    async def _supply(
        self, order: Order, record: TaskRecord, secrets: dict[str, str], on_progress: Callable[[Holdup], None]
    ) -> None:
        assert record.job is not None
        folders = {name: each.path for name, each in order.folders.items()}
        folders |= {"STOKER_DATA": self._scratch / DATA} if self._spec.data else {}
        file, there, parts = self._scratch / f"{record.name}.in", record.job.folder, list[str]()
        try:
            on_progress(Holdup("its files to be packed"))
            size = await in_thread(parcels.pack, {"project": self._project, **folders}, file)
            for start in range(0, size, launcher.PART_BYTES):
                on_progress(Holdup(f"its files to reach Databricks ({100 * start // size}% of {format_size(size)})"))
                parts.append(f"in.{len(parts)}")
                await self._envoy.call(
                    Workspace.send_part, str(file), start, launcher.PART_BYTES, f"{there}/{parts[-1]}"
                )
        finally:
            file.unlink(missing_ok=True)
        await self._envoy.call(Workspace.put, f"{there}/{LAUNCHER}", _LAUNCHERS_TEXT)
        await self._envoy.call(Workspace.put, f"{there}/order", self._told(order, record.job, list(folders), parts))
        if secrets:
            await self._envoy.call(Workspace.put_secrets, record.name, secrets)

    def _told(self, order: Order, job: Job, folders: list[str], parts: list[str]) -> bytes:
        """As a file, since Databricks would fill in whatever looks like a template in a parameter or a variable."""
        spec = self._spec
        cards = {"CUDA_VISIBLE_DEVICES": ",".join(map(str, range(spec.gpu.count or 0)))}
        told = {
            "run": order.run or spec.run,
            "variables": {**spec.env, **order.variables, **cards},
            "secrets": list(self._blueprint.secrets),
            "mask": MASK,
            "parts": parts,
            "folders": folders,
            "data": {each.path: f"STOKER_DATA/{each.place}" for each in spec.data if each.path.startswith("/")},
            "kept": list(job.kept),
            "saved": [name for name in job.kept if name == "STOKER_CHECKPOINT"],
            "save_every": _SAVE_SECONDS,
            "watched": "/".join(job.watched) if job.watched else None,
            "timeout": order.timeout,
            "grace": job.grace,
        }
        return json.dumps(told).encode()
