"""The checks that every new revision passes, whether it comes from a file or from a rollback."""

import time
from collections.abc import Collection, Mapping

from stoker.control.errors import NotFound
from stoker.control.registry import Registry, Update, need_of
from stoker.control.tokens import Tokens, may_manage
from stoker.control.version import Version
from stoker.core.admission import admit, over_limits, require_room_for_both
from stoker.core.footprint import require_room_for_weights
from stoker.core.layout import Layout
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import Collector
from stoker.spec.model import HubModel
from stoker.store.records import TokenRecord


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
    registry: Registry, specs: Mapping[str, EndpointSpec], removed: Collection[str], found: Collector
) -> None:
    """An alias and a command's fixed port each belong to one endpoint."""
    others = {name: each.spec for name, each in registry.endpoints.items() if name not in specs and name not in removed}
    named = {alias: name for name, spec in others.items() for alias in (name, *spec.aliases)}
    ports = {spec.host_port: name for name, spec in others.items() if spec.host_port}
    for name in specs:
        if (owner := named.setdefault(name, name)) != name:
            found.add(f"{name} is an alias of {owner}. Choose another name.", "endpoints", name)
    for name, spec in specs.items():
        for alias in spec.aliases:
            if (owner := named.setdefault(alias, name)) != name:
                found.add(f"{alias} already leads to {owner}. Choose another alias.", "endpoints", name, "aliases")
        if spec.host_port and (owner := ports.setdefault(spec.host_port, name)) != name:
            found.add(f"{owner} has this port. Leave `port` out, and listen on $PORT.", "endpoints", name, "port")


def check_room(registry: Registry, tokens: Tokens, update: Update, layout: Layout, found: Collector) -> None:
    """Also gives the update its guaranteed replicas' homes."""
    records = {name: endpoint.record for name, endpoint in registry.endpoints.items()}
    records |= {record.name: record for record in update.workloads}
    changed = {version.record.workload: version for version in update.versions}
    demands = registry.demands(layout, left_out={*changed, *update.removed_workloads})
    for name, version in changed.items():
        with found.at("endpoints", name, "gpu" if version.spec.pool in layout.pools else "pool"):
            demands += filter(None, [registry.demand(records[name], version, layout)])
            _require_room_for_weights(version, layout)
            if (serving := registry.need_beside(version, layout)) and (canary := need_of(version, layout)):
                require_room_for_both(serving, canary, layout.cards())
    cards = registry.services.room.as_reserved(layout.cards())
    update.homes, refusals = admit(demands, changed, cards, registry.homes, time.time())
    for name, message in [*refusals.items(), *over_limits(demands, changed, cards, tokens.gpu_limit).items()]:
        found.add(message, "endpoints", name, "gpu")


def _require_room_for_weights(version: Version, layout: Layout) -> None:
    """Only where it is known that all of the files go onto the card."""
    spec, pins = version.spec, version.record.pins
    if pins.model and (isinstance(spec.model, HubModel) or pins.model.entry):
        require_room_for_weights(layout.cards_for(spec, pins), pins.model.size // (2 if spec.dtype else 1))
