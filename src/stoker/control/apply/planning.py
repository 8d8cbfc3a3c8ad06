"""The difference between a file and what has been applied."""

import json
import time
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from stoker import views
from stoker.control.access.tokens import may_manage
from stoker.control.apply.pools_elsewhere import chosen_for, is_as_applied
from stoker.control.apply.server_keys import differences
from stoker.control.apply.shipping import original_of, with_deployed_weights
from stoker.control.endpoints.endpoint import Endpoint
from stoker.control.endpoints.version import Version
from stoker.control.registry import Registry, Update
from stoker.core.elsewhere import is_proxied
from stoker.core.endpoints.addresses import host_port
from stoker.core.gpus.cards import require_cards
from stoker.core.gpus.misfit import Misfit
from stoker.core.gpus.shared_cards import NOT_IN_A_POD
from stoker.core.gpus.suitability import Unsuitable
from stoker.core.models.payload import Payload, payload_of_files
from stoker.core.wording import listed
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import Collector, Mistake, Mistakes, SpecError, without_credentials
from stoker.spec.pins import Pins
from stoker.spec.places.machine import RentedPoolSpec
from stoker.spec.pool import KubernetesPoolSpec, PoolSpec
from stoker.spec.pools import budget_of
from stoker.spec.project import Project
from stoker.store.records import Learnt, PoolRecord, RevisionRecord, TokenRecord, WorkloadRecord

_NOT_IN_A_REPLICA = ("price", "stop_after", "gpu", "cards")


class Wishes(NamedTuple):
    prune: bool
    canary_percent: int | None
    skip_checks: bool
    preview_of: str | None  # then the file holds only that preview, and says nothing of the project's rest


