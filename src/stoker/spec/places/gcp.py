"""`kind: gcp`."""

from typing import Annotated, Any, ClassVar

from stoker.facts.machines import machine_named
from stoker.spec.errors import Collector, SpecError
from stoker.spec.places.machine import RentedPoolSpec, parse_range
from stoker.spec.pool import POOL_SLIPS, PoolKind
from stoker.spec.reading import fields, shapes
from stoker.spec.reading.keys import Key, Keys
from stoker.spec.reading.values import matching, read_list, read_text

NAME = r"[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?"
PROJECT = r"(?:[a-z0-9.-]{1,100}:)?[a-z][-a-z0-9]{4,28}[a-z0-9]"
REGION = r"[a-z]{2,20}-[a-z]{2,20}[0-9]{1,2}"


def text_like(pattern: str, what: str, example: str, description: str) -> Key:
    return fields.text(matching(pattern, f"{what}. Write it as in {example}"), description)


_parse_zone = matching(rf"{REGION}-[a-z]", "a zone. Write it as in us-central1-a")
PROJECT_KEY = text_like(PROJECT, "a project's id", "acme-ml", "The project's id.")
ACCOUNT = (r"[a-z0-9-]{1,63}@[a-z0-9.-]{1,150}\.gserviceaccount\.com", "a service account's address")
ACCOUNT_EXAMPLE = "models@acme-ml.iam.gserviceaccount.com"


class GcpPoolSpec(RentedPoolSpec):
    PLACE_KEYS: ClassVar[tuple[str, ...]] = ("project", "zone", "subnet")
    VM_KEYS: ClassVar[tuple[str, ...]] = ("image", "service_account", "local_ssds", "private")

    project: Annotated[str, PROJECT_KEY] = ""
    zone: Annotated[str, fields.text(_parse_zone, "Where the VM is made, such as us-central1-a.")] = ""
    other_zones: Annotated[
        tuple[str, ...] | None,
        Key(
            lambda value: read_list(value, lambda each: _parse_zone(read_text(each))),
            shapes.ONE_OR_MORE,
            "To try when `zone` has no capacity. By default, all of its region that have the machine type.",
        ),
    ] = None
    subnet: Annotated[
        str,
        text_like(NAME, "a subnet's name", "default", "A subnet of the project in that region. By default, default."),
    ] = "default"
    ssh_from: Annotated[
        tuple[str, ...],
        Key(
            lambda value: read_list(value, lambda each: parse_range(read_text(each))),
            shapes.ONE_OR_MORE,
            "The addresses that may reach port 22. By default, all.",
        ),
    ] = ("0.0.0.0/0",)
    private: Annotated[bool, fields.boolean("Give the VM no public address, and reach it at its private one.")] = False
    image: Annotated[
        str | None,
        text_like(
            rf"projects/{PROJECT}/global/images/(?:family/)?{NAME}",
            "an image or a family",
            "projects/acme-ml/global/images/family/gpu",
            "`projects/P/global/images/NAME` or `.../images/family/NAME`. By default, Google's Deep Learning VM.",
        ),
    ] = None
    service_account: Annotated[
        str | None, text_like(*ACCOUNT, ACCOUNT_EXAMPLE, "What the VM acts as. By default it has no account.")
    ] = None
    local_ssds: Annotated[
        int, fields.integer(0, 24, "The least number of 375 GiB NVMe disks for scratch space. They cost extra.")
    ] = 0

    @property
    def region(self) -> str:
        return self.zone.rpartition("-")[0]


def local_ssds_to_attach(machine_name: str, least: int) -> int:
    """Each type takes only some numbers of them. Raises SpecError."""
    machine = machine_named(machine_name)
    if not least or (machine and machine.disk_bytes):
        return 0
    if not machine:
        return least  # Google will judge
    counts: list[int] = {
        "g2": [machine.cards],
        "a2": [count for count in (1, 2, 4, 8) if count >= min(machine.cards, 8)],
        "n1": [*range(1, 9), 16, 24],
    }.get(machine.name[:2], [least])
    if least > counts[-1]:
        raise SpecError(f"A {machine.name} takes at most {counts[-1]}. Lower `local_ssds`, or name a larger `machine`.")
    return next(count for count in counts if count >= least)


def _check(values: dict[str, Any], found: Collector) -> None:
    region = values.get("zone", "").rpartition("-")[0]
    for zone in values.get("other_zones", ()):
        if region and zone.rpartition("-")[0] != region:
            found.add(
                f"{zone} is not in {region}, where the pool's subnet and address are. Leave it out.", "other_zones"
            )
    if values.get("private") and values.get("static_ip"):
        found.add("A `private` VM has no public address to keep. Leave out one of the two.", "static_ip")
    if values.get("ssh_from") == ():
        found.add("The server must reach the VM. Give its address, or leave `ssh_from` out.", "ssh_from")
    with found.at("local_ssds"):
        local_ssds_to_attach(values.get("machine", ""), values.get("local_ssds", 0))


_SLIPS = POOL_SLIPS | {
    "project": "project_id",
    "zone": "region location",
    "other_zones": "zones",
    "machine": "machine_type instance_type",
    "subnet": "network subnetwork",
    "image": "boot_image image_family source_image",
    "spot": "preemptible",
}
GCP = PoolKind(
    GcpPoolSpec,
    Keys("a Google Cloud pool", "kind: gcp", GcpPoolSpec.file_keys(), _SLIPS),
    required={"project": "acme-ml", "zone": "us-central1-a"},
    check=_check,
)
