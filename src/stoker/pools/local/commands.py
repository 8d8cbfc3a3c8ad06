"""A revision that is a shell line, ready to start on this machine."""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from stoker.core.gpus.shares import share_variables
from stoker.core.models.payload import Program
from stoker.host.command import Command
from stoker.host.environment import inherited_variables
from stoker.host.envs.build import Environment
from stoker.host.running import Launch
from stoker.pools.interface import Blueprint, Observer
from stoker.pools.local.servers import LocalServer, Servers


@dataclass
class CommandBuild:
    blueprint: Blueprint
    folder: Path
    files: Path | None
    python: Environment | None
    servers: Servers
    observer: Observer
    held: ExitStack
    programs: tuple[Program, ...]

    images = None

    @property
    def environment(self) -> str | None:
        return self.python.key if self.python else None

    async def warm(self) -> None:
        """All of a command's start may need its card."""

    async def start(self, cards: tuple[str, ...], share: int | None, on_born: Callable[[int], None]) -> LocalServer:
        spec = self.blueprint.spec
        variables = command_variables(self.blueprint, self.python, cards, share)
        variables |= {"STOKER_FILES": str(self.files)} if self.files else {}
        launch = Launch(("/bin/sh", "-c", spec.run or ""), variables, str(self.folder))
        return await self.servers.start(
            partial(Command.start, launch, spec.port, spec.health), spec, cards, self.observer
        )

    def pids(self) -> dict[str, int | None]:
        return {}

    def release(self) -> None:
        self.held.close()


def command_variables(
    blueprint: Blueprint, python: Environment | None, cards: tuple[str, ...], share: int | None
) -> dict[str, str]:
    inherited = inherited_variables()
    return {
        **inherited,
        "PATH": os.pathsep.join([inherited.get("PATH", os.defpath), os.path.dirname(sys.executable)]),
        "PYTHONUNBUFFERED": "1",
        **share_variables(share),
        **blueprint.spec.env,
        **blueprint.secrets,
        **(python.variables if python else {}),
        "CUDA_VISIBLE_DEVICES": ",".join(cards),
    }