class Planner:
    def __init__(
        self, registry: Registry, project: Project, file: dict[str, Any], who: TokenRecord, found: Collector
    ) -> None:
        self.update = Update()
        self.changes: list[views.Change] = []
        self.notes: list[str] = []
        self.known: set[str] = set()  # the endpoints whose payloads need not be read again
        self.unusable: set[str] = set()  # the pools that have no machine
        self.layout = registry.services.room.layout
        self._registry = registry
        self._project = project
        self._file = file
        self._who = who
        self._found = found
        self._now = time.time()

    def plan(self, pins: Mapping[str, Pins], payloads: Mapping[str, Payload], wishes: Wishes) -> None:
        pruned = self._leftovers(prune=True) if wishes.prune and not wishes.preview_of else {}
        for name in self._project.pools:
            with self._found.at("pools", name):
                self._plan_pool(name, pins, pruned)
        if self.unusable:  # each of their workloads would add that there is no such pool
            self._found.raise_any()
        if not wishes.preview_of:
            self._plan_leftover_workloads(wishes.prune)
            self._plan_leftover_pools(wishes.prune)
        for name, spec in self._project.endpoints.items():
            document = self._file["endpoints"][name]
            record = RevisionRecord(name, 1, document, pins[name], self._now, self._who.holder)
            version = Version(record, spec).expiring_from(self._now).changed(skips_checks=wishes.skip_checks)
            with self._found.at("endpoints", name):
                version, note = with_deployed_weights(version, self._registry.endpoints.get(name))
                self.notes += filter(None, [note])
            payload = payloads.get(name) or payload_of_files(version.spec, version.record.pins)
            self._plan_endpoint(version.carrying(payload), wishes)
        for name, endpoint in self._registry.endpoints.items():
            is_elsewhere = name not in self._project.endpoints and name not in self.update.removed_workloads
            if is_elsewhere and self._loses_cards(endpoint):
                version = endpoint.rollout.newest.version.to_run_again(wishes.skip_checks)
                self._revise(endpoint, version, ["its pool changes"], is_forced=True)

    def _plan_pool(self, name: str, pins: Mapping[str, Pins], pruned: Collection[str]) -> None:
        written, applied = self._project.pools[name], self._registry.pools.get(name)
        may_change = self._who.role == "admin" and (applied is None or applied.project == self._project.project)
        if not may_change and is_as_applied(written, self.layout.pools.get(name)):
            self._plan_budget(name)
            return
        try:
            spec = chosen_for(self._registry, self._project, name, pins, pruned)
        except Misfit as misfit:
            self.unusable.add(name)
            raise Mistakes([Mistake(misfit.setting, str(misfit))]) from None
        if self.layout.pools.get(name) == spec:
            self._plan_budget(name)
            return
        self._require_the_right_to(applied)
        self.layout = replace(self.layout, declared={**self.layout.declared, name: spec})
        if spec.cards and not self.layout.driver_problem:
            require_cards(self.layout.offered_to(name), spec.cards)
        document = self._file["pools"][name] or {}
        if isinstance(spec, RentedPoolSpec) and spec != written:
            document = document | {"machine": spec.machine}
        self.update.pools.append(PoolRecord(name, self._project.project, document))
        details = pool_differences(applied.document, document) if applied else []
        details += self._budget_news(name)
        self.changes.append(views.Change(name, "pool", "update" if applied else "create", details))

    def _plan_budget(self, name: str) -> None:
        """Of a pool that is otherwise as it was applied."""
        budget, applied = self._project.pool_budgets.get(name), self._registry.pools.get(name)
        if not (details := self._budget_news(name)):
            return
        if applied and budget is None and (self._who.role != "admin" or applied.project != self._project.project):
            self.notes.append(f"Pool {name} keeps the `budget` that an admin has set in project {applied.project}.")
            return
        with self._found.at("budget"):
            self._require_the_right_to(applied)
            document = {key: value for key, value in (applied.document if applied else {}).items() if key != "budget"}
            document |= {"budget": self._file["pools"][name]["budget"]} if budget else {}
            self.update.rebudgeted_pools.append(PoolRecord(name, self._project.project, document))
            self.changes.append(views.Change(name, "pool", "update", details))

    def _budget_news(self, pool: str) -> list[str]:
        applied = self._registry.pools.get(pool)
        old, new = budget_of(applied.document if applied else None), self._project.pool_budgets.get(pool)
        return [] if old == new else [f"budget{' ' if old else ': '}{line}" for line in differences(old, new)]

    def _require_the_right_to(self, pool: PoolRecord | None) -> None:
        if self._who.role != "admin":
            raise SpecError("Only an admin may add or change a pool.")
        if pool and pool.project != self._project.project:
            raise SpecError(f"Project {pool.project} has set this pool otherwise. Leave it out, or change it there.")

    def _leftovers(self, prune: bool) -> dict[str, str]:
        """The kinds of the project's workloads that the file no longer has."""
        in_the_file = self._project.sections
        leftovers = {
            record.name: record.kind
            for record in self._registry.records()
            if record.project == self._project.project
            and record.name not in in_the_file
            and may_manage(self._who, record.owner)
        }
        for name, endpoint in self._registry.endpoints.items():
            if (original := original_of(endpoint)) and not (prune and original in leftovers):
                leftovers.pop(name, None)  # a preview expires by itself, and goes sooner only with its original
        return leftovers

    def _plan_leftover_workloads(self, prune: bool) -> None:
        leftovers = self._leftovers(prune)
        if prune:
            self.update.removed_workloads = list(leftovers)
            self.changes += [views.Change(name, kind, "remove") for name, kind in leftovers.items()]
        elif leftovers:
            self.notes.append(
                f"No longer in the file, and left as they are: {', '.join(leftovers)}. --prune removes them."
            )

    def _plan_leftover_pools(self, prune: bool) -> None:
        used, runs = self._pools_in_use() - {"local"}, self._runs_by_pool()
        for name, pool in self._registry.pools.items():
            if pool.project != self._project.project or name in self._project.pools or self._who.role != "admin":
                continue
            if prune and name not in used and name not in runs:
                self.update.removed_pools.append(name)
                self.changes.append(views.Change(name, "pool", "remove", _lost_with(self.layout.pools[name])))
                self.layout = replace(
                    self.layout, declared={k: v for k, v in self.layout.declared.items() if k != name}
                )
            else:
                ending = f"Unfinished runs use it: {listed(runs[name])}." if name in runs else "--prune removes them."
                why = "Workloads use it." if name in used else ending
                self.notes.append(f"Pool {name} is no longer in the file, and keeps its settings. {why}")

    def _pools_in_use(self) -> set[str]:
        registry, project, removed = self._registry, self._project, set(self.update.removed_workloads)
        endpoints = {name: endpoint.spec for name, endpoint in registry.endpoints.items()} | project.endpoints
        defined = {name: each.spec for name, each in registry.definitions.items()}
        defined |= {name: spec for _, name, spec in project.defined()}
        tasks = (task for name, spec in defined.items() if name not in removed for task in spec.tasks().values())
        return {spec.pool for name, spec in endpoints.items() if name not in removed} | {task.pool for task in tasks}

    def _runs_by_pool(self) -> dict[str, list[str]]:
        """Without those that are cancelled along with their workloads. The local pool is there with no settings."""
        removed = {(name, self._registry.require(name).owner) for name in self.update.removed_workloads}
        found: dict[str, list[str]] = {}
        for run in self._registry.unfinished_runs() if self._registry.pools.keys() - self._project.pools else ():
            if (run.record.name, run.record.owner) not in removed:
                for pool in {task.pool for task in run.tasks} - {"local"}:
                    found.setdefault(pool, []).append(run.label)
        return found

    def _plan_endpoint(self, version: Version, wishes: Wishes) -> None:
        name, canary_percent = version.record.workload, wishes.canary_percent
        if (endpoint := self._registry.endpoints.get(name)) is None:
            record = WorkloadRecord(
                name, "endpoint", self._project.project, self._who.holder, preview_of=wishes.preview_of
            )
            self.update.workloads.append(record)
            self.update.versions.append(version)
            pins = {key: pin for key, pin in vars(version.record.pins).items() if pin and pin.version}
            details = [
                f"{key}: {shown_setting(version.record.document[key])} ({pin.version})" for key, pin in pins.items()
            ]
            self.changes.append(views.Change(name, "endpoint", "create", details, 1))
            return
        newest = endpoint.rollout.newest
        version = version.with_images_of(newest.version)
        details = [_describe(key, newest.version, version) for key in version.differences(newest.version)]
        if loses_cards := self._loses_cards(endpoint):
            details.append("its pool changes")
        if has_failed := bool(newest.failure and not newest.is_proven):
            details = details or [f"revision {newest.version.number} failed, so it is tried again"]
        elif version.record.skips_checks and self._is_refused(newest.version):
            details, has_failed = details or ["it is tried without the checks"], True
        if version.runs_as(newest.version) and not (loses_cards or has_failed):  # so what is known of that holds
            self.known.add(name)
            known = newest.version.record
            version = version.changed(payload=known.payload, skips_checks=known.skips_checks)
        share = newest.version.record.canary_percent
        if share and canary_percent not in (None, share):
            details.append(f"canary: {share}% -> {canary_percent}%")
        if wishes.preview_of:
            details = details or ["its expiry is renewed"]
        if not details:
            self.changes.append(views.Change(name, "endpoint", "unchanged"))
            return
        is_same_canary = endpoint.rollout.candidate is not None and version.runs_as(newest.version)
        percent = canary_percent or (share if is_same_canary else None)
        serving = endpoint.rollout.serving
        if serving is None or (version.runs_as(serving.version) and not loses_cards):
            percent = None  # there would be nothing to compare it with
        elif percent and (obstacle := _against_a_canary(serving.version.spec, version.spec, self.layout.pools)):
            self._found.add(f"{obstacle}, so they can't serve together. Apply it without --canary.", "endpoints", name)
        self._revise(endpoint, version.changed(canary_percent=percent), details, loses_cards or has_failed)

    def _revise(self, endpoint: Endpoint, version: Version, details: list[str], is_forced: bool) -> None:
        version = next_version(endpoint, version, self._who, "; ".join(details))
        self.update.versions.append(version)
        self.update.forced |= {endpoint.name} if is_forced else set()
        self.changes.append(views.Change(endpoint.name, "endpoint", "update", details, version.number))

    def _is_refused(self, version: Version) -> bool:
        """As after a change of driver."""
        try:
            version.to_run_again(False).need(self.layout)
            version.need(self.layout)
        except SpecError as error:
            return isinstance(error, Unsuitable)
        return False

    def _loses_cards(self, endpoint: Endpoint) -> bool:
        """Whether it could be running somewhere that the pools, as they are about to be, don't allow."""
        before, version = self._registry.services.room.layout, endpoint.rollout.newest.version
        if before.declared == self.layout.declared:
            return False
        was, will_be = (_placing(each.pools.get(version.spec.pool), version.spec) for each in (before, self.layout))
        if was != will_be:
            return True
        try:
            old = before.cards_for(version.spec, version.record.pins)
        except SpecError:
            return False
        try:
            new = self.layout.cards_for(version.spec, version.record.pins)
        except SpecError:
            return True
        return bool(old) != bool(new) or any(card not in new for card in old)


