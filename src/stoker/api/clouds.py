"""Routes about machines elsewhere, and about what has been left behind at providers."""

from collections import Counter
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Annotated

from fastapi import APIRouter
from pydantic import Field

from stoker import views
from stoker.api.context import AnyControl, LastingControl
from stoker.api.guard import Admin
from stoker.control.control import Control
from stoker.control.errors import Conflict, NotFound
from stoker.core.machines.holdings import Holding
from stoker.core.machines.orphans import orphans_of
from stoker.core.wording import listed
from stoker.pools.interface import StartFailed
from stoker.spec.errors import did_you_mean, shown

if TYPE_CHECKING:
    from stoker.pools.machines.rented.machine import RentedMachine

router = APIRouter()


@dataclass(frozen=True)
class Removal:
    home: Annotated[str, Field(max_length=200)]  # with any limit, text that is not Unicode is refused too
    orphans: list[views.Orphan]


@router.get("/machines")
async def list_machines(control: AnyControl) -> list[views.Machine]:
    return machines.report() if (machines := control.pool.machines()) else []


@router.post("/machines/{pool}/stop", status_code=202)
async def stop_machine(pool: str, control: LastingControl, who: Admin) -> None:
    machine = _unused(control, pool)
    if machine.holds.all and machine.demand().is_asked:
        raise Conflict(f"It is being started for {listed(machine.holds.names)}. Stop or cancel that first.")
    machine.dismiss("stop", who.holder)


@router.post("/machines/{pool}/reset", status_code=202)
async def reset_machine(pool: str, control: LastingControl, who: Admin) -> None:
    """Delete it with its disk, and forget its failures. The pool makes another when it needs one."""
    _unused(control, pool).dismiss("delete", who.holder)


@router.get("/orphans")
async def list_orphans(control: LastingControl, _: Admin, home: str | None = None) -> views.Orphans:
    """What carries this home's tag, or the named one's, and is in none of this server's records."""
    return (await _look(control, home or control.pool.owner))[0]


@router.post("/orphans/remove")
async def remove_orphans(wanted: Removal, control: LastingControl, who: Admin) -> views.Orphans:
    """Those that are named, and are still orphans of that home."""
    found, orphans = await _look(control, wanted.home)
    named = {(each.provider, each.place, each.sort, each.id) for each in wanted.orphans}
    removed, problems = [], list(found.problems)
    for each in (each for each in orphans if (each.provider, each.place, each.sort, each.id) in named):
        try:
            await control.pool.discard(each)
        except StartFailed as failure:
            problems.append(f"The {each.sort} {each.id} was not removed. {failure}")
        else:
            removed.append(_view(each))
            control.journal.event(None, f"orphaned {each.sort} {each.id} in {each.place} removed by {who.holder}")
    left = [each for each in found.orphans if each not in removed]
    return replace(found, orphans=left, problems=problems, removed=removed)


async def _look(control: Control, home: str) -> tuple[views.Orphans, list[Holding]]:
    problems: list[str] = []
    holdings = await control.pool.holdings(problems.append)
    orphans, owner = orphans_of(home, holdings), control.pool.owner
    others = Counter(each.home for each in holdings if each.home not in (home, owner))
    kept = [_view(each) for each in holdings if each.is_wanted and each.workload and each.price != 0]
    return views.Orphans(home, [_view(each) for each in orphans], dict(others), problems, kept), orphans


def _view(holding: Holding) -> views.Orphan:
    return views.Orphan(**{field.name: getattr(holding, field.name) for field in fields(views.Orphan)})


def _unused(control: Control, pool: str) -> "RentedMachine":
    rented = machines.rented if (machines := control.pool.machines()) else {}
    if (machine := rented.get(pool)) is None:
        hint = did_you_mean(pool, list(rented)) or " `stoker machines` lists them."
        raise NotFound(f"No pool of kind aws or gcp is named {shown(pool)}.{hint}")
    if machine.holds.all and (machine.uptime or machine.has_a_job):
        raise Conflict(f"It is in use by {listed(machine.holds.names)}. Stop or cancel that first.")
    return machine
