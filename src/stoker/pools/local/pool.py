"""Runs replicas as processes of this machine."""

import asyncio
import os
import shutil
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from stoker.core.gpus.cards import Card
from stoker.core.models.payload import Program
from stoker.home import Storage
from stoker.host.cards import BrokenDriver, find_cards, find_driver
from stoker.host.envs.build import Environment, Environments
from stoker.host.envs.imported import not_installed
from stoker.host.envs.recipe import MustSuit, Recipe
from stoker.host.family import Heritage, Origin
from stoker.host.installing import asks_for_nothing, recipe_for, source_for, wanted_for
from stoker.host.remote.errors import Unreachable
from stoker.host.remote.fetcher import Fetcher
from stoker.host.sources import Source, missing_modules, require_extra
from stoker.host.workers import Workers
from stoker.host.workfolders import WorkFolders
from stoker.pools.interface import Blueprint, Build, Inspector, Observer, SourceUnreachable, StartFailed, Survivor
from stoker.pools.local.build import LocalBuild
from stoker.pools.local.commands import CommandBuild
from stoker.pools.local.containers import Containers
from stoker.pools.local.inspecting import LocalInspector
from stoker.pools.local.servers import Servers
from stoker.pools.local.tasks.pool import LocalTasks
from stoker.pools.payloads import code_of
from stoker.probes.payload import declared_programs, installed_programs
from stoker.spec.choices import Wake
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import SpecError
from stoker.spec.model import CodeModel
from stoker.spec.pins import Pin, Pins
from stoker.worker.messages import OnnxModel, Setting


