"""What the control API says about workloads of every kind."""

import math
import time
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING

from stoker import views
from stoker.control.definition import Definition
from stoker.control.endpoints.refusals import iso_time
from stoker.control.notebooks.status import described
from stoker.control.runs.finding import log_of, summary
from stoker.control.showing import status
from stoker.spec.kinds import DefinedSpec, cron_of
from stoker.spec.notebook import NotebookSpec
from stoker.store import runs as stored
from stoker.store.runs import RunRecord

if TYPE_CHECKING:
    from stoker.control.control import Control

_MOST_ONLY_QUEUED = 20  # names that were never applied, and have nothing running
# A cursor also tells whose log it is in, and stays a number that JavaScript can hold.
_CURSOR_BYTES, _CURSOR_RUNS = 1 << 40, 1 << 12


async def workloads(control: "Control", gateway_url: str, project: str | None) -> list[views.Workload]:
    """By name. All the unfinished runs of a name that was never applied count as one."""
    registry = control.registry
    latest = await control.store.run(stored.latest) if registry.definitions else {}
    unfinished = _unfinished(control)
    found = [
        _applied(control, record.name, gateway_url, latest.get(record.name), unfinished.get(record.name, []))
        for record in registry.records()
        if project in (None, record.project)
    ]
    unapplied = [
        runs
        for name, runs in unfinished.items()
        if not registry.record_of(name) and project in (None, runs[-1].project)
    ]
    only_queued = [runs for runs in unapplied if all(run.state == "queued" for run in runs)]
    left_out = {runs[0].name for runs in only_queued[_MOST_ONLY_QUEUED:]}
    found += [_unapplied(control, runs) for runs in unapplied if runs[0].name not in left_out]
    if left_out:
        more = f"{len(left_out):,} more names have queued runs. `stoker runs` lists them"
        found[-1] = replace(found[-1], detail=_joined(found[-1].detail, more))
    return sorted(found, key=lambda each: each.name)


async def workload(control: "Control", name: str, gateway_url: str) -> views.Workload:
    """Raises NotFound."""
    latest = None
    if name in control.registry.definitions:
        latest = next(iter(await control.store.run(stored.history, name, 1)), None)
    unfinished = [] if name in control.registry.endpoints else _unfinished(control).get(name, [])
    if unfinished and name not in control.registry.definitions:
        return _unapplied(control, unfinished)
    return _applied(control, control.registry.require(name).name, gateway_url, latest, unfinished)


async def logs(control: "Control", name: str, after: int | None, lines: int) -> views.Logs:
    """A job's or a pipeline's are its latest run's. A cursor from an earlier run leads to the start of that."""
    record = control.registry.record_of(name)
    if record and record.kind not in ("job", "pipeline"):
        return views.Logs(*await control.journal.lines(name, after, lines))
    if not (latest := await control.store.run(stored.history, name, 1)):
        control.registry.require(name)
        return views.Logs([], 0)
    start = latest[0].id % _CURSOR_RUNS * _CURSOR_BYTES
    if after is not None:
        after = after - start if start <= after < start + _CURSOR_BYTES else 0
    found = await log_of(control.runs, latest[0].id, after, lines)
    return replace(found, cursor=start + found.cursor)


def _applied(
    control: "Control", name: str, gateway_url: str, latest: RunRecord | None, unfinished: list[RunRecord]
) -> views.Workload:
    if endpoint := control.registry.endpoints.get(name):
        return status.workload(endpoint, gateway_url)
    definition = control.registry.definitions[name]
    if isinstance(definition.spec, NotebookSpec):
        return described(defined(definition), control.notebooks, gateway_url)
    view = _with_cron(control, defined(definition), definition)
    return _with_runs(control, view, latest, unfinished) if latest else view


def defined(definition: Definition[DefinedSpec]) -> views.Workload:
    """What its definition alone tells."""
    record, revision = definition.record, definition.revision
    return views.Workload(
        *(record.name, record.kind, "idle", None, [], record.project, record.owner, definition.spec.pool),
        revision=revision.number,
        expires_at=iso_time(revision.expires_at) if revision.expires_at else None,
    )


def _with_cron(control: "Control", view: views.Workload, definition: Definition[DefinedSpec]) -> views.Workload:
    if (cron := cron_of(definition.spec)) is None:
        return view
    due_at, until = control.crons.due_at.get(view.name), definition.paused_until
    is_paused = until > time.time()
    return replace(
        view,
        detail=control.crons.problems.get(view.name),
        cron=str(cron),
        due_at=iso_time(due_at, cron) if due_at else None,
        manual="stop" if is_paused else None,
        manual_until=iso_time(until, cron) if is_paused and math.isfinite(until) else None,
    )


def _unapplied(control: "Control", unfinished: list[RunRecord]) -> views.Workload:
    shown = next((run for run in unfinished if run.state == "running"), unfinished[0])
    kind, pool = "pipeline" if shown.kind == "pipeline" else "job", str(shown.document.get("pool") or "local")
    view = views.Workload(shown.name, kind, shown.state, None, [], shown.project, shown.owner, pool)
    return _with_runs(control, view, shown, unfinished)


def _with_runs(
    control: "Control", view: views.Workload, shown: RunRecord, unfinished: list[RunRecord]
) -> views.Workload:
    run = summary(control.runs, shown)
    running = [summary(control.runs, each) for each in unfinished if each.state == "running"]
    others = Counter(each.state for each in unfinished if each.id != run.id)
    return replace(
        view,
        state=run.state,
        run=run.id,
        gpus=list(dict.fromkeys(card for each in running for card in each.gpus)),
        detail=_joined(
            view.detail,
            f"cancelled ({run.detail})" if run.state == "cancelled" and run.detail else run.detail,
            next((f"{each.label} {each.notice}" for each in running if each.notice), None),
            " and ".join(f"{count:,} more {state}" for state, count in others.items()),
        ),
    )


def _unfinished(control: "Control") -> dict[str, list[RunRecord]]:
    """By name, oldest first, without steps and trials."""
    found: dict[str, list[RunRecord]] = {}
    for run in control.runs.live.values():
        if run.parent is None and not run.record.is_over:
            found.setdefault(run.record.name, []).append(run.record)
    return found


def _joined(*remarks: str | None) -> str | None:
    made = list(filter(None, remarks))
    return "; ".join([*(remark.rstrip(".") for remark in made[:-1]), *made[-1:]]) or None
