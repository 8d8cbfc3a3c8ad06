"""The checks that an endpoint passes at apply, for tasks: before anything is queued, pulled or installed."""

import asyncio
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from stoker.control.access.tokens import may_manage
from stoker.control.errors import NotFound
from stoker.control.queue import Request
from stoker.control.runs.preparing import blueprint_of
from stoker.control.runs.sweep.helper import require_optuna
from stoker.core.gpus.footprint import Need
from stoker.core.gpus.layout import Layout
from stoker.core.gpus.misfit import Misfit
from stoker.core.queue.destinations import destination_of
from stoker.core.runs.ranks import ranks_of
from stoker.core.runs.sweep import trials_at_once
from stoker.spec.errors import Collector, Mistake, Mistakes, SpecError
from stoker.spec.pins import Pins
from stoker.spec.runs.job import JobSpec
from stoker.spec.task import TaskSpec
from stoker.store.records import TokenRecord

if TYPE_CHECKING:
    from stoker.control.control import Control

_AT_ONCE = 8


async def check_tasks(
    control: "Control",
    tasks: Mapping[tuple[str, ...], TaskSpec],
    pins: Pins,
    folder: str | None,
    who: TokenRecord,
    skip_checks: bool,
    layout: Layout,
    found: Collector,
    granted: Collection[str] = (),
    owner: str | None = None,
) -> None:
    """`granted` are secrets that an admin has given them already. `owner` is theirs, if that is not `who`."""
    services, free = control.registry.services, asyncio.Semaphore(_AT_ONCE)
    lookups = services.pool.inspector()

    async def need_of(spec: TaskSpec) -> Need | None:
        command = spec.as_command()
        if not (cards := layout.cards_for(command, pins)):
            return None
        async with free:
            payload = await lookups.payload(blueprint_of(services, spec, "", pins, folder, skip_checks, layout), cards)
        return layout.need(command, pins, None, replace(payload, is_binding=not skip_checks))

    async def check(path: tuple[str, ...], spec: TaskSpec) -> None:
        with found.at(*path):
            _check_secrets(control, spec, who, granted)
            needs: list[Need | None] = []
            ranks = [rank.spec for rank in ranks_of(spec)] if isinstance(spec, JobSpec) else [spec]
            try:
                for at, rank in enumerate(ranks):
                    needs.append(needs[-1] if at and rank == ranks[at - 1] else await need_of(rank))
                destination = destination_of(ranks, layout.pools)
                request = Request("it", owner or who.holder, tuple(needs), 0, destination=destination)
                services.queue.require_possible(request, layout)
            except SpecError as error:
                if spec.pool not in layout.pools:  # `stoker run` does not bring the file's pools along
                    raise Mistakes([Mistake(("pool",), f"{error} Then run `stoker apply`.")]) from None
                setting = error.setting if isinstance(error, Misfit) else ("gpu",)
                raise Mistakes([Mistake(setting, str(error))]) from None
            if isinstance(spec, JobSpec) and spec.sweep:
                with found.at(*path, "sweep"):
                    require_optuna(spec.sweep)
                    trials_at_once(spec, spec.sweep, layout)

    await asyncio.gather(*(check(path, spec) for path, spec in tasks.items()))


def _check_secrets(control: "Control", spec: TaskSpec, who: TokenRecord, granted: Collection[str]) -> None:
    found = Collector()
    for secret in spec.as_command().secret_names:
        try:
            owner = control.secrets.find(secret).owner
        except NotFound as error:
            found.add(str(error), "secrets")
            continue
        if not may_manage(who, owner) and secret not in granted:
            found.add(f"The secret {secret} belongs to {owner}. Use one of your own.", "secrets")
    found.raise_any()
