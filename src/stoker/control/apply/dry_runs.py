"""Asks their places whether new workloads could run there. Those of local pools ask nothing."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from stoker.control.endpoints.version import Version
from stoker.control.errors import NotFound
from stoker.control.runs.preparing import blueprint_of
from stoker.control.services import Services
from stoker.core.gpus.layout import Layout
from stoker.core.gpus.misfit import OVERRIDE
from stoker.core.pods.objections import Objection, Weight
from stoker.core.queue.destinations import pools_elsewhere
from stoker.core.wording import listed
from stoker.pools.interface import Blueprint
from stoker.probes.registry import published
from stoker.spec.errors import Collector, SpecError
from stoker.spec.pins import Pins
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.pool import PoolSpec
from stoker.spec.task import TaskSpec

_AT_ONCE = 8


@dataclass(frozen=True)
class Candidate:
    path: tuple[str, ...]  # in the file
    blueprint: Blueprint
    task: TaskSpec | None = None

    @property
    def name(self) -> str:
        return ".".join(self.path[1::2]) or "it"


def endpoints_elsewhere(
    services: Services, versions: Sequence[Version], skips_checks: bool, layout: Layout
) -> list[Candidate]:
    found = []
    for version in versions:
        if (pool := layout.pools.get(version.spec.pool)) and pool.kind != "local":
            with suppress(NotFound):  # a missing secret has its own mistake
                blueprint = replace(services.blueprint(version), pool=pool, skips_checks=skips_checks)
                found.append(Candidate(("endpoints", version.record.workload), blueprint))
    return found


def tasks_elsewhere(
    services: Services,
    tasks: Mapping[tuple[str, ...], TaskSpec],
    pins: Pins,
    folder: str | None,
    skips_checks: bool,
    layout: Layout,
) -> list[Candidate]:
    found = []
    for path, task in tasks.items():
        if task.pool in pools_elsewhere(layout.pools):
            with suppress(NotFound):
                found.append(
                    Candidate(path, blueprint_of(services, task, "", pins, folder, skips_checks, layout), task)
                )
    return found


async def look_for_runtime_images(
    before: Mapping[str, PoolSpec], after: Mapping[str, PoolSpec], found: Collector
) -> None:
    """A new one replaces the depot, which the revisions that serve need too. So a slip must not get that far."""
    for name, pool in after.items():
        was = getattr(before.get(name), "runtime_image", None)
        if isinstance(pool, KubernetesPoolSpec) and pool.runtime_image not in (None, was):
            try:
                await asyncio.to_thread(published, pool.runtime_image or "", pool.insecure_registries)
            except SpecError as error:  # otherwise the nodes may have access that the server lacks
                if "has no such image" in str(error):
                    fix = f"`stoker build --runtime --tag {pool.runtime_image} --push` makes it."
                    found.add(f"{error} {fix} {OVERRIDE}", "pools", name, "runtime_image")


async def sound_out(services: Services, candidates: Sequence[Candidate], found: Collector) -> list[str]:
    """Returns the notes. What is said of many workloads is said once, at the first."""
    inspector, free = services.pool.inspector(), asyncio.Semaphore(_AT_ONCE)

    async def ask(candidate: Candidate) -> list[Objection]:
        async with free:
            return await inspector.objections(candidate.blueprint, candidate.task)

    concerned: dict[Objection, list[Candidate]] = {}
    for candidate, objections in zip(candidates, await asyncio.gather(*map(ask, candidates)), strict=True):
        for objection in dict.fromkeys(objections):
            concerned.setdefault(objection, []).append(candidate)
    notes = []
    for objection, (first, *others) in concerned.items():
        if objection.weight is Weight.NOTE:
            notes.append(f"{listed([each.name for each in (first, *others)])}: {objection.text}")
            continue
        also = f" The same goes for {listed([each.name for each in others])}." if others else ""
        override = f" {OVERRIDE}" if objection.weight is Weight.ERROR else ""
        stop = "." if (also or override) and not objection.text.endswith((".", "?")) else ""
        found.add(f"{objection.text}{stop}{also}{override}", *first.path, *objection.setting)
    return notes
