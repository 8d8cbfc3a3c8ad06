"""Puts a task's environment or image in place, and then judges what that turned out to hold."""

from dataclasses import replace
from pathlib import Path

from stoker.control.errors import NotFound
from stoker.control.services import Services
from stoker.core.gpus.footprint import Need
from stoker.core.gpus.layout import Layout
from stoker.core.models.payload import Payload
from stoker.pools.interface import Blueprint, Observer
from stoker.pools.tasks import Workbench
from stoker.spec.errors import SpecError
from stoker.spec.pins import Pins
from stoker.spec.task import TaskSpec


def blueprint_of(
    services: Services, spec: TaskSpec, name: str, pins: Pins, folder: str | None, skips_checks: bool, layout: Layout
) -> Blueprint:
    """For a spec whose pool is there. Raises NotFound."""
    blueprint, pool = services.secrets.blueprint(spec.as_command(), pins), layout.pools[spec.pool]
    return replace(blueprint, name=name, pool=pool, skips_checks=skips_checks, folder=Path(folder) if folder else None)


def need_of(spec: TaskSpec, workbench: Workbench, skips_checks: bool, layout: Layout) -> Need | None:
    """None on the CPU. Raises SpecError."""
    return layout.need(spec.as_command(), Pins(), None, Payload(workbench.programs, is_binding=not skips_checks))


async def prepare(
    services: Services,
    spec: TaskSpec,
    name: str,
    pins: Pins,
    folder: str | None,
    skips_checks: bool,
    observer: Observer,
) -> tuple[Workbench, Need | None]:
    """Raises SpecError if it can't run here, and StartFailed if its environment or image can't be had."""
    room = services.room
    await room.look_again_if_broken()
    cards = room.layout.cards_for(spec.as_command(), pins)
    try:
        blueprint = blueprint_of(services, spec, name, pins, folder, skips_checks, room.layout)
    except NotFound as error:
        raise SpecError(str(error)) from None
    services.preparing.append(name)
    try:
        workbench = await services.tasks.prepare(spec, blueprint, cards, observer)
    finally:
        services.preparing.remove(name)
    try:
        return workbench, need_of(spec, workbench, skips_checks, room.layout)
    except SpecError:
        workbench.release()
        raise
