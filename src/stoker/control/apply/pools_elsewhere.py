"""The pools of a file that are elsewhere: their machines, whether they can be used, and what they cost."""

import asyncio
from collections.abc import Collection, Mapping
from time import time

from stoker.control.registry import Registry, Update
from stoker.core.elsewhere import prices
from stoker.core.gpus.layout import Layout
from stoker.core.machines.choosing import Tenant, tenants_in, with_machine
from stoker.core.pods.outline import Spec
from stoker.spec.errors import Collector, SpecError
from stoker.spec.kinds import DefinedSpec
from stoker.spec.pins import Pins
from stoker.spec.places.machine import RentedPoolSpec
from stoker.spec.places.platform import PlatformPoolSpec
from stoker.spec.pool import PoolSpec
from stoker.spec.project import Project


def is_as_applied(written: PoolSpec, applied: PoolSpec | None) -> bool:
    """One that leaves its machine to Stoker is, whichever that has become."""
    if isinstance(written, RentedPoolSpec) and isinstance(applied, RentedPoolSpec) and not written.machine:
        return written.model_copy(update={"machine": applied.machine}) == applied
    return written == applied


def chosen_for(
    registry: Registry, project: Project, name: str, pins: Mapping[str, Pins], pruned: Collection[str]
) -> PoolSpec:
    """With a machine for the file's workloads, and for all others that use the pool. Raises Misfit."""
    if not isinstance(pool := project.pools[name], RentedPoolSpec):
        return pool
    versions = ((other, each.rollout.newest.version) for other, each in registry.endpoints.items())
    others = [Tenant(other, version.spec, version.record.pins) for other, version in versions]
    others += [Tenant(other, t) for other, each in registry.definitions.items() for t in each.spec.tasks().values()]
    others = [each for each in others if each.name not in project.sections and each.name not in pruned]
    others += [Tenant(run.label, task) for run in registry.unfinished_runs() for task in run.tasks]
    tenants = [*tenants_in(project, name, pins), *(each for each in others if each.spec.pool == name)]
    return with_machine(name, pool, tenants, time())


async def survey(registry: Registry, project: Project) -> list[str]:
    """Of the pools that are not rented, and are new, changed or unread. Returns notes. Raises Mistakes."""
    layout = registry.services.room.layout
    pools = {name: pool for name, pool in project.pools.items() if not isinstance(pool, RentedPoolSpec)}
    due = {name: pool for name, pool in pools.items() if pool != layout.pools.get(name) or layout.is_unread(name)}
    return await _survey(registry, project, due)


async def survey_rented(registry: Registry, project: Project, planned: Layout) -> list[str]:
    """With the machines that the plan gives them, which may change though their part of the file does not."""
    applied = registry.services.room.layout.pools
    pools = {name: pool for name, pool in planned.pools.items() if isinstance(pool, RentedPoolSpec)}
    due = {name: pool for name, pool in pools.items() if name in project.pools and pool != applied.get(name)}
    return await _survey(registry, project, due)


async def _survey(registry: Registry, project: Project, due: Mapping[str, PoolSpec]) -> list[str]:
    layout, found, notes = registry.services.room.layout, Collector(), []
    used = {spec.pool for spec in project.endpoints.values()} | {task.pool for _, task in project.tasks()}

    async def ask(name: str, pool: PoolSpec) -> None:
        try:
            notes.extend(await registry.services.pool.survey(name, pool))
        except SpecError as error:
            if name not in used and name not in layout.pools and isinstance(pool, RentedPoolSpec | PlatformPoolSpec):
                notes.append(f"Pool {name}, which nothing uses yet, won't work as things stand. {error}")
                return
            with found.at("pools", name):
                raise

    await asyncio.gather(*map(ask, due, due.values()))
    found.raise_any()
    return notes


def prices_of(update: Update, layout: Layout) -> list[str]:
    workloads: dict[str, Spec] = {version.record.workload: version.spec for version in update.versions}
    for each in update.definitions:
        workloads |= named_tasks(each.name, each.spec)
    return prices(layout.pools, workloads, {pool.name for pool in update.pools})


def named_tasks(name: str, spec: DefinedSpec) -> dict[str, Spec]:
    return {".".join((name, *path[1::2])): task for path, task in spec.tasks().items()}
