"""The checks that every new revision passes, whether it comes from a file or from a rollback."""

import time
from collections.abc import Collection, Mapping

from stoker.control.access.tokens import Tokens, may_manage
from stoker.control.errors import NotFound
from stoker.control.registry import Registry, Update
from stoker.core.endpoints import addresses
from stoker.core.gpus.layout import Layout
from stoker.core.gpus.misfit import Misfit
from stoker.core.room.admission import admit, over_limits, require_room_for_both
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import Collector, SpecError
from stoker.spec.kinds import KIND_IN, with_article
from stoker.spec.project import Project
from stoker.store.records import TokenRecord


def check_owners(
    registry: Registry, project: Project, preview_of: str | None, who: TokenRecord, found: Collector
) -> None:
    for name, section in project.sections.items():
        if (applied := registry.record_of(name)) is None:
            continue
        if preview_of and applied.preview_of != preview_of:
            found.add(f"{name} is there already, and is no preview of {preview_of}. Give another id.", section, name)
        elif applied.preview_of != preview_of:
            found.add(f"{name} is a preview. Rename this one, or run `stoker rm {name}` first.", section, name)
        elif applied.project != project.project:
            found.add(f"{name} belongs to project {applied.project}. Rename it, or remove that one.", section, name)
        elif not may_manage(who, applied.owner):
            found.add(f"{name} belongs to {applied.owner}. Only they or an admin may change it.", section, name)
        elif applied.kind != KIND_IN[section]:
            was = f"{name} was applied as {with_article(applied.kind)}, and a name keeps its kind."
            found.add(f"{was} Rename this one, or run `stoker rm {name}` first.", section, name)


def check_secrets(registry: Registry, name: str, spec: EndpointSpec, who: TokenRecord, found: Collector) -> None:
    endpoint = registry.endpoints.get(name)
    granted = endpoint.spec.secret_names if endpoint else ()  # an admin may have given it one of theirs
    for secret in spec.secret_names:
        try:
            owner = registry.services.secrets.find(secret).owner
        except NotFound as error:
            found.add(str(error), "endpoints", name, "secrets")
            continue
        if not may_manage(who, owner) and secret not in granted:
            found.add(f"The secret {secret} belongs to {owner}. Use one of your own.", "endpoints", name, "secrets")


def check_names_and_ports(
    registry: Registry,
    specs: Mapping[str, EndpointSpec],
    removed: Collection[str],
    found: Collector,
    layout: Layout | None = None,
) -> None:
    others = {name: each.spec for name, each in registry.endpoints.items() if name not in specs and name not in removed}
    addresses.check_names_and_ports(specs, others, (layout or registry.services.room.layout).pools, found)


def check_room(registry: Registry, tokens: Tokens, update: Update, layout: Layout, found: Collector) -> None:
    """Also gives the update its guaranteed replicas' homes."""
    records = {name: endpoint.record for name, endpoint in registry.endpoints.items()}
    records |= {record.name: record for record in update.workloads}
    changed = {version.record.workload: version for version in update.versions}
    demands = registry.demands(layout, left_out={*changed, *update.removed_workloads})
    for name, version in changed.items():
        try:
            demands += filter(None, [registry.demand(records[name], version, layout)])
            if (serving := registry.need_beside(version, layout)) and (canary := version.need(layout)):
                require_room_for_both(serving, canary, layout.cards())
        except Misfit as error:
            found.add(str(error), "endpoints", name, *error.setting)
        except SpecError as error:
            found.add(str(error), "endpoints", name, "gpu" if version.spec.pool in layout.pools else "pool")
    cards = registry.services.room.as_reserved(layout.cards())
    update.homes, refusals = admit(demands, changed, cards, registry.homes, time.time())
    for name, message in [*refusals.items(), *over_limits(demands, changed, cards, tokens.gpu_limit).items()]:
        found.add(message, "endpoints", name, "gpu")
