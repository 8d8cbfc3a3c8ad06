"""A task whose image is in place."""

import asyncio
import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from stoker.core.models.payload import Program
from stoker.host.containers.errors import Missing
from stoker.host.containers.keeper import Keeper
from stoker.host.containers.plan import Member, Mount, Plan, chore_command
from stoker.host.containers.program import engine_variables
from stoker.host.environment import host_memory
from stoker.host.tasks.messages import IN_A_CHORE, INTENT, Enclosure
from stoker.host.tasks.ownership import open_to_all
from stoker.pools.local.containers.pool import ContainerBuild
from stoker.pools.local.tasks.benches import Ground
from stoker.pools.local.tasks.enclosed import SHELL
from stoker.pools.local.tasks.keeper import TaskKeeper
from stoker.pools.local.tasks.task import Intent, LocalTask
from stoker.pools.planning import containers_of, member_for, shared_memory
from stoker.pools.tasks import Folder, Order
from stoker.spec.pins import Pin

_INSIDE = "/mnt/stoker"
_PROJECT = f"{_INSIDE}/project"
_LONGEST_GRACE = 10**8


@dataclass(frozen=True)
class ContainerBench:
    """Implements Workbench."""

    keeper: TaskKeeper
    ground: Ground
    build: ContainerBuild
    maker: Keeper

    environment = None

    @property
    def images(self) -> Pin | None:
        return self.build.images

    @property
    def programs(self) -> tuple[Program, ...]:
        return self.build.programs

    async def start(self, order: Order) -> LocalTask:
        self.ground.make_scratch()
        enclosure, ground, program = self._enclosure(order), self.ground, self.build.engine.program
        cards = tuple(card for card in order.cards if not self.build.cards[card].is_simulated)
        is_published = not order.has_peers
        intent = Intent(ground.scratch.name, order.ports, enclosure, program.address, cards, self.images, is_published)
        charge = ground.charge(order, engine_variables(), [])._replace(container=enclosure)
        return await self.keeper.start(order.id, intent, charge, partial(self._create, order, enclosure))

    def release(self) -> None:
        self.ground.held.close()

    async def _create(self, order: Order, enclosure: Enclosure) -> None:
        for folder in () if enclosure["is_root"] else self._servers_folders(order):
            await asyncio.to_thread(open_to_all, str(folder.path), folder.is_read_only)
        try:
            await self._make(order, enclosure["name"])
        except Missing:  # someone has pruned the engine's images
            await self.build.obtain()
            await self._make(order, enclosure["name"])

    async def _make(self, order: Order, name: str) -> None:
        spec, member = self.ground.blueprint.spec, self._member(order)
        limits = (shared_memory(spec, host_memory()), spec.memory, spec.cpu)
        plan = Plan((member,), (), *limits, 0, order.ports, order.has_peers, is_only_created=True)
        await self.maker.make(self.build.engine, plan, member, name, {"stoker.task": order.id})

    def _member(self, order: Order) -> Member:
        ground, container = self.ground, containers_of(self.ground.blueprint.spec)[""]
        container = container.model_copy(update={"run": order.run or container.run})
        cards = tuple(self.build.cards[card] for card in order.cards)
        member = member_for(ground.blueprint, "", container, self.build.prepared[""], None, cards, order.share)
        folders = ground.folders(order)
        places = {variable: f"{_INSIDE}/{variable.removeprefix('STOKER_').lower()}" for variable in folders}
        mounts = [
            Mount(str(ground.project), _PROJECT, False),
            *(Mount(str(folder.path), places[variable], folder.is_read_only) for variable, folder in folders.items()),
            *(Mount(str(copy), path, False) for path, copy in ground.data.items() if path.startswith("/")),
        ]
        told = {**order.variables, **places}  # as secrets, which no command line shows
        member = replace(
            member,
            env={variable: value for variable, value in member.env.items() if variable not in told},
            secrets=member.secrets | told,
            mounts=(*member.mounts, *mounts),
        )
        tenths = str(math.ceil(10 * min(order.grace, _LONGEST_GRACE)))
        arguments = ("-c", SHELL, container.run or "", tenths)
        return replace(member, arguments=arguments, folder=_PROJECT) if container.run else member

    def _enclosure(self, order: Order) -> Enclosure:
        blueprint, engine, image = self.ground.blueprint, self.build.engine, self.build.prepared[""].image
        written = [folder.path.resolve() for folder in self._servers_folders(order) if not folder.is_read_only]
        project = blueprint.folder and blueprint.folder.resolve()
        seen: list[Path] = [*written, *filter(None, [project]), self.keeper.folder_of(order.id) / INTENT]
        mounts = tuple(Mount(str(path), f"{IN_A_CHORE}{path}", False) for path in dict.fromkeys(seen))
        return Enclosure(
            engine=engine.name,
            command=engine.program.command(),
            name=f"stoker-{order.id}-{self.maker.ledger.owner[:8]}",
            has_shell=bool(order.run or blueprint.spec.run),
            has_memory_limit=bool(blueprint.spec.memory),
            folders=list(map(str, written)),
            project=str(project) if project else None,
            is_root=image.runs_as_root,
            chore=chore_command(engine.name, Member("", image.id, mounts=mounts)),
        )

    def _servers_folders(self, order: Order) -> list[Folder]:
        copy = [] if self.ground.blueprint.folder else [Folder(self.ground.project)]
        return [*self.ground.folders(order).values(), *copy]
