"""Routes that apply, show and act on workloads."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Body, Query, Request

from stoker import views
from stoker.api.context import AnyControl, GatewayUrl, LastingControl
from stoker.api.guard import Who
from stoker.control import acting
from stoker.control.apply.applying import Application
from stoker.control.apply.previewing import Preview, apply_preview
from stoker.control.control import Control
from stoker.control.endpoints.refusals import iso_time
from stoker.control.showing import overview, status
from stoker.spec.errors import SpecError
from stoker.spec.units import parse_duration
from stoker.store import tables

router = APIRouter()

_MOST = 1 << 62
_UPLOAD_STALL_SECONDS = 60
Duration = Annotated[str | None, Body(embed=True, description="Such as 2h. By default, until the next boundary.")]
Cursor = Annotated[int | None, Query(ge=0, le=_MOST)]


@router.post("/apply")
async def apply(application: Application, control: LastingControl, who: Who) -> views.Plan:
    """Store a project's changes and begin them. A 409 names the snapshots that have to be uploaded first."""
    return await control.applier.apply(application, who)


@router.post("/previews")
async def preview(order: Preview, control: LastingControl, who: Who) -> views.Plan:
    """Make or renew a copy of one endpoint, which sleeps and expires. A 409 is as for an apply."""
    return await apply_preview(control, order, who)


@router.put("/snapshots/{key}", status_code=204)
async def upload_snapshot(
    key: str, size: Annotated[int, Query(ge=0, le=_MOST)], request: Request, control: LastingControl
) -> None:
    """The body is a tar archive of plain files that hold `size` bytes."""

    await control.disk.receive_tree(key, size, _Upload(request))


@router.get("/workloads")
async def list_workloads(control: AnyControl, gateway: GatewayUrl, project: str | None = None) -> list[views.Workload]:
    found = await overview.workloads(control, gateway, project)
    await control.store.caught_up()  # what is reported survives a kill
    return found


@router.get("/workloads/{name}")
async def get_workload(name: str, control: AnyControl, gateway: GatewayUrl) -> views.Workload:
    return await _shown(control, name, gateway)


@router.delete("/workloads/{name}", status_code=204)
async def remove_workload(name: str, control: LastingControl, who: Who, purge: bool = False) -> None:
    """Its unfinished runs are cancelled. `purge` also removes its runs' outputs and a notebook's files."""
    await acting.remove(control, name, purge, who)


@router.get("/workloads/{name}/revisions")
async def list_revisions(name: str, control: AnyControl) -> list[views.Revision]:
    if not acting.runs_of(control, name):
        control.registry.require(name)
    records = await control.store.run(tables.revisions, name)
    return [status.revision(record, control.secrets.mask) for record in records]


@router.get("/workloads/{name}/logs")
async def read_logs(
    name: str, control: AnyControl, after: Cursor = None, lines: Annotated[int, Query(ge=0, le=_MOST)] = 100
) -> views.Logs:
    """A job's or a pipeline's are those of its latest run."""
    return await overview.logs(control, name, after, lines)


@router.post("/workloads/{name}/start")
async def start(
    name: str, control: AnyControl, who: Who, gateway: GatewayUrl, duration: Duration = None
) -> views.Workload:
    await acting.start_or_stop(control, name, True, None if duration is None else parse_duration(duration), who)
    return await _shown(control, name, gateway)


@router.post("/workloads/{name}/stop")
async def stop(
    name: str, control: AnyControl, who: Who, gateway: GatewayUrl, duration: Duration = None
) -> views.Workload:
    await acting.start_or_stop(control, name, False, None if duration is None else parse_duration(duration), who)
    return await _shown(control, name, gateway)


@router.post("/workloads/{name}/restart")
async def restart(name: str, control: AnyControl, who: Who, gateway: GatewayUrl) -> views.Workload:
    await acting.restart(control, name, who)
    return await _shown(control, name, gateway)


@router.post("/workloads/{name}/promote")
async def promote(
    name: str, control: LastingControl, who: Who, gateway: GatewayUrl, percent: Annotated[int, Body(embed=True)] = 100
) -> views.Workload:
    await control.commands.promote(name, percent, who)
    return await _shown(control, name, gateway)


@router.post("/workloads/{name}/rollback")
async def rollback(
    name: str,
    control: LastingControl,
    who: Who,
    gateway: GatewayUrl,
    revision: Annotated[int | None, Body(embed=True)] = None,
    skip_checks: Annotated[bool, Body(embed=True)] = False,
) -> views.Workload:
    await control.commands.rollback(name, revision, skip_checks, who)
    return await _shown(control, name, gateway)


@router.get("/events")
async def list_events(
    control: AnyControl,
    workload: str | None = None,
    after: Cursor = None,
    limit: Annotated[int, Query(ge=0, le=tables.KEPT_EVENTS)] = 50,
) -> list[views.Event]:
    """The first ones after an id, or else the last ones. Those of removed workloads are kept."""
    events = await control.journal.events(workload, after, limit)
    return [views.Event(event.id or 0, iso_time(event.time), event.workload, event.message) for event in events]


async def _shown(control: Control, name: str, gateway: str) -> views.Workload:
    found = await overview.workload(control, name, gateway)
    await control.store.caught_up()
    return found


class _Upload:
    """A request's body, for a thread to read."""

    def __init__(self, request: Request) -> None:
        self._chunks = request.stream()
        self._unread = b""
        self._loop = asyncio.get_running_loop()

    def read(self, size: int) -> bytes:
        data = self._unread or asyncio.run_coroutine_threadsafe(self._next(), self._loop).result()
        self._unread = data[size:]
        return data[:size]

    async def _next(self) -> bytes:
        try:
            async with asyncio.timeout(_UPLOAD_STALL_SECONDS):
                return await anext(self._chunks, b"")
        except TimeoutError:
            raise SpecError(f"Nothing more of the upload came for {_UPLOAD_STALL_SECONDS} s.") from None
