"""The local pool's containers: prepares revisions, starts their replicas, and finds those of an earlier server."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec

from stoker.core.gpus.cards import Card
from stoker.core.models.payload import Program
from stoker.home import Storage
from stoker.host.containers.arrival import can_look_inside
from stoker.host.containers.engine import Engine, connect
from stoker.host.containers.errors import EngineError, Missing
from stoker.host.containers.group import Group
from stoker.host.containers.keeper import Keeper
from stoker.host.containers.state import State
from stoker.host.environment import host_memory
from stoker.pools.interface import Blueprint, Observer, Survivor
from stoker.pools.local.containers.images import AtHand, Images
from stoker.pools.local.containers.mounts import Mounts
from stoker.pools.local.servers import LocalServer, OnOutput, Servers
from stoker.pools.payloads import code_of
from stoker.pools.planning import Prepared, containers_of, plan_for
from stoker.probes.payload import declared_programs
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import SpecError
from stoker.spec.pins import Pin, Pins


@dataclass(frozen=True)
class _Note:
    """Labels a replica's containers, for a later server."""

    name: str
    revision: str
    cards: tuple[str, ...]
    share: int | None


class Containers:
    """It contacts an engine only once a container is wanted, or if an earlier server of this home used one."""

    def __init__(self, storage: Storage, servers: Servers) -> None:
        folder = storage.root / "containers"
        self.storage = storage
        self.servers = servers
        self.keeper = Keeper(folder)
        self.images = Images(storage, self.keeper.ledger)
        self.mounts = Mounts(storage, folder)

    async def prepare(
        self, blueprint: Blueprint, files: Path | None, cards: list[Card], observer: Observer
    ) -> "ContainerBuild":
        """`files` are the spec's `files`, or an engine's model. Raises SpecError."""
        try:
            with ExitStack() as held:
                build = ContainerBuild(self, await _engine_of(blueprint), blueprint, files, cards, observer)
                held.callback(build.release)
                await build.obtain()
                held.pop_all()
        except EngineError as error:
            raise SpecError(str(error)) from None
        if not all(card.is_simulated for card in cards) and not can_look_inside():
            observer.event("nvidia-smi is not on Stoker's PATH, so the engine's word is taken that its cards arrive")
        return build

    async def images_now(self, blueprint: Blueprint) -> Pin | None:
        try:
            return await self.images.now(await _engine_of(blueprint), blueprint)
        except (EngineError, SpecError):
            return None

    async def at_hand(self, blueprint: Blueprint) -> AtHand:
        try:
            return await self.images.at_hand(await _engine_of(blueprint), blueprint)
        except EngineError:
            return AtHand()

    async def keep_only(self, needed: Iterable[Pins]) -> None:
        """Lets go of the images and unpacked models of all other revisions."""
        pins = list(needed)
        await asyncio.to_thread(self.mounts.keep_only, {each.files.key for each in pins if each.files})
        await self.images.keep_only(each.image for each in pins)

    async def survivors(self, on_problem: Callable[[str], None]) -> list[Survivor]:
        return [self._survivor(group, states) for group, states in await self.keeper.survivors(on_problem)]

    async def close(self) -> None:
        await self.keeper.close()

    def _survivor(self, group: Group, states: list[State]) -> Survivor:
        note = msgspec.json.decode(group.record.note, type=_Note)

        async def attach(on_output: OnOutput) -> Group:
            group.watch(states, on_output)
            return group

        async def resume(spec: EndpointSpec, observer: Observer) -> LocalServer:
            return await self.servers.start(attach, spec, note.cards, observer)

        return Survivor(note.name, note.revision, note.cards, note.share, resume, group.stop)


class ContainerBuild:
    environment = None
    programs: tuple[Program, ...] = ()

    def __init__(
        self,
        containers: Containers,
        engine: Engine,
        blueprint: Blueprint,
        files: Path | None,
        cards: list[Card],
        observer: Observer,
    ) -> None:
        self._containers = containers
        self.engine = engine
        self.blueprint = blueprint
        self._files = files
        self.cards = {card.id: card for card in cards}
        self._observer = observer
        self.prepared: dict[str, Prepared] = {}
        self._held = ExitStack()

    @property
    def images(self) -> Pin | None:
        return self.blueprint.pins.image

    async def obtain(self) -> None:
        blueprint, prepare = self.blueprint, self._containers.mounts.prepare
        pin, images = await self._containers.images.obtain(self.engine, blueprint, self._observer, self._held)
        self.blueprint = replace(blueprint, pins=replace(blueprint.pins, image=pin))
        for name, container in containers_of(blueprint.spec).items():
            self.prepared[name] = await asyncio.to_thread(prepare, blueprint, container, images[name], self._files)
        if self.cards:
            variables = {name: image.values for name, image in images.items()}
            folder = code_of(blueprint, self._containers.storage)
            is_podman = self.engine.name == "podman"
            self.programs = await asyncio.to_thread(declared_programs, blueprint.spec, folder, variables, is_podman)

    async def warm(self) -> None:
        """All of a container's start may need its card."""

    async def start(self, cards: tuple[str, ...], share: int | None, on_born: Callable[[int], None]) -> LocalServer:
        launch = partial(self._launch, cards, share)
        return await self._containers.servers.start(launch, self.blueprint.spec, cards, self._observer)

    def pids(self) -> dict[str, int | None]:
        return {}

    def release(self) -> None:
        self._held.close()

    async def _launch(self, cards: tuple[str, ...], share: int | None, on_output: OnOutput) -> Group:
        try:
            try:
                return await self._start_group(cards, share, on_output)
            except Missing:  # someone has pruned the engine's images
                await self.obtain()
                return await self._start_group(cards, share, on_output)
        except EngineError as error:
            raise SpecError(str(error)) from None

    async def _start_group(self, cards: tuple[str, ...], share: int | None, on_output: OnOutput) -> Group:
        blueprint = self.blueprint
        plan = plan_for(blueprint, self.prepared, [self.cards[card] for card in cards], share, host_memory())
        note = msgspec.json.encode(_Note(blueprint.name, blueprint.revision, cards, share)).decode()
        return await self._containers.keeper.start(self.engine, plan, blueprint.name, note, on_output)


async def _engine_of(blueprint: Blueprint) -> Engine:
    engine = await connect(blueprint.pool.container_engine)
    if not engine.is_on_this_machine:
        raise EngineError(
            f"{engine.name.title()} is set to use {engine.setting}, and containers have to run on the server's own "
            "machine. Give the pool a `container_engine` such as unix:///var/run/docker.sock."
        )
    return engine
