"""The difference between a file and what has been applied: its pools, what it no longer has, and its endpoints."""

from collections.abc import Mapping

from stoker import views
from stoker.control.access.tokens import may_manage
from stoker.control.apply.draft import Draft, Wishes
from stoker.control.apply.endpoint_planning import plan_endpoints
from stoker.control.apply.pool_planning import plan_leftover_pools, plan_pool
from stoker.control.apply.shipping import original_of
from stoker.core.models.payload import Payload
from stoker.spec.pins import Pins


def plan(draft: Draft, pins: Mapping[str, Pins], payloads: Mapping[str, Payload], wishes: Wishes) -> None:
    pruned = _leftovers(draft, prune=True) if wishes.prune and not wishes.preview_of else {}
    for name in draft.project.pools:
        with draft.found.at("pools", name):
            plan_pool(draft, name, pins, pruned)
    if draft.unusable:  # each of their workloads would add that there is no such pool
        draft.found.raise_any()
    if not wishes.preview_of:
        _plan_leftover_workloads(draft, wishes.prune)
        plan_leftover_pools(draft, wishes.prune)
    plan_endpoints(draft, pins, payloads, wishes)


def _leftovers(draft: Draft, prune: bool) -> dict[str, str]:
    """The kinds of the project's workloads that the file no longer has."""
    in_the_file = draft.project.sections
    leftovers = {
        record.name: record.kind
        for record in draft.registry.records()
        if record.project == draft.project.project
        and record.name not in in_the_file
        and may_manage(draft.who, record.owner)
    }
    for name, endpoint in draft.registry.endpoints.items():
        if (original := original_of(endpoint)) and not (prune and original in leftovers):
            leftovers.pop(name, None)  # a preview expires by itself, and goes sooner only with its original
    return leftovers


def _plan_leftover_workloads(draft: Draft, prune: bool) -> None:
    leftovers = _leftovers(draft, prune)
    if prune:
        draft.update.removed_workloads = list(leftovers)
        draft.changes += [views.Change(name, kind, "remove") for name, kind in leftovers.items()]
    elif leftovers:
        draft.notes.append(
            f"No longer in the file, and left as they are: {', '.join(leftovers)}. --prune removes them."
        )
