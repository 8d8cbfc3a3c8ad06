"""What the control API says about a notebook. Anyone with a token may read it, so the notebook's is not in it."""

import math
import time
from dataclasses import replace

from stoker import views
from stoker.control.endpoints.refusals import iso_time
from stoker.control.notebooks.notebook import Notebook
from stoker.control.notebooks.notebooks import Notebooks
from stoker.core.endpoints.lifecycle import Stage
from stoker.core.schedules.duty import Mode
from stoker.core.wording import listed


def described(view: views.Workload, notebooks: Notebooks, gateway_url: str) -> views.Workload:
    """`view` has what its definition alone tells."""
    notebook = notebooks.by_name[view.name]
    address, session, schedule = notebooks.addresses[notebook], notebook.session, notebook.definition.spec.schedule
    override, seat = notebook.definition.record.override, session and session.seat
    manual = override if override and (override.until or math.inf) > time.time() else None
    is_blocked = session is not None and session.is_blocked
    state = _state(notebook)
    return replace(
        view,
        state=state,
        url=notebooks.site.url_of(address.port, gateway_url) if address.port else None,
        gpus=list(seat.cards or seat.gpus) if seat else [],
        detail=address.problem or "; ".join(_remarks(notebook)) or None,
        replicas=int(session is not None and session.stage is Stage.READY),
        is_settled=session is None or session.stage is Stage.READY or is_blocked,
        is_blocked=is_blocked,
        gpu_memory_bytes=seat.share if seat else None,
        pods=[task.pod for task in session.attempt.tasks if task.pod] if session and session.attempt else [],
        schedule=str(schedule) if schedule else None,
        opens_at=iso_time(notebook.duty.opens_at, schedule) if notebook.duty.opens_at else None,
        manual=("start" if manual.is_start else "stop") if manual else None,
        manual_until=iso_time(manual.until, schedule) if manual and manual.until else None,
        starts=notebook.starts,
        loses_files=notebook.loses_files,
        output=notebook.failure.output if notebook.failure and state == "failed" else [],
    )


def _state(notebook: Notebook) -> views.State:
    if not notebook.duty.is_open:
        return "stopped" if notebook.duty.mode is Mode.STOPPED else "closed"
    if notebook.bar and not notebook.session:
        return "closed"
    if notebook.waiting_for:
        return "starting"
    if notebook.session:
        return "running"  # it is asleep only once it has let go of everything
    return "failed" if notebook.failure else "sleeping"


def _remarks(notebook: Notebook) -> list[str]:
    session = notebook.session
    if notebook.waiting_for:
        return [f"waiting for {notebook.waiting_for}"]
    if session is None and (bar := notebook.bar):
        return [f"{bar.cause}. {bar.fix}"]
    if session is None:
        return [notebook.failure.message] if notebook.failure and notebook.duty.is_open else []
    if session.stage is Stage.LEAVING:
        return [f"waiting for {session.noun} to end"]
    remarks = [listed(session.watch.activity.signs)] if session.watch and session.watch.activity.is_working else []
    if session.is_outdated:
        remarks.append(f"its new settings take hold at its next start, or with `stoker restart {notebook.name}`")
    return remarks
