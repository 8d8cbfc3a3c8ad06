"""Revisions that run in containers on this machine."""

from collections.abc import Callable
from pathlib import Path

from stoker.core.cards import Card
from stoker.home import Storage
from stoker.pools.interface import Blueprint, Build, Observer, Survivor
from stoker.pools.local.servers import Servers
from stoker.spec.errors import SpecError
from stoker.spec.pins import Pin


class Containers:
    def __init__(self, storage: Storage, servers: Servers) -> None:
        self._storage = storage
        self._servers = servers

    async def prepare(self, blueprint: Blueprint, files: Path | None, cards: list[Card], observer: Observer) -> Build:
        """`files` are the spec's `files`, or an engine's model. Raises SpecError."""
        raise SpecError("This version of Stoker doesn't run containers.")

    async def images_now(self, blueprint: Blueprint) -> Pin | None:
        return None

    async def survivors(self, on_problem: Callable[[str], None]) -> list[Survivor]:
        return []

    async def close(self) -> None:
        return
