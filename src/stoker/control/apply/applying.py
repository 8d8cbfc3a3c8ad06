"""Takes a file's contents through its checks to a stored change."""

import asyncio
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from stoker import views
from stoker.control.acting import cancel, runs_under
from stoker.control.apply.defining import plan_definitions, source_of, written
from stoker.control.apply.definition_checks import check_deploys, refused_as_applied, require_secrets, vet
from stoker.control.apply.draft import Draft, Wishes
from stoker.control.apply.dry_runs import endpoints_elsewhere, look_for_runtime_images, sound_out, tasks_elsewhere
from stoker.control.apply.pinning import Pinner
from stoker.control.apply.planning import plan
from stoker.control.apply.pools_elsewhere import prices_of, survey, survey_rented
from stoker.control.apply.preflight import inspect
from stoker.control.apply.revision_checks import check_names_and_ports, check_owners, check_room, check_secrets
from stoker.control.apply.server_keys import KIND, plan_server_keys
from stoker.control.cost.estimating import estimates
from stoker.control.definition import Definition
from stoker.control.endpoints.version import Version
from stoker.control.errors import MissingTrees
from stoker.control.notebooks.checking import check_notebooks
from stoker.core.gpus.footprint import why_left_out
from stoker.core.gpus.layout import Layout
from stoker.core.models.payload import Payload, reads_the_project
from stoker.core.wording import listed
from stoker.snapshots.place import Place
from stoker.spec.errors import Collector, SpecError
from stoker.spec.kinds import DEFINED_KINDS, DefinedSpec
from stoker.spec.model import HubModel, PathModel, RemoteModel
from stoker.spec.pins import Pin, Pins
from stoker.spec.project import Project, parse_project
from stoker.store.records import TokenRecord

if TYPE_CHECKING:
    from stoker.control.control import Control


@dataclass(frozen=True)
class Application:
    file: dict[str, Any]  # stoker.yaml as JSON, with `project` filled in
    snapshots: dict[str, Pins] = field(default_factory=dict)  # of each endpoint's local code and weights
    dry_run: bool = False
    prune: bool = False
    canary_percent: int | None = None
    skip_checks: bool = False
    place: Place | None = None  # the project's folder. Jobs run in it if the server has it too
    code: Pin | None = None  # the snapshot of that for jobs, pipelines and notebooks, if the server has asked for it
    is_excerpt: bool = False  # it has only some workloads, and says nothing of the keys that hold for the server


@dataclass(frozen=True)
class _Reading:
    """An application, once it has been read."""

    application: Application
    project: Project
    who: TokenRecord
    definitions: list[Definition[DefinedSpec]]
    wishes: Wishes


