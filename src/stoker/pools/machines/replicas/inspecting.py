"""Tells what a revision will put on its cards, from its files and its images' registries. The machine may be off."""

import asyncio
from contextlib import suppress

from stoker.core.gpus.cards import Card
from stoker.core.models.payload import Payload
from stoker.core.pods.objections import Objection
from stoker.home import Storage
from stoker.pools.interface import Blueprint
from stoker.pools.payloads import code_of, declared_payload
from stoker.probes.payload import images_of
from stoker.probes.registry import published_env
from stoker.spec.errors import SpecError
from stoker.spec.task import TaskSpec


class MachineInspector:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._configs: dict[tuple[str, bool], asyncio.Future[dict[str, str]]] = {}

    async def payload(self, blueprint: Blueprint, cards: list[Card]) -> Payload:
        is_arm, storage = any(card.is_arm for card in cards), self._storage
        variables = {name: await self._published(image, is_arm) for name, image in images_of(blueprint.spec).items()}
        return await asyncio.to_thread(declared_payload, blueprint, storage, code_of(blueprint, storage), variables)

    async def objections(self, blueprint: Blueprint, task: TaskSpec | None) -> list[Objection]:
        """As on the server's own machine, placement finds them."""
        return []

    def _published(self, image: str, is_arm: bool) -> asyncio.Future[dict[str, str]]:
        if (image, is_arm) not in self._configs:
            self._configs[image, is_arm] = asyncio.ensure_future(asyncio.to_thread(_in_registry, image, is_arm))
        return self._configs[image, is_arm]


def _in_registry(image: str, is_arm: bool) -> dict[str, str]:
    with suppress(SpecError):
        return published_env(image, is_arm=is_arm)
    return {}
