"""Revisions with the weights that a pipeline has made: who may deploy where, and what a later apply keeps."""

from collections.abc import Collection

from stoker.control.access.tokens import may_manage
from stoker.control.endpoints.endpoint import Endpoint
from stoker.control.endpoints.version import Version
from stoker.control.registry import Registry
from stoker.core.endpoints.previews import require_no_fixed_port
from stoker.core.models.payload import payload_of_files
from stoker.core.runs.shipping import outlasts, previewed_by, shipped_in, weights_key, with_weights
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import Collector, SpecError, did_you_mean
from stoker.spec.kinds import with_article
from stoker.spec.pins import Pin
from stoker.spec.project import parse_endpoint
from stoker.spec.runs.pipeline import PipelineSpec
from stoker.spec.runs.pipeline_step import DeploySpec
from stoker.store.records import TokenRecord


def check_deployments(registry: Registry, pipeline: PipelineSpec, who: TokenRecord | None, found: Collector) -> None:
    for name, deployment in pipeline.deployments().items():
        with found.at("steps", name, "deploy"):
            target_of(registry, deployment, who)


def target_of(
    registry: Registry, deployment: DeploySpec, who: TokenRecord | None, coming: Collection[str] = ()
) -> Endpoint:
    """`who` is the pipeline's owner, if they still have a token. `coming` are the endpoints applied with it."""
    name = deployment.deploy
    if definition := registry.definitions.get(name):
        raise SpecError(f"{name} is {with_article(definition.record.kind)}. Name an endpoint.")
    if (endpoint := registry.endpoints.get(name)) is None:
        hint = did_you_mean(name, [*registry.endpoints, *coming]) or " Put it under `endpoints`, and apply the file."
        raise SpecError(f"There is no endpoint {name}{', in this file or' * bool(coming)} on the server.{hint}")
    if who is None:
        raise SpecError("The pipeline's owner has no token any more, so it may deploy nothing.")
    if not may_manage(who, owner := endpoint.record.owner):
        raise SpecError(f"{name} belongs to {owner}. Only they or an admin may deploy to it.")
    require_previewable(deployment, endpoint.spec)
    return endpoint


def carrying_weights(version: Version, pin: Pin) -> Version:
    """Raises SpecError if its other keys don't go with them."""
    document, pins = with_weights(version.record.document, version.record.pins, weights_key(version.spec), pin)
    spec = parse_endpoint(document)
    return Version(version.changed(document=document, pins=pins).record, spec).carrying(payload_of_files(spec, pins))


def with_deployed_weights(version: Version, endpoint: Endpoint | None) -> tuple[Version, str | None]:
    """A file's revision as it is to be applied, with a note for the plan."""
    applied = endpoint.rollout.newest.version.record.pins if endpoint else None
    if applied is None or (pin := shipped_in(applied)) is None:
        return version, None
    name, key = version.record.workload, weights_key(version.spec)
    if not outlasts(applied, version.spec, version.record.pins):
        return version, f"{name} gives up what was deployed from {pin.version}, since its own weights or model changed."
    kept = f"{name} keeps the `{key}` deployed from {pin.version}, since the file's own has not changed."
    return carrying_weights(version, pin), f"{kept} `stoker rollback {name}` goes back a revision."


def original_of(endpoint: Endpoint) -> str | None:
    """If it is a preview, from `stoker preview` or from a pipeline."""
    pins = endpoint.rollout.newest.version.record.pins
    return endpoint.record.preview_of or (previewed_by(pins) if endpoint.expires_at else None)


def require_previewable(deployment: DeploySpec, spec: EndpointSpec) -> None:
    if deployment.preview:
        require_no_fixed_port(deployment.deploy, spec.host_port)