def next_version(endpoint: Endpoint, like: Version, who: TokenRecord, note: str) -> Version:
    """What was learnt of the same weights still holds; the start time is the best guess for any."""
    newest = endpoint.rollout.newest.version
    has_same_weights = {"model", "files", "dtype", "code", "run", "image", "args", "containers"}.isdisjoint(
        like.differences(newest)
    )
    peak = like.record.learnt.peak_bytes or (newest.record.learnt.peak_bytes if has_same_weights else None)
    return like.changed(
        number=endpoint.rollout.last_number + 1,
        created_at=time.time(),
        author=who.holder,
        note=note,
        status="pending",
        learnt=Learnt(like.record.learnt.environment, peak, newest.record.learnt.cold_start_seconds),
    )


def _lost_with(pool: PoolSpec) -> list[str]:
    return ["its VM is deleted, with its disk and the named volumes there"] if isinstance(pool, RentedPoolSpec) else []


def _against_a_canary(serving: EndpointSpec, canary: EndpointSpec, pools: Mapping[str, PoolSpec]) -> str | None:
    if is_proxied(serving, pools) != is_proxied(canary, pools):
        return "One revision is a Python model and the other a server"
    port = host_port(canary, pools)
    return f"Both revisions need port {port}" if port and port == host_port(serving, pools) else None


