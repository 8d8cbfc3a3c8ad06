"""What a person can do to a workload of any kind: start it, stop it or remove it."""

import asyncio
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from stoker.control.access.tokens import may_manage, require_owner
from stoker.control.errors import Conflict, NotFound
from stoker.control.notebooks import commands as notebooks
from stoker.control.registry import Update
from stoker.control.runs.run import Run
from stoker.core.schedules.duty import Override
from stoker.spec.kinds import cron_of, with_article
from stoker.spec.units import unless_never
from stoker.store import runs as stored
from stoker.store.records import TokenRecord, WorkloadRecord

if TYPE_CHECKING:
    from stoker.control.control import Control


async def start_or_stop(control: "Control", name: str, is_start: bool, seconds: float | None, who: TokenRecord) -> None:
    if runs_of(control, name) and not control.registry.record_of(name):
        raise Conflict(f"{name} has runs, but was never applied. `stoker cancel {name}` ends the latest.")
    match control.registry.require(name).kind:
        case "endpoint":
            await (control.commands.start if is_start else control.commands.stop)(name, seconds, who)
        case "notebook":
            await notebooks.start_or_stop(control, name, is_start, seconds, who)
        case _:
            await _pause_or_resume(control, name, is_start, seconds, who)


async def restart(control: "Control", name: str, who: TokenRecord) -> None:
    if name in control.notebooks.by_name:
        await notebooks.restart(control, name, who)
    else:
        await control.commands.restart(name, who)


async def remove(control: "Control", name: str, purge: bool, who: TokenRecord) -> None:
    """Returns once it has ended. A name that is not applied may still have runs, outputs or files."""
    registry, notebook = control.registry, None
    if name in registry.endpoints:
        await control.commands.remove(name, who)
        is_known = True
    else:
        async with registry.lock:
            notebook = control.notebooks.by_name.get(name)
            if definition := registry.definitions.get(name):
                require_owner(who, definition.record.owner, name)
                await registry.commit(Update(removed_workloads=[name]))
                control.journal.event(name, f"removed by {who.holder}")
        cancelled = runs_under(control, [definition.record]) if definition else _own(runs_of(control, name), who)
        is_known = bool(definition or cancelled)
        await cancel(cancelled, who)
        await asyncio.gather(*(run.wait() for run in cancelled))
    if notebook:
        await notebook.ended.wait()
    if purge:
        is_known |= await notebooks.purge(control, name, notebook.definition.record.owner if notebook else None, who)
        is_known |= await _purge_runs(control, name, who, must_own_some=not is_known)
    if not is_known:
        history = await control.store.run(stored.history, name, 1)
        if history and not purge:
            raise NotFound(f"There is no workload {name}, only its runs. `stoker rm --purge {name}` removes those.")
        registry.require(name)


def runs_of(control: "Control", name: str) -> list[Run]:
    """The unfinished ones, without their steps and trials."""
    return [run for run in control.runs.live.values() if run.record.name == name and run.parent is None]


def runs_under(control: "Control", workloads: Iterable[WorkloadRecord]) -> list[Run]:
    """Likewise, but not someone else's command that went by the name before it was applied."""
    owners = {record.name: record.owner for record in workloads if record.kind in ("job", "pipeline")}
    live = control.runs.live.values()
    return [run for run in live if owners.get(run.record.name) == run.record.owner and run.parent is None]


async def cancel(runs: list[Run], who: TokenRecord) -> None:
    """All at once, so that none starts in the room that another leaves."""
    await asyncio.gather(*(run.cancel(f"{run.record.name} was removed by {who.holder}") for run in runs))


def _own(runs: list[Run], who: TokenRecord) -> list[Run]:
    """Several people's commands may go by one name."""
    own = [run for run in runs if may_manage(who, run.record.owner)]
    if runs and not own:
        require_owner(who, runs[0].record.owner, runs[0].label)
    return own


async def _purge_runs(control: "Control", name: str, who: TokenRecord, must_own_some: bool) -> bool:
    """Whether it had any."""
    owners = await control.store.run(stored.owners_of_finished, name)
    own = [run for run, owner in owners.items() if may_manage(who, owner)]
    if owners and must_own_some and not own:
        require_owner(who, next(iter(owners.values())), f"What is left of {name}")
    if own:
        await control.runs.history.remove(own)
        control.journal.event(name, f"its runs were removed by {who.holder}, with their outputs")
    return bool(own)


async def _pause_or_resume(
    control: "Control", name: str, is_start: bool, seconds: float | None, who: TokenRecord
) -> None:
    async with control.registry.lock:
        record, now = control.registry.require(name), time.time()
        definition = control.registry.definitions.get(name)
        if definition is None or cron_of(definition.spec) is None:
            how = f"`stoker run {name}` runs it" if is_start else f"`stoker cancel {name}` ends its latest run"
            raise Conflict(f"{name} is {with_article(record.kind)} with no `cron` to pause or resume. {how}.")
        require_owner(who, record.owner, name)
        if is_start and seconds is not None:
            raise Conflict(f"A cron is resumed for good, so leave --for out. `stoker run {name}` runs it once.")
        if is_start and definition.paused_until <= now:
            return
        pause = None if is_start else Override(False, None if seconds is None else unless_never(now + seconds))
        await control.registry.commit(Update(definitions=[definition.with_pause(pause).seen_to(now)]))
        control.journal.event(name, f"its cron was {'resumed' if is_start else 'paused'} by {who.holder}")
