"""Tasks that are ready to start."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from stoker.core.models.payload import Program
from stoker.host.envs.build import Environment
from stoker.host.tasks.messages import MARK, Charge
from stoker.pools.data import DATA
from stoker.pools.interface import Blueprint, StartFailed
from stoker.pools.local.commands import command_variables
from stoker.pools.local.tasks.keeper import TaskKeeper
from stoker.pools.local.tasks.task import Intent, LocalTask
from stoker.pools.tasks import Folder, Order


@dataclass(frozen=True)
class Ground:
    """What a task stands on, be it a command or a container."""

    blueprint: Blueprint
    project: Path
    scratch: Path
    data: Mapping[str, Path]  # for each path of the `data` key, its copy
    held: ExitStack

    def folders(self, order: Order) -> dict[str, Folder]:
        own = {"STOKER_SCRATCH": Folder(self.scratch / "scratch")}
        return {**order.folders, **own, **({"STOKER_DATA": Folder(self.scratch / DATA)} if self.data else {})}

    def make_scratch(self) -> None:
        """Raises StartFailed."""
        try:
            (self.scratch / "scratch").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StartFailed(f"Its scratch folder can't be made: {error}. Check the disk.") from None

    def charge(self, order: Order, variables: dict[str, str], command: list[str]) -> Charge:
        blueprint, logs = self.blueprint, [(str(log.folder.absolute()), log.prefix) for log in order.logs]
        secrets = [*blueprint.secrets.values(), *blueprint.secrets_by_name.values(), *order.masked]
        return Charge(logs, secrets, order.timeout, order.grace, variables, command, str(self.project))


@dataclass(frozen=True)
class CommandBench:
    """Implements Workbench."""

    keeper: TaskKeeper
    ground: Ground
    python: Environment | None
    programs: tuple[Program, ...]

    images = None

    @property
    def environment(self) -> str | None:
        return self.python.key if self.python else None

    async def start(self, order: Order) -> LocalTask:
        ground = self.ground
        ground.make_scratch()
        variables = {
            **command_variables(ground.blueprint, self.python, order.cards, order.share),
            **order.variables,
            **{variable: str(folder.path) for variable, folder in ground.folders(order).items()},
            MARK: str(self.keeper.folder_of(order.id)),
            "CUDA_VISIBLE_DEVICES": ",".join(order.cards),
        }
        charge = ground.charge(order, variables, ["/bin/sh", "-c", order.run or ground.blueprint.spec.run or ""])
        return await self.keeper.start(order.id, Intent(ground.scratch.name, order.ports), charge)

    def release(self) -> None:
        self.ground.held.close()
