"""`stoker preview`: applies a copy of one endpoint, and nothing else of its file."""

from dataclasses import dataclass, field, replace
from typing import Any

from stoker import views
from stoker.control.access.tokens import may_manage
from stoker.control.apply.applying import Application
from stoker.control.control import Control
from stoker.control.errors import NotFound
from stoker.core.endpoints.addresses import host_port
from stoker.core.endpoints.previews import as_preview, name_for_id, require_no_fixed_port, volume_changes
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import Collector, Mistakes, SpecError
from stoker.spec.pins import Pins
from stoker.spec.project import parse_project
from stoker.spec.runs.pipeline_step import parse_lifetime
from stoker.store.records import TokenRecord


@dataclass(frozen=True)
class Preview:
    project: str
    endpoint: str  # the original's name. It need not have been applied
    id: str  # any text, such as a branch's name
    document: dict[str, Any]  # the endpoint, as in stoker.yaml
    expires: str  # such as 2d
    snapshots: Pins = field(default_factory=Pins)
    skip_checks: bool = False


async def apply_preview(control: Control, order: Preview, who: TokenRecord) -> views.Plan:
    """Raises as an apply does. The paths of its mistakes are those of the original."""
    registry, original = control.registry, order.endpoint
    parse_lifetime(order.expires)
    spec = parse_project({"project": order.project, "endpoints": {original: order.document}}).endpoints[original]
    name = name_for_id(original, order.id)
    _check(control, original, spec, who)
    # A project is named after its folder by default, and CI chooses that.
    known = registry.record_of(name) or registry.record_of(original)
    project = known.project if known else order.project
    file = {"project": project, "endpoints": {name: as_preview(order.document, spec, order.expires)}}
    application = Application(file, {name: order.snapshots}, skip_checks=order.skip_checks)
    try:
        plan = await control.applier.apply(application, who, preview_of=original)
    except Mistakes as error:
        raise Mistakes(replace(each, path=("endpoints", original, *each.path[2:])) for each in error.mistakes) from None
    return replace(plan, notes=[*plan.notes, *volume_changes(spec)])


def _check(control: Control, original: str, spec: EndpointSpec, who: TokenRecord) -> None:
    """An apply refuses these too, but its fixes would change the original."""
    found, pools = Collector(), control.room.layout.pools
    with found.at("endpoints", original, "pool"):
        if spec.pool not in pools:
            raise SpecError(f"The server has no pool {spec.pool}, and a preview adds none. Have an admin apply it.")
    with found.at("endpoints", original, "port"):
        require_no_fixed_port(original, host_port(spec, pools) if spec.pool in pools else None)
    for secret in spec.secret_names:
        with found.at("endpoints", original, "secrets"):
            _require_own(control, secret, who)
    found.raise_any()


def _require_own(control: Control, secret: str, who: TokenRecord) -> None:
    try:
        owner = control.secrets.find(secret).owner
    except NotFound as error:
        raise SpecError(str(error)) from None
    if not may_manage(who, owner):
        fix = f"Set one for previews with this token, and add --secret {secret}=ITS_NAME."
        raise SpecError(f"The secret {secret} belongs to {owner}. {fix}")
