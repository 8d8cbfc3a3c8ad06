"""The difference between a file's pools and those that have been applied."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from stoker import views
from stoker.control.apply.differences import pool_differences, setting_differences
from stoker.control.apply.draft import Draft
from stoker.control.apply.pools_elsewhere import chosen_for, is_as_applied
from stoker.core.gpus.cards import require_cards
from stoker.core.gpus.misfit import Misfit
from stoker.core.wording import listed
from stoker.spec.errors import Mistake, Mistakes, SpecError
from stoker.spec.pins import Pins
from stoker.spec.places.machine import RentedPoolSpec
from stoker.spec.pool import PoolSpec
from stoker.spec.pools import budget_of
from stoker.store.records import PoolRecord


def plan_pool(draft: Draft, name: str, pins: Mapping[str, Pins], pruned: Collection[str]) -> None:
    written, applied = draft.project.pools[name], draft.registry.pools.get(name)
    may_change = draft.who.role == "admin" and (applied is None or applied.project == draft.project.project)
    if not may_change and is_as_applied(written, draft.layout.pools.get(name)):
        _plan_budget(draft, name)
        return
    try:
        spec = chosen_for(draft.registry, draft.project, name, pins, pruned)
    except Misfit as misfit:
        draft.unusable.add(name)
        raise Mistakes([Mistake(misfit.setting, str(misfit))]) from None
    if draft.layout.pools.get(name) == spec:
        _plan_budget(draft, name)
        return
    _require_the_right_to(draft, applied)
    draft.layout = replace(draft.layout, declared={**draft.layout.declared, name: spec})
    if spec.cards and not draft.layout.driver_problem:
        require_cards(draft.layout.offered_to(name), spec.cards)
    document = draft.file["pools"][name] or {}
    if isinstance(spec, RentedPoolSpec) and spec != written:
        document = document | {"machine": spec.machine}
    draft.update.pools.append(PoolRecord(name, draft.project.project, document))
    details = pool_differences(applied.document, document) if applied else []
    details += _budget_news(draft, name)
    draft.changes.append(views.Change(name, "pool", "update" if applied else "create", details))


def plan_leftover_pools(draft: Draft, prune: bool) -> None:
    used, runs = _pools_in_use(draft) - {"local"}, _runs_by_pool(draft)
    for name, pool in draft.registry.pools.items():
        if pool.project != draft.project.project or name in draft.project.pools or draft.who.role != "admin":
            continue
        if prune and name not in used and name not in runs:
            draft.update.removed_pools.append(name)
            draft.changes.append(views.Change(name, "pool", "remove", _lost_with(draft.layout.pools[name])))
            draft.layout = replace(draft.layout, declared={k: v for k, v in draft.layout.declared.items() if k != name})
        else:
            ending = f"Unfinished runs use it: {listed(runs[name])}." if name in runs else "--prune removes them."
            why = "Workloads use it." if name in used else ending
            draft.notes.append(f"Pool {name} is no longer in the file, and keeps its settings. {why}")


def _plan_budget(draft: Draft, name: str) -> None:
    """Of a pool that is otherwise as it was applied."""
    budget, applied = draft.project.pool_budgets.get(name), draft.registry.pools.get(name)
    if not (details := _budget_news(draft, name)):
        return
    if applied and budget is None and (draft.who.role != "admin" or applied.project != draft.project.project):
        draft.notes.append(f"Pool {name} keeps the `budget` that an admin has set in project {applied.project}.")
        return
    with draft.found.at("budget"):
        _require_the_right_to(draft, applied)
        document = {key: value for key, value in (applied.document if applied else {}).items() if key != "budget"}
        document |= {"budget": draft.file["pools"][name]["budget"]} if budget else {}
        draft.update.rebudgeted_pools.append(PoolRecord(name, draft.project.project, document))
        draft.changes.append(views.Change(name, "pool", "update", details))


def _budget_news(draft: Draft, pool: str) -> list[str]:
    applied = draft.registry.pools.get(pool)
    old, new = budget_of(applied.document if applied else None), draft.project.pool_budgets.get(pool)
    return [] if old == new else [f"budget{' ' if old else ': '}{line}" for line in setting_differences(old, new)]


def _require_the_right_to(draft: Draft, pool: PoolRecord | None) -> None:
    if draft.who.role != "admin":
        raise SpecError("Only an admin may add or change a pool.")
    if pool and pool.project != draft.project.project:
        raise SpecError(f"Project {pool.project} has set this pool otherwise. Leave it out, or change it there.")


def _pools_in_use(draft: Draft) -> set[str]:
    registry, project, removed = draft.registry, draft.project, set(draft.update.removed_workloads)
    endpoints = {name: endpoint.spec for name, endpoint in registry.endpoints.items()} | project.endpoints
    defined = {name: each.spec for name, each in registry.definitions.items()}
    defined |= {name: spec for _, name, spec in project.defined()}
    tasks = (task for name, spec in defined.items() if name not in removed for task in spec.tasks().values())
    return {spec.pool for name, spec in endpoints.items() if name not in removed} | {task.pool for task in tasks}


def _runs_by_pool(draft: Draft) -> dict[str, list[str]]:
    """Without those that are cancelled along with their workloads. The local pool is there with no settings."""
    removed = {(name, draft.registry.require(name).owner) for name in draft.update.removed_workloads}
    found: dict[str, list[str]] = {}
    for run in draft.registry.unfinished_runs() if draft.registry.pools.keys() - draft.project.pools else ():
        if (run.record.name, run.record.owner) not in removed:
            for pool in {task.pool for task in run.tasks} - {"local"}:
                found.setdefault(pool, []).append(run.label)
    return found


def _lost_with(pool: PoolSpec) -> list[str]:
    return ["its VM is deleted, with its disk and the named volumes there"] if isinstance(pool, RentedPoolSpec) else []