class Applier:
    def __init__(self, control: "Control") -> None:
        self._control = control
        self._registry = control.registry
        self._disk = control.disk
        self._pinner = Pinner(control.registry)

    async def apply(self, application: Application, who: TokenRecord, preview_of: str | None = None) -> views.Plan:
        """Raises Mistakes with all that is wrong, or MissingTrees: with no keys if it has to be told `code`."""
        if application.canary_percent is not None and not 0 < application.canary_percent < 100:
            raise SpecError("A canary takes from 1 to 99 percent of the requests.")
        registry, project = self._registry, await asyncio.to_thread(parse_project, application.file)
        pins = {name: _local_pins(project, name, application.snapshots) for name in project.endpoints}
        pools = registry.services.room.layout.pools
        source = await asyncio.to_thread(source_of, project, application.place, application.code, pools)
        await registry.services.room.read_cards()
        surveyed = await survey(registry, project) if who.role == "admin" else []
        definitions = written(project, application.file, source, who, application.skip_checks)
        wishes = Wishes(application.prune, application.canary_percent, application.skip_checks, preview_of)
        reading = _Reading(application, project, who, definitions, wishes)
        refused = await refused_as_applied(self._control, definitions, who) if application.skip_checks else set()
        # Once before anything is uploaded or looked up, and again when nothing else can change meanwhile.
        found = Collector()
        await self._vet(reading, first := self._plan(reading, pins, None, refused, found), found)
        found.raise_any()
        self._require_trees(reading, pins)
        pins, notes = await self._pinner.pin_remote(project, pins)
        pins = await self._pinner.pin_moved_images(project, pins)
        versions, layout = self._versions_to_inspect(reading, pins)
        surveyed += await survey_rented(registry, project, layout)
        notes += await self._sound_out(reading, versions, first, found)
        found.raise_any()
        payloads = await inspect(registry.services, versions, layout)
        async with registry.lock:
            draft = self._plan(reading, pins, payloads, refused, found)
            found.raise_any()
            require_secrets(registry, draft.update.definitions)
            self._require_trees(reading, pins)
            revisions = [each.record for each in draft.update.versions]
            revisions += [each.revision for each in draft.update.definitions]
            await self._disk.require_room(pin for revision in revisions for pin in revision.pins.all())
            removed = [registry.require(name) for name in draft.update.removed_workloads]
            costs = estimates(registry, draft.update, draft.layout, self._control.meter.bills, time.time())
            if not application.dry_run:
                await self._commit(reading, draft)
        if not application.dry_run:
            await cancel(runs_under(self._control, removed), who)
        notes = [*surveyed, *notes, *draft.notes, *_cards_left_out(draft)]
        notes += self._control.budgets.notes_for_a_plan(project, draft.update, draft.layout)
        return views.Plan(project.project, draft.changes, notes, prices_of(draft.update, draft.layout), costs)

    def _plan(
        self,
        reading: _Reading,
        pins: Mapping[str, Pins],
        payloads: Mapping[str, Payload] | None,
        refused: Collection[str],
        found: Collector,
    ) -> Draft:
        """With no payloads, nothing remote has been looked up yet."""
        registry, application, project, who = self._registry, reading.application, reading.project, reading.who
        for name, spec in project.endpoints.items():
            check_secrets(registry, name, spec, who, found)
        check_owners(registry, project, reading.wishes.preview_of, who, found)
        draft = Draft(registry, project, application.file, who, found)
        plan(draft, pins, payloads or {}, reading.wishes)
        if not (application.is_excerpt or reading.wishes.preview_of):
            plan_server_keys(draft)
        plan_definitions(draft, reading.definitions, refused)
        own_ports, update = self._control.notebooks.own_ports(), draft.update
        check_notebooks(registry, update.definitions, update.removed_workloads, own_ports, draft.layout.pools, found)
        check_deploys(registry, project, draft.update.removed_workloads, who, found)
        check_names_and_ports(registry, project.endpoints, draft.update.removed_workloads, found, draft.layout)
        if payloads is not None or found.mistakes or all(_is_local(project, name) for name in project.endpoints):
            check_room(registry, self._control.tokens, draft.update, draft.layout, found)
        return draft

    async def _vet(self, reading: _Reading, draft: Draft, found: Collector) -> None:
        """Only the definitions that change, unless the pools do."""
        vetted = {each.name: each for each in draft.update.definitions}
        if draft.update.pools:
            vetted = {
                each.name: self._registry.definitions.get(each.name, each) for each in reading.definitions
            } | vetted
        code = {pin.key for each in vetted.values() if _uses_cards(each) and (pin := each.revision.pins.code)}
        if not found.mistakes and (missing := self._disk.missing_trees(code)):
            raise MissingTrees(missing)  # even for a dry run, whose verdict would otherwise differ
        found.mistakes += (await vet(self._control, list(vetted.values()), reading.who, draft.layout)).mistakes

    async def _sound_out(
        self, reading: _Reading, versions: Sequence[Version], draft: Draft, found: Collector
    ) -> list[str]:
        """Only for what changes, or whose pool does: a cluster that is down holds up nothing else."""
        services, layout, skips = self._registry.services, draft.layout, reading.application.skip_checks
        changed, pools = {each.name for each in draft.update.definitions}, {p.name for p in draft.update.pools}
        candidates = endpoints_elsewhere(services, versions, skips, layout)
        for each in reading.definitions:
            path = DEFINED_KINDS[each.record.kind].section, each.name
            tasks = {(*path, *at): t for at, t in each.spec.tasks().items() if each.name in changed or t.pool in pools}
            candidates += tasks_elsewhere(services, tasks, each.revision.pins, each.revision.folder, skips, layout)
        if not skips:
            await look_for_runtime_images(services.room.layout.pools, layout.pools, found)
        return await sound_out(services, candidates, found)

    def _versions_to_inspect(self, reading: _Reading, pins: Mapping[str, Pins]) -> tuple[list[Version], Layout]:
        """Only the endpoints that change."""
        draft = Draft(self._registry, reading.project, reading.application.file, reading.who, Collector())
        plan(draft, pins, {}, reading.wishes)
        names = reading.project.endpoints.keys() - draft.known
        versions = [each for each in draft.update.versions if each.record.workload in names]
        code = {pin.key for each in versions if reads_the_project(each.spec) and (pin := each.record.pins.code)}
        if draft.layout.cards() and (missing := self._disk.missing_trees(code)):
            raise MissingTrees(missing)  # even for a dry run, whose verdict would otherwise differ
        return versions, draft.layout

    def _require_trees(self, reading: _Reading, pins: Mapping[str, Pins]) -> None:
        wanted = [*pins.values(), *(definition.revision.pins for definition in reading.definitions)]
        keys = {pin.key for each in wanted for pin in each.all() if pin.kind == "tree"}
        if not reading.application.dry_run and (missing := self._disk.missing_trees(keys)):
            raise MissingTrees(missing)

    async def _commit(self, reading: _Reading, draft: Draft) -> None:
        registry = self._registry
        for name in reading.project.endpoints.keys() & registry.endpoints.keys():
            registry.endpoints[name].rollout.last_failed = None  # the file no longer asks for it
        await registry.commit(draft.update)
        for change in (change for change in draft.changes if change.action != "unchanged"):
            what = f"revision {change.revision} applied" if change.revision else f"{change.action}d"
            news = f"{what} by {reading.who.holder}"
            if change.kind == KIND:
                registry.services.journal.event(None, f"the server's `{change.name}` was {news}")
            else:
                registry.services.journal.event(change.name, news)
        self._disk.tidy_soon()


