"""The difference between a file's jobs, pipelines and notebooks, and those that have been applied."""

import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from stoker import views
from stoker.control.apply.differences import shown_setting
from stoker.control.apply.draft import Draft
from stoker.control.definition import Definition
from stoker.control.errors import MissingTrees
from stoker.core.queue.destinations import has_a_task_in, pools_elsewhere
from stoker.snapshots.code import needs_snapshot
from stoker.snapshots.place import Place
from stoker.spec.errors import SpecError
from stoker.spec.kinds import KIND_IN, DefinedSpec, cron_of
from stoker.spec.notebook import NotebookSpec
from stoker.spec.pins import Pin, Pins
from stoker.spec.pool import PoolSpec
from stoker.spec.project import Project
from stoker.store.records import RevisionRecord, TokenRecord, WorkloadRecord

_TOLD_BY_NAME = ("env", "parameters", "steps", "distributed")  # they hold values that are secrets in all but name


@dataclass(frozen=True)
class Source:
    """Where a file's tasks find their code."""

    folder: str | None  # the project's own, if the server has it
    code: Pin | None
    elsewhere: frozenset[str]  # the pools that never see that folder

    def is_in_place(self, spec: DefinedSpec) -> bool:
        return self.folder is not None and not has_a_task_in(self.elsewhere, spec)

    def pins_for(self, spec: DefinedSpec) -> Pins:
        return Pins(self.code if needs_snapshot(spec, self.is_in_place(spec)) else None)


def source_of(project: Project, place: Place | None, code: Pin | None, applied: Mapping[str, PoolSpec]) -> Source:
    """It looks at the disk. Raises MissingTrees, with no keys, if it has to be told a snapshot."""
    folder = place.path if place and place.is_here() else None
    source = Source(folder, code, pools_elsewhere({**applied, **project.pools}))
    # With no place, they run in an empty folder.
    needs = (needs_snapshot(spec, place is None or source.is_in_place(spec)) for _, _, spec in project.defined())
    if code is None and any(needs):
        raise MissingTrees([])
    if code and not code.is_snapshot:
        raise SpecError("The snapshot of the project's folder is not named by its key and its size.")
    return source


def written(
    project: Project, file: dict[str, Any], source: Source, who: TokenRecord, skip_checks: bool
) -> list[Definition[DefinedSpec]]:
    """Each as it would be if it were new."""
    now, found = time.time(), []
    for section, name, spec in project.defined():
        lifetime = spec.expires if isinstance(spec, NotebookSpec) else None
        revision = RevisionRecord(
            *(name, 1, file[section][name] or {}, source.pins_for(spec), now, who.holder),
            expires_at=now + lifetime if lifetime else None,
            status="serving",
            skips_checks=skip_checks,
            folder=source.folder if needs_snapshot(spec, is_in_place=False) else None,
        )
        record = WorkloadRecord(name, KIND_IN[section], project.project, who.holder, last_due=now)
        found.append(Definition(record, revision, spec))
    return found


def plan_definitions(draft: Draft, wanted: list[Definition[DefinedSpec]], refused: Collection[str]) -> None:
    """Those in `refused` fail the checks as they were applied, and are now to go without them."""
    for definition in wanted:
        name, kind = definition.name, definition.record.kind
        if (applied := draft.registry.definitions.get(name)) is None:
            details = [f"cron: {cron}"] if (cron := cron_of(definition.spec)) else []
            draft.update.definitions.append(definition)
            draft.changes.append(views.Change(name, kind, "create", details, 1))
        elif details := differences(applied, definition) or ["it goes without the checks"] * (name in refused):
            revised = _revised(applied, definition, "; ".join(details))
            draft.update.definitions.append(revised)
            draft.changes.append(views.Change(name, kind, "update", details, revised.revision.number))
        else:
            draft.changes.append(views.Change(name, kind, "unchanged"))


def differences(old: Definition[DefinedSpec], new: Definition[DefinedSpec]) -> list[str]:
    details = [] if old.spec == new.spec else list(_changed_keys(old, new)) or ["its settings"]
    if (folders := (old.revision.folder, new.revision.folder))[0] != folders[1]:
        details.append("folder: " + " -> ".join(map(shown_setting, folders)))
    if (codes := (old.revision.pins.code, new.revision.pins.code))[0] != codes[1]:
        details.append("code: " + " -> ".join(shown_setting(pin and pin.key[:12]) for pin in codes))
    return details


def _changed_keys(old: Definition[DefinedSpec], new: Definition[DefinedSpec]) -> Iterator[str]:
    for key in old.revision.document | new.revision.document:
        before, after = old.revision.document.get(key), new.revision.document.get(key)
        if before == after or getattr(old.spec, key, before) == getattr(new.spec, key, after):
            continue
        if key in _TOLD_BY_NAME:
            were, are = (each if isinstance(each, dict) else {} for each in (before, after))
            names = [name for name in were | are if were.get(name, ()) != are.get(name, ())]
            yield f"{key}: {', '.join(names)[:200] or 'changed'}"
        else:
            yield f"{key}: {shown_setting(before)} -> {shown_setting(after)}"


def _revised(applied: Definition[DefinedSpec], new: Definition[DefinedSpec], note: str) -> Definition[DefinedSpec]:
    """A changed `cron` counts from now, and one that is taken away takes its pause with it."""
    record, cron = applied.record, cron_of(new.spec)
    if cron != cron_of(applied.spec):
        record = replace(record, last_due=new.record.last_due, override=record.override if cron else None)
    return Definition(record, replace(new.revision, number=applied.revision.number + 1, note=note), new.spec)
