"""Which run a person means, and what they are told about it."""

import asyncio
import re
from dataclasses import replace

from stoker import views
from stoker.control.endpoints.refusals import iso_time
from stoker.control.errors import NotFound
from stoker.control.runs.kinds import KINDS
from stoker.control.runs.run import Run, label_of
from stoker.control.runs.runs import Runs
from stoker.spec.errors import did_you_mean, shown
from stoker.spec.units import format_size
from stoker.store import logs
from stoker.store import runs as stored
from stoker.store.runs import RunRecord


async def find(runs: Runs, reference: str) -> RunRecord:
    """By its id or its label. A name means its latest run, and NAME.STEP that run's step."""
    path, _, number = reference.rpartition("#")
    if re.fullmatch(r"[0-9]{1,18}", number) and (path or number not in runs.registry.definitions):
        record = await runs.record(int(number))
        if path and path != (label := label_of(record)).rpartition("#")[0]:
            raise NotFound(f"There is no run {shown(reference)}. Run {record.id} is {label}.")
        return record
    name, *parts = reference.split(".")
    if not (latest := await runs.services.store.run(stored.history, name, 1)):
        if name in runs.registry.definitions:
            raise NotFound(f"{name} has had no run.")
        hint = did_you_mean(name, runs.registry.definitions)
        raise NotFound(f"There is no run {shown(reference)}.{hint} `stoker runs` lists them.")
    record = await runs.record(latest[0].id)
    for part in parts:
        begun = {each.part: each for each in await runs.parts_of(record.id)}
        if part not in begun:
            raise NotFound(f"{label_of(record)} has begun no step {shown(part)}.{did_you_mean(part, begun)}")
        record = begun[part]
    return record


def summary(runs: Runs, record: RunRecord) -> views.Run:
    live, mask = runs.live.get(record.id), runs.services.secrets.mask.apply
    record = live.record if live else record
    return views.Run(
        *(record.id, record.name, record.kind, record.state, label_of(record), record.project, record.owner),
        detail=_detail(runs, record),
        notice=(live.notice or _noted(live)) if live else None,
        exit_code=record.exit_code,
        attempts=record.attempts,
        gpus=_cards(runs, record),
        parameters={name: mask(value) for name, value in record.parameters.items()},
        created_at=_time(record.created_at) or "",
        started_at=_time(record.started_at),
        ended_at=_time(record.ended_at),
        parent=record.parent,
        command=mask(str(command)) if (command := record.document.get("run")) else None,
    )


async def in_full(runs: Runs, record: RunRecord) -> views.Run:
    parts = [] if record.kind == "job" else await runs.parts_of(record.id)
    view, live = summary(runs, record), runs.live.get(record.id)
    if live:  # a terminal cuts a detail down to one line, and shows a notice whole
        why = "" if live.record.is_cancelled else runs.services.secrets.mask.apply(live.explanation)
        view = replace(view, notice=why.removesuffix(".") or live.notice)
    view.parts.extend(
        views.Part(
            *(part.part, part.state, part.id, _detail(runs, part) or _notice(runs, part)),
            *(_time(part.started_at), _time(part.ended_at), _cards(runs, part)),
        )
        for part in parts
    )
    return KINDS[record.kind].described(view, record, parts)


async def log_of(runs: Runs, run: int, after: int | None, lines: int) -> views.Logs:
    folder, mask = runs.folders_of(run).log, runs.services.secrets.mask

    def read() -> views.Logs:
        found, cursor = logs.read(folder, after, lines)
        if after is not None and (dropped := logs.dropped_since(folder, after)):
            found.insert(0, f"[Stoker keeps a log's last 4 to 8 MiB, and has dropped {format_size(dropped)} here]")
        return views.Logs([mask.apply(line) for line in found], cursor)

    await runs.services.store.caught_up()
    return await asyncio.to_thread(read)


def _detail(runs: Runs, record: RunRecord) -> str | None:
    if record.is_over or (live := runs.live.get(record.id)) is None:
        return record.detail
    if record.is_cancelled:
        return "stopping"
    return (what := live.waiting_for) and runs.services.secrets.mask.apply(f"waiting for {what}")


def _noted(run: Run) -> str | None:
    notes = run.runs.services.secrets.mask.apply(" ".join(run.notes)).removesuffix(".")
    return f"is queued, but take note: {notes}" if notes and run.record.state == "queued" else None


def _notice(runs: Runs, record: RunRecord) -> str | None:
    return runs.live[record.id].notice if record.id in runs.live else None


def _cards(runs: Runs, record: RunRecord) -> list[str]:
    live = runs.live.get(record.id)
    parts = [part.record for part in live.parts.values() if not part.record.is_over] if live else []
    return list(dict.fromkeys([*record.cards, *(card for part in parts for card in _cards(runs, part))]))


def _time(seconds: float | None) -> str | None:
    return iso_time(seconds, timespec="milliseconds") if seconds else None
