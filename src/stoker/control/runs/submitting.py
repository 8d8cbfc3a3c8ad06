"""Takes a request for a run through the checks of an apply, to the queue."""

import asyncio
import os
import sys
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from stoker.control.access.tokens import require_owner
from stoker.control.apply.dry_runs import sound_out, tasks_elsewhere
from stoker.control.apply.pools_elsewhere import is_as_applied, named_tasks
from stoker.control.apply.shipping import check_deployments
from stoker.control.cost.budget_bars import refuse_if
from stoker.control.definition import Definition
from stoker.control.errors import Conflict, MissingTrees, NotFound
from stoker.control.runs.checking import check_tasks
from stoker.control.runs.run import kind_of, label_of
from stoker.core.elsewhere import prices
from stoker.core.queue.destinations import has_a_task_in, pools_elsewhere
from stoker.snapshots.code import needs_snapshot
from stoker.snapshots.place import Place
from stoker.spec.errors import Collector, SpecError, did_you_mean, shown
from stoker.spec.file import default_project
from stoker.spec.kinds import DefinedSpec, with_article
from stoker.spec.names import parse_name
from stoker.spec.pins import Pin, Pins
from stoker.spec.project import parse_definition, parse_pool
from stoker.spec.reading.values import require_utf8
from stoker.spec.runs.job import JobSpec
from stoker.spec.runs.parameters import with_defaults
from stoker.spec.runs.pipeline import PipelineSpec
from stoker.store import runs as stored
from stoker.store.records import TokenRecord
from stoker.store.runs import RunRecord

if TYPE_CHECKING:
    from stoker.control.control import Control

MOST_UNFINISHED = 10_000


@dataclass(frozen=True)
class Submission:
    name: str
    kind: Literal["job", "pipeline"] = "job"
    document: dict[str, Any] | None = None  # as in stoker.yaml. By default, as the name was applied
    project: str | None = None  # of the file that it is from; none for a command
    pools: dict[str, Any] = field(default_factory=dict)  # that file's
    overrides: dict[str, Any] = field(default_factory=dict)  # keys that replace the document's
    parameters: dict[str, str] = field(default_factory=dict)
    place: Place | None = None  # the folder to run in. With none, it is an empty one
    code: Pin | None = None  # the snapshot of that, if the server has asked for it
    shell: dict[str, str] = field(default_factory=dict)  # what finds the caller's own programs, for a command
    resumes: int | None = None
    skip_checks: bool = False


