"""Puts in place what a task needs: its code, its data, and its environment or image."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path

from stoker.background import in_thread
from stoker.core.gpus.cards import Card
from stoker.core.models.payload import Program
from stoker.home import Storage
from stoker.host.envs.build import Environment
from stoker.host.workfolders import copy_snapshot
from stoker.pools.data import Bring, DataCopier
from stoker.pools.interface import Blueprint, Observer, StartFailed
from stoker.pools.local.containers import Containers
from stoker.pools.local.tasks.benches import CommandBench, Ground
from stoker.pools.local.tasks.containers import ContainerBench
from stoker.pools.local.tasks.keeper import TaskKeeper
from stoker.pools.tasks import Task, Workbench
from stoker.spec.errors import SpecError
from stoker.spec.runs.data import Data
from stoker.spec.task import TaskSpec

# Builds the environment of a command that is to run in a folder.
Install = Callable[[Blueprint, Path, list[Card], Observer], Awaitable[tuple[Environment | None, tuple[Program, ...]]]]


class LocalTasks:
    """Implements Tasks."""

    def __init__(self, storage: Storage, containers: Containers, install: Install) -> None:
        self._storage = storage
        self._install = install
        self._containers = containers
        self.keeper = TaskKeeper(storage.tasks, containers.images)

    async def prepare(self, spec: TaskSpec, blueprint: Blueprint, cards: list[Card], observer: Observer) -> Workbench:
        return await self.bench_for(spec.data, blueprint, cards, observer)

    async def bench_for(
        self,
        data: Sequence[Data],
        blueprint: Blueprint,
        cards: list[Card],
        observer: Observer,
        bring: Bring | None = None,
    ) -> CommandBench | ContainerBench:
        try:
            with ExitStack() as held:
                scratch = self.keeper.scratch.new(held)
                project = await self._project(blueprint, scratch)
                copy_data = partial(
                    DataCopier(blueprint, project, scratch, self._storage.root, observer, bring).copy, data
                )
                if blueprint.spec.is_in_containers:
                    build = await self._containers.prepare(blueprint, None, cards, observer)
                    held.callback(build.release)
                    ground = Ground(blueprint, project, scratch, await copy_data(), held.pop_all())
                    return ContainerBench(self.keeper, ground, build, self._containers.keeper)
                python, programs = await self._install(blueprint, project, cards, observer)
                ground = Ground(blueprint, project, scratch, await copy_data(), held.pop_all())
                return CommandBench(self.keeper, ground, python, programs)
        except (SpecError, OSError) as error:
            raise StartFailed(str(error)) from None

    async def found(self, on_problem: Callable[[str], None]) -> dict[str, Task]:
        tasks = self.keeper.found(on_problem)
        await asyncio.gather(*(tasks.pop(name).remove() for name in list(tasks) if not tasks[name].has_begun))
        for failure in await asyncio.gather(*(task.check() for task in tasks.values()), return_exceptions=True):
            if failure:
                on_problem(f"could not check a task that was starting when the last server ended: {failure}")
        return dict(tasks)

    def take_ports(self, count: int) -> AbstractContextManager[tuple[int, ...]]:
        return self.keeper.take_ports(count)

    async def _project(self, blueprint: Blueprint, scratch: Path) -> Path:
        if blueprint.folder:
            if not blueprint.folder.is_dir():
                raise SpecError(f"The project's folder, {blueprint.folder}, is gone. Apply it again from where it is.")
            return blueprint.folder
        code = blueprint.pins.code
        return await in_thread(copy_snapshot, self._storage.trees / code.key if code else None, scratch)