class LocalPool:
    def __init__(self, storage: Storage, template_budget: int, own_folder: Path | None = None) -> None:
        """With `own_folder`, code runs where the user keeps it, not in a snapshot."""
        self._storage = storage
        self._own_folder = own_folder
        self._is_contained = False
        self._workers = Workers(template_budget)
        self._fetcher = Fetcher(storage.downloads)
        self._environments = Environments(storage.envs, storage.packages)
        self._work = WorkFolders(storage.work, storage.trees)
        self._servers = Servers()
        self._containers = Containers(storage, self._servers)
        self.tasks = LocalTasks(storage, self._containers, self._install)

    def note_that_it_is_contained(self) -> None:
        """Only the engine can then tell whether a volume's folder is there, and nobody can add to its Python."""
        self._is_contained = True
        self._containers.mounts.sees_the_machine = False

    async def cards(self) -> list[Card]:
        try:
            return await asyncio.to_thread(find_cards, self._servers.leaders() | self.tasks.keeper.leaders())
        except BrokenDriver as error:
            raise SpecError(str(error)) from None

    async def pin(self, blueprint: Blueprint, key: str, observer: Observer) -> Pin:
        try:
            return await self._fetcher.pin(wanted_for(blueprint.spec, key), blueprint.credentials, observer.progress)
        except Unreachable as error:
            raise SourceUnreachable(str(error)) from None

    def inspector(self) -> Inspector:
        return LocalInspector(self._storage, self._own_folder, self._containers)

    async def prepare(self, blueprint: Blueprint, cards: list[Card], observer: Observer) -> Build:
        try:
            if blueprint.spec.is_in_containers:
                files = await self._fetch(blueprint, "model" if blueprint.spec.engine else "files", observer)
                return await self._containers.prepare(blueprint, files, cards, observer)
            with ExitStack() as held:
                return await self._prepare(blueprint, cards, observer, held)
        except (SpecError, OSError) as error:
            raise StartFailed(str(error)) from None

    async def images_now(self, blueprint: Blueprint) -> Pin | None:
        return await self._containers.images_now(blueprint)

    async def survivors(self, on_problem: Callable[[str], None]) -> list[Survivor]:
        return await self._containers.survivors(on_problem)

    async def survivors_again(self, on_problem: Callable[[str], None]) -> list[Survivor]:
        """For a pool that outlives its servers, once each replica has been stopped or left."""
        self._containers.keeper.forget_groups()
        return await self.survivors(on_problem)

    async def keep_only(self, needed: Iterable[Pins]) -> None:
        await self._containers.keep_only(needed)

    def leave_containers(self) -> None:
        self._servers.leaves_containers = True

    async def close(self) -> None:
        await asyncio.gather(self._workers.close(), self._servers.close())
        await self._containers.close()

    async def _prepare(self, blueprint: Blueprint, cards: list[Card], observer: Observer, held: ExitStack) -> Build:
        spec, code = blueprint.spec, blueprint.pins.code.key if blueprint.pins.code else None
        if (folder := self._own_folder) is None:
            folder = await self._work.enter(code)
            held.callback(self._work.leave, code)
        weights = await self._fetch(blueprint, "files" if spec.files else "model", observer)
        real_cards = [card for card in cards if not card.is_simulated]
        if spec.is_server:
            environment, programs = await self._install(blueprint, folder, cards, observer, weights)
            return CommandBuild(
                blueprint, folder, weights, environment, self._servers, observer, held.pop_all(), programs
            )
        source = source_for(spec, folder, weights, self._kept_code() if isinstance(spec.model, CodeModel) else None)
        environment = await self._environment(blueprint, source, real_cards, observer)
        programs = await asyncio.to_thread(_programs, spec, folder, weights, environment, cards)
        activation = environment.variables if environment else {}
        heritage = Heritage(
            source.model,
            Setting(str(folder), spec.env | activation, blueprint.secrets),
            str(environment.python) if environment else sys.executable,
            source.imports,
            bool(real_cards),
            _nearest_origin(spec, source),
        )
        family = self._workers.add(heritage, observer.event)
        held.callback(self._workers.remove, family)
        key = environment.key if environment else None
        return LocalBuild(
            spec, heritage, family, cards, key, self._workers, observer, held.pop_all(), not self._own_folder, programs
        )

    async def _install(
        self, blueprint: Blueprint, folder: Path, cards: list[Card], observer: Observer, files: Path | None = None
    ) -> tuple[Environment | None, tuple[Program, ...]]:
        """For a command that is to run in `folder`."""
        real_cards = [card for card in cards if not card.is_simulated]
        environment = await self._environment(blueprint, None, real_cards, observer)
        return environment, await asyncio.to_thread(_programs, blueprint.spec, folder, files, environment, cards)

    async def _fetch(self, blueprint: Blueprint, key: str, observer: Observer) -> Path | None:
        pin: Pin | None = getattr(blueprint.pins, key)
        if pin is None:
            return None
        if pin.kind != "tree":
            folder = await self._fetcher.fetch(
                wanted_for(blueprint.spec, key), pin, blueprint.credentials, observer.progress
            )
        elif not (folder := self._storage.trees / pin.key).is_dir():
            raise SpecError(f"The snapshot of its `{key}` is no longer on the server's disk. Apply it again.")
        return folder / pin.entry

    async def _environment(
        self, blueprint: Blueprint, source: Source | None, real_cards: list[Card], observer: Observer
    ) -> Environment | None:
        recipe = await asyncio.to_thread(recipe_for, blueprint.spec, code_of(blueprint, self._storage), source)
        recipe = replace(recipe, left_out=(self._storage.root,)) if blueprint.folder else recipe
        if not asks_for_nothing(recipe) or (self._is_contained and missing_modules(recipe.extra)):
            return await self._build(blueprint, recipe, real_cards, observer)
        require_extra(recipe.extra, has_driver=bool(real_cards))
        if lacking := not_installed(blueprint.imported):
            try:
                return await self._build(
                    blueprint, replace(recipe, requirements=blueprint.imported), real_cards, observer
                )
            except SpecError as error:  # it may import them only now and then
                names = ", ".join(lacking)
                observer.event(
                    f"runs without {names}, which its code imports and its machine lacks. {error}", is_warning=True
                )
        return None

    async def _build(
        self, blueprint: Blueprint, recipe: Recipe, real_cards: list[Card], observer: Observer
    ) -> Environment:
        if real_cards:
            must_suit: MustSuit = "no card" if blueprint.skips_checks else "one card"
            recipe = replace(recipe, driver=find_driver(real_cards), must_suit=must_suit)

        def on_output(line: str) -> None:
            observer.output(line)
            observer.progress(f"Building its environment: {line.strip()[:100]}", 0, 0)

        environment = await self._environments.ensure(recipe, blueprint.spec.env | blueprint.secrets, on_output)
        os.utime(self._storage.envs / environment.key)  # those that were used longest ago go first
        return environment

    def _kept_code(self) -> Path | None:
        if self._own_folder is None:
            return None
        folder = self._storage.work / "kept-code"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        return folder


def _programs(
    spec: EndpointSpec, folder: Path, model: Path | None, own: Environment | None, cards: list[Card]
) -> tuple[Program, ...]:
    if not cards:
        return ()
    return declared_programs(spec, folder, {}) + installed_programs(spec, folder, model, own.python if own else None)


def _nearest_origin(spec: EndpointSpec, source: Source) -> Origin:
    # Elsewhere, system libraries do not survive a fork without an exec.
    if spec.wake is Wake.SPAWN or sys.platform != "linux":
        return Origin.SPAWN
    return Origin.BASE if isinstance(source.model, OnnxModel) else Origin.TEMPLATE