def _placing(pool: PoolSpec | None, spec: EndpointSpec) -> object:
    """All of a pool's settings that go into one of the endpoint's replicas, other than its cards."""
    if isinstance(pool, KubernetesPoolSpec):
        return {key: value for key, value in vars(pool).items() if key not in NOT_IN_A_POD}
    if pool and pool.kind != "local":
        return {key: value for key, value in vars(pool).items() if key not in _NOT_IN_A_REPLICA}
    return pool.container_engine if pool and spec.is_in_containers else None


def pool_differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    def describe(key: str) -> str:
        before, after = old.get(key), new.get(key)
        if key != "env":
            return f"{key}: {shown_setting(before)} -> {shown_setting(after)}"
        before, after = before or {}, after or {}  # its values are often secrets in all but name
        return f"env: {', '.join(sorted(name for name in before | after if before.get(name) != after.get(name)))}"

    return [describe(key) for key in {**old, **new} if key != "budget" and old.get(key) != new.get(key)]


def _describe(key: str, old: Version, new: Version) -> str:
    before, after = old.record.document.get(key), new.record.document.get(key)
    if key == "env":  # its values are often secrets in all but name
        names = {name for name, _ in old.spec.env.items() ^ new.spec.env.items()}
        return f"env: {', '.join(sorted(names))}"
    if key == "containers":  # they hold `env` too
        members = old.spec.containers, new.spec.containers
        names = {name for name in members[0] | members[1] if members[0].get(name) != members[1].get(name)}
        return f"containers: {', '.join(sorted(names)) or 'their order'}"
    if key == "code" or getattr(old.spec, key) == getattr(new.spec, key):
        pins = [getattr(version.record.pins, key) for version in (old, new)]
        before, after = (pin and (pin.version or pin.key[:12]) for pin in pins)
    return f"{key}: {shown_setting(before)} -> {shown_setting(after)}"


def shown_setting(value: object) -> str:
    text = "not set" if value is None else value if isinstance(value, str) else json.dumps(value)
    return without_credentials(text)[:200]
