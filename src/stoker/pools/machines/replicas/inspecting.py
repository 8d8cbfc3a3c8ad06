"""Tells what a revision will put on its cards, from its files and its images' registries. The machine may be off."""

import asyncio

from stoker.core.gpus.cards import Card
from stoker.core.models.payload import Payload
from stoker.core.pods.objections import Objection
from stoker.home import Storage
from stoker.pools.interface import Blueprint
from stoker.pools.payloads import code_of, declared_payload, published_variables
from stoker.probes.payload import images_of
from stoker.spec.task import TaskSpec


class MachineInspector:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._configs: dict[tuple[str, bool], asyncio.Future[dict[str, str] | None]] = {}

    async def payload(self, blueprint: Blueprint, cards: list[Card]) -> Payload:
        is_arm, storage = any(card.is_arm for card in cards), self._storage
        variables = {
            name: await self._published(image, is_arm) or {} for name, image in images_of(blueprint.spec).items()
        }
        return await asyncio.to_thread(declared_payload, blueprint, storage, code_of(blueprint, storage), variables)

    async def objections(self, blueprint: Blueprint, task: TaskSpec | None) -> list[Objection]:
        """As on the server's own machine, placement finds them."""
        return []

    def _published(self, image: str, is_arm: bool) -> asyncio.Future[dict[str, str] | None]:
        if (image, is_arm) not in self._configs:
            self._configs[image, is_arm] = asyncio.ensure_future(asyncio.to_thread(published_variables, image, is_arm))
        return self._configs[image, is_arm]
