"""`kind: vertex`."""

import re
from typing import Annotated, Any

from stoker.facts.machines import machine_named
from stoker.spec.errors import Collector, SpecError, shown
from stoker.spec.places.gcp import ACCOUNT, ACCOUNT_EXAMPLE, PROJECT_KEY, REGION, text_like
from stoker.spec.places.platform import PlatformPoolSpec
from stoker.spec.pool import POOL_SLIPS, PoolKind
from stoker.spec.reading import fields
from stoker.spec.reading.keys import Keys

_REGISTRY = rf"{REGION}-docker\.pkg\.dev(?:/[a-z0-9][a-z0-9._-]{{0,99}}){{2,8}}"


def _parse_machine(text: str) -> str:
    name = text.strip().lower()
    known = machine_named(name)
    has_no_cards = re.fullmatch(r"[cemn][0-9][a-z]?-[a-z]{3,12}-[0-9]{1,3}", name)
    if not (known.cloud == "gcp" if known else has_no_cards):
        raise SpecError(
            f"{shown(text)} is not a machine type of Google's that Stoker knows. `stoker offers` lists them."
        )
    return name


class VertexPoolSpec(PlatformPoolSpec):
    project: Annotated[str, PROJECT_KEY] = ""
    region: Annotated[str, text_like(REGION, "a region", "us-central1", "Where the models run.")] = ""
    registry: Annotated[
        str | None,
        text_like(
            _REGISTRY,
            "a repository of Artifact Registry",
            "us-central1-docker.pkg.dev/acme-ml/models",
            "Where images that Stoker builds are pushed: Artifact Registry, in that region.",
        ),
    ] = None
    machine: Annotated[
        str | None, fields.text(_parse_machine, "The machine type. By default, the cheapest that fits each endpoint.")
    ] = None
    service_account: Annotated[
        str | None, text_like(*ACCOUNT, ACCOUNT_EXAMPLE, "What the containers act as. By default, one of Vertex AI's.")
    ] = None

    @property
    def registry_host(self) -> str:
        return f"{self.region}-docker.pkg.dev"


def _check(values: dict[str, Any], found: Collector) -> None:
    if (region := values.get("region")) and not values.get("registry", f"{region}-docker").startswith(
        f"{region}-docker"
    ):
        cause = f"Vertex AI takes images only from the model's own region. Use a repository in {region}"
        found.add(f"{cause}, as in {region}-docker.pkg.dev/{values.get('project', 'acme-ml')}/models.", "registry")


_SLIPS = POOL_SLIPS | {"project": "project_id", "region": "location zone", "machine": "machine_type"}
VERTEX = PoolKind(
    VertexPoolSpec,
    Keys("a Vertex AI pool", "kind: vertex", VertexPoolSpec.file_keys(), _SLIPS),
    required={"project": "acme-ml", "region": "us-central1"},
    check=_check,
)