class Submitter:
    def __init__(self, control: "Control") -> None:
        self._control = control

    async def submit(self, wanted: Submission, who: TokenRecord) -> RunRecord:
        """Raises MissingTrees, with no keys if it first needs to be told the snapshot of the folder."""
        control, earlier = self._control, await self._to_resume(wanted, who)
        draft = self._draft(wanted, earlier, who)
        kind = "pipeline" if draft.kind == "pipeline" else "job"
        spec = await _parsed(kind, draft.document)
        self._require_a_budget(spec, draft.name)
        if wanted.document is not None:
            self._require_the_same_pools(spec, wanted.pools)
            draft = self._placed(draft, spec, wanted)
        kept = {name: value for name, value in earlier.parameters.items() if name in spec.parameters} if earlier else {}
        parameters = with_defaults(spec.parameters, kept | wanted.parameters, draft.name)
        draft = replace(draft, kind=kind_of(spec), parameters=parameters, resumes=wanted.resumes)
        self._require_code(draft, is_sent=wanted.document is not None)
        found, applied = Collector(), control.registry.definitions.get(draft.name)
        await control.room.look_again_if_broken()
        where = (draft.pins, draft.folder, who, draft.skips_checks, control.room.layout)
        await check_tasks(control, spec.tasks(), *where, found, applied.secret_names if applied else (), draft.owner)
        self._check_deployments(spec, draft.owner, found)
        found.raise_any()
        services, layout = control.registry.services, control.room.layout
        candidates = tasks_elsewhere(services, spec.tasks(), draft.pins, draft.folder, draft.skips_checks, layout)
        notes = [note.removeprefix("it: ") for note in await sound_out(services, candidates, found)]
        found.raise_any()
        notes += [n.removeprefix(f"{draft.name}: ") for n in prices(layout.pools, named_tasks(draft.name, spec), set())]
        notes += control.budgets.notes_for_a_run(task.pool for task in spec.tasks().values())
        record = await self._enqueue(draft, who.holder)
        if run := control.runs.live.get(record.id):
            run.notes = notes
            for note in notes:
                run.event(f"has a note: {note}")
        return record

    async def run_definition(self, definition: Definition[DefinedSpec], due_at: float) -> RunRecord:
        """It was checked when it was applied, and is again before it starts. Raises SpecError and OverBudget."""
        spec, draft = definition.spec, _as_applied(definition)
        assert isinstance(spec, JobSpec | PipelineSpec)
        self._require_a_budget(spec, draft.name)
        parameters, found = with_defaults(spec.parameters, {}, draft.name), Collector()
        self._check_deployments(spec, draft.owner, found)
        found.raise_any()
        return await self._enqueue(replace(draft, kind=kind_of(spec), parameters=parameters, due_at=due_at), "its cron")

    def _require_a_budget(self, spec: JobSpec | PipelineSpec, name: str) -> None:
        refuse_if(self._control.registry.services.bars.on_tasks(spec.tasks().values()), name)

    def _check_deployments(self, spec: JobSpec | PipelineSpec, owner: str, found: Collector) -> None:
        """Now, and not only after hours of training."""
        if isinstance(spec, PipelineSpec):
            check_deployments(self._control.registry, spec, self._control.tokens.of(owner), found)

    async def _enqueue(self, draft: RunRecord, by: str) -> RunRecord:
        runs = self._control.runs
        if len(runs.live) >= MOST_UNFINISHED:
            raise SpecError(f"{MOST_UNFINISHED:,} runs are unfinished, which is the limit. Wait, or cancel some.")
        record = replace(draft, id=runs.next_id(), created_at=time.time())
        await runs.submit(record)
        again = f", to carry on from run {record.resumes}" * bool(record.resumes)
        self._control.journal.event(record.name, f"{label_of(record)} submitted by {by}{again}")
        return record

    async def _to_resume(self, wanted: Submission, who: TokenRecord) -> RunRecord | None:
        if wanted.resumes is None:
            return None
        runs = self._control.runs
        earlier = await runs.record(wanted.resumes)
        require_owner(who, earlier.owner, label := label_of(earlier))
        if earlier.parent or earlier.name != wanted.name:
            raise SpecError(f"{label} is not a whole run of {wanted.name}. Name that with --resume.")
        if earlier.state not in ("failed", "cancelled"):
            raise Conflict(
                f"{label} {'has succeeded' if earlier.is_over else 'has not ended'}, so it can't be resumed."
            )
        if heir := next((run for run in runs.live.values() if run.record.resumes == earlier.id), None):
            raise Conflict(f"{heir.label} carries on from {label} already. `stoker attach {heir.label}` follows it.")
        if earlier.kind == "job" and (taker := await self._control.store.run(stored.taker_of, earlier)):
            raise Conflict(f"{label_of(taker)} has taken over the checkpoint of {label}. Resume that, or start afresh.")
        return earlier

    def _draft(self, wanted: Submission, earlier: RunRecord | None, who: TokenRecord) -> RunRecord:
        registry, name = self._control.registry, parse_name(wanted.name)
        applied = registry.definitions.get(name) or registry.endpoints.get(name)
        if wanted.document is not None and wanted.project is None:  # a command must not pass for the applied one
            name, applied = f"{name[:55].rstrip('-')}-command" if applied else name, None
        if applied:
            if (kind := applied.record.kind) not in ("job", "pipeline"):
                how = "stoker notebook" if kind == "notebook" else "stoker call"
                raise Conflict(f"{name} is {with_article(kind)}, which has no runs. Try `{how} {name}`.")
            if wanted.project not in (None, other := applied.record.project):
                raise Conflict(f"{name} belongs to project {other}. Rename it, or remove that one.")
            require_owner(who, applied.record.owner, name)
        if wanted.document is not None:
            project = wanted.project or (default_project(Path(wanted.place.path)) if wanted.place else name)
            owner = applied.record.owner if applied else who.holder
            draft = RunRecord(0, name, wanted.kind, parse_name(project), owner, wanted.document, 0)
            draft = replace(draft, is_command=wanted.project is None)
        elif isinstance(applied, Definition):
            draft = _as_applied(applied)
        elif earlier:
            what = (earlier.name, earlier.kind, earlier.project, earlier.owner, earlier.document, 0, earlier.folder)
            draft = RunRecord(
                0, *what, Pins(earlier.pins.code), skips_checks=earlier.skips_checks, is_command=earlier.is_command
            )
        else:
            raise NotFound(
                f"There is no job or pipeline {name}.{did_you_mean(name, registry.definitions)} Run this where its "
                f"stoker.yaml is, or apply that. For a command, write `stoker run -- {name}`."
            )
        document = _overridden(draft.document, wanted.overrides)
        return replace(draft, document=document, skips_checks=draft.skips_checks or wanted.skip_checks)

    def _placed(self, draft: RunRecord, spec: JobSpec | PipelineSpec, wanted: Submission) -> RunRecord:
        folder = wanted.place.path if wanted.place and wanted.place.is_here() else None
        elsewhere = pools_elsewhere(self._control.room.layout.pools)
        is_in_place = bool(folder) and not has_a_task_in(elsewhere, spec)
        if needs_snapshot(spec, is_in_place or not wanted.place) and wanted.code is None:
            raise MissingTrees([])
        if wanted.code and not (wanted.code.is_snapshot and not wanted.code.entry):
            raise SpecError("The snapshot is not named by its key and its size.")
        document = draft.document
        require_utf8(folder or "", f"The path of the folder {shown(folder)}")
        if is_in_place and wanted.shell and isinstance(spec, JobSpec) and _runs_as_it_is(spec):
            path = os.pathsep.join([wanted.shell.get("PATH", os.defpath), os.path.dirname(sys.executable)])
            shell = {name: value for name, value in (wanted.shell | {"PATH": path}).items() if name not in spec.secrets}
            for name, value in shell.items():
                require_utf8(name + value, f"Your variable {shown(name)}")
            document = document | {"env": shell | spec.env}
        return replace(draft, document=document, folder=folder, pins=Pins(wanted.code))

    def _require_code(self, draft: RunRecord, is_sent: bool) -> None:
        if missing := self._control.disk.missing_trees(pin.key for pin in draft.pins.all() if pin.kind == "tree"):
            raise MissingTrees(missing) if is_sent else Conflict("Its snapshot has been removed. Submit it afresh.")
        if draft.folder and not os.path.isdir(draft.folder):
            raise Conflict(f"Its folder, {draft.folder}, is no longer there. Apply or run it from where it is now.")

    def _require_the_same_pools(self, spec: JobSpec | PipelineSpec, declared: dict[str, Any]) -> None:
        pools = self._control.room.layout.pools
        for name in sorted({task.pool for task in spec.tasks().values()} & declared.keys()):
            if not is_as_applied(parse_pool(declared[name] or {}), pools.get(name)):
                raise Conflict(f"The server does not have pool {name} as the file has it. Run `stoker apply` first.")


async def _parsed(kind: str, document: dict[str, Any]) -> JobSpec | PipelineSpec:
    spec = await asyncio.to_thread(parse_definition, kind, document)
    assert isinstance(spec, JobSpec | PipelineSpec)
    return spec


def _runs_as_it_is(spec: JobSpec) -> bool:
    return not (spec.image or spec.build or spec.python or spec.requirements is not None or spec.conda or spec.setup)


def _as_applied(definition: Definition[DefinedSpec]) -> RunRecord:
    record, revision = definition.record, definition.revision
    return RunRecord(
        *(0, record.name, "pipeline" if record.kind == "pipeline" else "job", record.project, record.owner),
        *(revision.document, 0, revision.folder, revision.pins),
        skips_checks=revision.skips_checks,
    )


def _overridden(document: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Variables and secrets are added to."""
    merged = document | overrides
    for key in {"env", "secrets"} & document.keys() & overrides.keys():
        merged[key] = _by_name(document[key]) | _by_name(overrides[key])
    return merged


def _by_name(value: object) -> dict[str, Any]:
    if isinstance(value, dict | None):
        return value or {}
    return dict.fromkeys(map(str, value if isinstance(value, list) else [value]))
