"""Looks up what the remote names in a file's endpoints stand for now."""

import asyncio
from dataclasses import replace

from stoker.control.endpoints.version import Version
from stoker.control.journal import Reporter
from stoker.control.registry import Registry
from stoker.core.runs.shipping import outlasts, shipped_in
from stoker.pools.interface import Blueprint, SourceUnreachable
from stoker.spec.errors import Collector, SpecError
from stoker.spec.model import HubModel, RemoteModel
from stoker.spec.pins import Pin, Pins
from stoker.spec.project import Project

_LOOKUPS_AT_ONCE = 4


class Pinner:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._lookups = asyncio.Semaphore(_LOOKUPS_AT_ONCE)

    async def pin_remote(self, project: Project, local: dict[str, Pins]) -> tuple[dict[str, Pins], list[str]]:
        services, found, pins, notes = self._registry.services, Collector(), dict(local), []
        lookups: dict[object, asyncio.Task[Pin]] = {}
        places = []
        for name, spec in project.endpoints.items():
            for key in (key for key in ("model", "files") if isinstance(getattr(spec, key), HubModel | RemoteModel)):
                blueprint = services.secrets.blueprint(spec, Pins())
                same = (key, getattr(spec, key), spec.task, spec.trust_remote_code, *blueprint.credentials.items())
                if same not in lookups:
                    lookups[same] = asyncio.create_task(self._look_up(blueprint, key, name))
                places.append((name, key, lookups[same]))
        await asyncio.gather(*lookups.values(), return_exceptions=True)
        for name, key, lookup in places:
            with found.at("endpoints", name, key):
                try:
                    pin = lookup.result()
                except SourceUnreachable as error:
                    pin = self._deployed_pin(project, name, local[name]) or self._applied_pin(project, name, key, error)
                    notes.append(f"{name} keeps the `{key}` that it has, since its source can't be reached: {error}")
                pins[name] = replace(pins[name], **{key: pin})
        found.raise_any()
        return pins, notes

    async def pin_moved_images(self, project: Project, pins: dict[str, Pins]) -> dict[str, Pins]:
        """A tag that was built or pulled again on the engine is a change, though the file is the same."""
        services, endpoints = self._registry.services, self._registry.endpoints

        async def now(name: str) -> Pins:
            applied = endpoints[name].rollout.newest.version
            wanted = Version(replace(applied.record, pins=pins[name]), project.endpoints[name])
            if wanted.with_images_of(applied).record.pins.image is None:
                return pins[name]
            async with self._lookups:
                return replace(pins[name], image=await services.pool.images_now(services.blueprint(wanted)))

        names = [name for name, spec in project.endpoints.items() if spec.is_in_containers and name in endpoints]
        return pins | dict(zip(names, await asyncio.gather(*map(now, names)), strict=True))

    async def _look_up(self, blueprint: Blueprint, key: str, name: str) -> Pin:
        services = self._registry.services
        async with self._lookups:
            return await services.pool.pin(blueprint, key, Reporter(name, services.journal))

    def _deployed_pin(self, project: Project, name: str, local: Pins) -> Pin | None:
        endpoint = self._registry.endpoints.get(name)
        applied = endpoint.rollout.newest.version.record.pins if endpoint else Pins()
        return shipped_in(applied) if outlasts(applied, project.endpoints[name], local) else None

    def _applied_pin(self, project: Project, name: str, key: str, error: SourceUnreachable) -> Pin:
        endpoint = self._registry.endpoints.get(name)
        if endpoint is None or getattr(endpoint.spec, key) != getattr(project.endpoints[name], key):
            raise SpecError(str(error))
        pin: Pin = getattr(endpoint.rollout.newest.version.record.pins, key)
        return pin
