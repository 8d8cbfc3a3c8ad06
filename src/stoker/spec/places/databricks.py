"""`kind: databricks`."""

import re
from typing import Annotated, Any

from stoker.spec.errors import Collector, SpecError, shown
from stoker.spec.places.platform import PlatformPoolSpec
from stoker.spec.pool import POOL_SLIPS, PoolKind
from stoker.spec.reading import fields
from stoker.spec.reading.keys import Keys
from stoker.spec.reading.values import matching

_A_HOST = "https://acme.cloud.databricks.com"
_HOST = re.compile(r"(?:(https?)://)?([a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?)(:[0-9]{1,5})?(?:[/?#].*)?")
_PART = r"\w[\w-]{0,254}"


def _parse_host(text: str) -> str:
    """It may be any page's address, as copied from a browser."""
    if not (match := _HOST.fullmatch(text.strip().lower())):
        raise SpecError(f"{shown(text)} is not a workspace's address. Write it as in {_A_HOST}.")
    scheme, name, port = match.groups()
    if scheme == "http" and name not in ("localhost", "127.0.0.1"):
        raise SpecError("With http, the workspace's token would travel in the clear. Write https.")
    return f"{scheme or 'https'}://{name}{port or ''}"


_parse_name = matching(r"[^\x00-\x1f]{1,200}", "a name. Give one line of up to 200 characters")
_parse_node_type = matching(
    r"[A-Za-z][\w.-]{1,62}", "a node type. Write it as in g5.xlarge or Standard_NC24ads_A100_v4"
)


def _parse_runtime(text: str) -> str:
    if not re.fullmatch(r"[0-9]{1,3}(\.[0-9]{1,2})?(\.x-[a-z0-9.-]{1,60})?", version := text.strip().lower()):
        raise SpecError(f"{shown(text)} is not a Databricks Runtime. Write it as in 16.4 or 16.4.x-scala2.12.")
    return version


def _parse_volume(text: str) -> str:
    path = text.strip().removeprefix("dbfs:").rstrip("/")
    if re.fullmatch(rf"{_PART}\.{_PART}\.{_PART}", path, re.ASCII):
        return f"/Volumes/{path.replace('.', '/')}"
    if not re.fullmatch(rf"/Volumes(/{_PART}){{3,10}}", path, re.ASCII):
        raise SpecError(f"{shown(text)} is not a Unity Catalog volume. Write it as in /Volumes/main/default/stoker.")
    return path


class DatabricksPoolSpec(PlatformPoolSpec):
    host: Annotated[
        str | None,
        fields.text(
            _parse_host,
            "The workspace's address. Credentials then come from the server's variables, such as DATABRICKS_TOKEN.",
        ),
    ] = None
    profile: Annotated[
        str | None, fields.text(_parse_name, "In place of `host`: a profile in the server's .databrickscfg.")
    ] = None
    machine: Annotated[
        str | None, fields.text(_parse_node_type, "The node type. By default, the cheapest that fits.")
    ] = None
    runtime: Annotated[
        str | None, fields.text(_parse_runtime, "The Databricks Runtime. By default, the newest with long support.")
    ] = None
    policy: Annotated[
        str | None, fields.text(_parse_name, "A compute policy's name or id. Without one, nodes are on demand.")
    ] = None
    volume: Annotated[
        str | None,
        fields.text(
            _parse_volume, "A Unity Catalog volume, or a folder in one, through which jobs' files travel. Jobs need it."
        ),
    ] = None


def _check_workspace(values: dict[str, Any], found: Collector) -> None:
    if "host" in values and "profile" in values:
        found.add("A `profile` has its own host. Keep one of the two.", "profile")
    elif not (values.keys() & {"host", "profile"} or found.mistakes):
        found.add(f"A pool of kind databricks needs a `host` or a `profile`, as in `host: {_A_HOST}`.")


_SLIPS = {
    "host": "workspace workspace_url url",
    "machine": "node_type node_type_id instance_type",
    "runtime": "spark_version runtime_version",
    "policy": "policy_id",
    "volume": "storage",
}
DATABRICKS = PoolKind(
    DatabricksPoolSpec,
    Keys("a Databricks pool", "kind: databricks", DatabricksPoolSpec.file_keys(), POOL_SLIPS | _SLIPS),
    check=_check_workspace,
)
