"""Someone else's HTTP server on this machine, be it a command or a group of containers."""

import asyncio
from dataclasses import dataclass, field
from typing import Protocol

from stoker.core.diagnosis import Exit
from stoker.host.health import Probe


@dataclass(frozen=True)
class Launch:
    """A process for the host to start."""

    arguments: tuple[str, ...]
    env: dict[str, str] = field(repr=False)
    folder: str | None = None


class Running(Protocol):
    @property
    def port(self) -> int:
        """Where it takes requests, on this machine's loopback."""

    @property
    def inner_port(self) -> int | None:
        """What that is inside its own network, if it has one."""

    @property
    def probes(self) -> tuple[Probe, ...]:
        """It is ready once all of them pass."""

    @property
    def pids(self) -> tuple[int, ...]:
        """The roots of its process trees, as this machine numbers them. Empty if they are on another."""

    @property
    def ended(self) -> asyncio.Future[Exit]:
        """Done once any of its parts has ended, and what that printed has been passed on."""

    async def stop(self) -> None:
        """Returns once nothing is left of it. It never raises, and may be called again."""

    async def leave(self) -> None:
        """Stop watching it, so that the next server can adopt it. What can't outlive the server is stopped."""

    def entering(self, arguments: tuple[str, ...], container: str | None, has_terminal: bool) -> Launch:
        """How to run a further command in it, with standard input. Raises SpecError for an unknown container."""