def _uses_cards(definition: Definition[DefinedSpec]) -> bool:
    tasks = definition.spec.tasks().values()
    return any(reads_the_project(task.as_command()) and task.gpu.count != 0 for task in tasks)


def _cards_left_out(draft: Draft) -> Iterator[str]:
    names: dict[str, list[str]] = {}
    for version in draft.update.versions:
        if (need := version.need(draft.layout)) and (why := why_left_out(need, draft.layout.cards())):
            names.setdefault(why, []).append(version.record.workload)
    return (f"{listed(them)} {why}" for why, them in names.items())


def _is_local(project: Project, name: str) -> bool:
    spec = project.endpoints[name]
    return not isinstance(spec.model, HubModel | RemoteModel) and not isinstance(spec.files, HubModel | RemoteModel)


def _local_pins(project: Project, name: str, snapshots: Mapping[str, Pins]) -> Pins:
    spec, pins = project.endpoints[name], snapshots.get(name, Pins())
    for key in ("model", "files"):
        if isinstance(getattr(spec, key), PathModel) != (getattr(pins, key) is not None):
            raise SpecError(f"{name} must come with a snapshot of its `{key}` if that is a local path, and only then.")
    if pins.image:
        raise SpecError(f"The images of {name} are the server's to pin.")
    if not all(pin.is_snapshot for pin in pins.all()):
        raise SpecError(f"A snapshot of {name} is not named by its key, its size and at most one file in it.")
    return pins
