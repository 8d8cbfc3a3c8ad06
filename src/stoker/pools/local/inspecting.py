"""Looks up what a revision will put on this machine's cards, with nothing pulled, installed or downloaded."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from stoker.core.gpus.cards import Card
from stoker.core.models.payload import Payload
from stoker.core.pods.objections import Objection
from stoker.home import Storage
from stoker.pools.interface import Blueprint
from stoker.pools.local.containers import Containers
from stoker.pools.payloads import code_of, declared_payload, model_of, published_variables
from stoker.probes import payload as probes
from stoker.spec.task import TaskSpec


class LocalInspector:
    def __init__(self, storage: Storage, own_folder: Path | None, containers: Containers) -> None:
        self._storage = storage
        self._own_folder = own_folder
        self._containers = containers
        self._configs: dict[str, asyncio.Future[dict[str, str] | None]] = {}

    async def payload(self, blueprint: Blueprint, cards: list[Card]) -> Payload:
        variables, is_podman = {}, False
        if blueprint.spec.is_in_containers:
            at_hand = await self._containers.at_hand(blueprint)
            is_podman = at_hand.engine == "podman"
            for name, reference in probes.images_of(blueprint.spec).items():
                published = None if name in at_hand.final else await self._published(reference, cards[0].is_arm)
                variables[name] = at_hand.variables.get(name, {}) if published is None else published
        return await asyncio.to_thread(self._read, blueprint, variables, is_podman)

    async def objections(self, blueprint: Blueprint, task: TaskSpec | None) -> list[Objection]:
        """Here, placement finds them."""
        return []

    def _published(self, reference: str, is_arm: bool) -> asyncio.Future[dict[str, str] | None]:
        if reference not in self._configs:
            self._configs[reference] = asyncio.ensure_future(asyncio.to_thread(published_variables, reference, is_arm))
        return self._configs[reference]

    def _read(self, blueprint: Blueprint, variables: Mapping[str, Mapping[str, str]], is_podman: bool) -> Payload:
        folder = self._own_folder or code_of(blueprint, self._storage)
        declared = declared_payload(blueprint, self._storage, folder, variables, is_podman)
        installed = probes.installed_programs(blueprint.spec, folder, model_of(blueprint, self._storage))
        return replace(declared, programs=declared.programs + installed)
