"""Routes that submit, show and act on runs. `run` is an id, a label, or a name for its latest run."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from stoker import views
from stoker.api.context import AnyControl, LastingControl
from stoker.api.guard import Who
from stoker.api.workloads import Cursor
from stoker.control.access.tokens import require_owner
from stoker.control.control import Control
from stoker.control.errors import Conflict, Forbidden
from stoker.control.runs.finding import find, in_full, log_of, summary
from stoker.control.runs.run import label_of
from stoker.control.runs.submitting import Submission
from stoker.snapshots import outputs
from stoker.store import runs
from stoker.store.runs import RunRecord

router = APIRouter()

_MOST_LISTED = 20_000
_BETWEEN_PAUSES = 100


@router.post("/runs")
async def submit_run(submission: Submission, control: LastingControl, who: Who) -> views.Run:
    """Queue a job or a pipeline. A 409 `missing_snapshots` asks for its `code`, or for that to be uploaded."""
    return summary(control.runs, await control.submitter.submit(submission, who))


@router.get("/runs")
async def list_runs(
    control: AnyControl,
    name: str | None = None,
    limit: Annotated[int, Query(ge=0, le=_MOST_LISTED)] = 50,
    unfinished: bool = False,
) -> list[views.Run]:
    """Newest first, without steps and trials."""
    found = []
    for record in await control.store.run(runs.history, name, limit, unfinished):
        found.append(summary(control.runs, record))
        if len(found) % _BETWEEN_PAUSES == 0:
            await asyncio.sleep(0)  # the gateway shares this loop
    return found


@router.get("/runs/{run}")
async def get_run(run: str, control: AnyControl) -> views.Run:
    return await _shown(control, await find(control.runs, run))


@router.get("/runs/{run}/logs")
async def read_run_logs(
    run: str, control: AnyControl, after: Cursor = None, lines: Annotated[int, Query(ge=0, le=1 << 62)] = 100
) -> views.Logs:
    return await log_of(control.runs, (await find(control.runs, run)).id, after, lines)


@router.post("/runs/{run}/cancel")
async def cancel_run(run: str, control: AnyControl, who: Who) -> views.Run:
    """Returns at once. It has its grace period to end in."""
    record = await find(control.runs, run)
    require_owner(who, record.owner, label_of(record))
    if live := control.runs.live.get(record.id):
        await live.cancel(f"by {who.holder}")
    return await _shown(control, await control.runs.record(record.id))


@router.delete("/runs/{run}", status_code=204)
async def remove_run(run: str, control: AnyControl, who: Who) -> None:
    """With its output, its checkpoint and its log."""
    record = await find(control.runs, run)
    require_owner(who, record.owner, label := label_of(record))
    if record.parent:
        raise Conflict(f"{label} is a part of run {record.parent}, and can only be removed with that.")
    if not record.is_over:
        raise Conflict(f"{label} has not ended. `stoker cancel {label}` first.")
    await control.runs.history.remove([record.id])
    control.journal.event(record.name, f"{label} removed by {who.holder}")


@router.get("/runs/{run}/output", response_class=StreamingResponse)
async def fetch_output(run: str, control: AnyControl, who: Who, checkpoint: bool = False) -> StreamingResponse:
    """A tar archive. A pipeline's has a folder for each step."""
    if who.role == "read-only":
        raise Forbidden("A read-only token can't fetch files.")
    record = await find(control.runs, run)
    is_split = record.kind == "pipeline" or (checkpoint and record.kind == "sweep")
    holders = {part.part: part for part in await control.runs.parts_of(record.id)} if is_split else {"": record}
    folders: dict[str, Path] = {}
    for place, holder in holders.items():
        its = control.runs.folders_of(holder.id)
        folders[place] = its.checkpoint if checkpoint else its.output
    entries, size = await asyncio.to_thread(outputs.list_entries, folders)

    def content() -> Iterator[bytes]:
        with suppress(OSError):  # the client finds that the archive has no end
            yield from outputs.stream(entries)

    return StreamingResponse(content(), headers={"Stoker-Size": str(size)}, media_type="application/x-tar")


async def _shown(control: Control, record: RunRecord) -> views.Run:
    found = await in_full(control.runs, record)
    await control.store.caught_up()  # what is reported survives a kill
    return found
