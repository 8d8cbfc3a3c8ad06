"""`kind: aws`."""

import re
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

from stoker.spec.errors import Collector, SpecError, shown
from stoker.spec.places.machine import RentedPoolSpec, parse_range
from stoker.spec.pool import POOL_SLIPS, PoolKind
from stoker.spec.reading import fields, shapes
from stoker.spec.reading.keys import Key, Keys
from stoker.spec.reading.values import matching, read_list, read_text, refuse_too_many

_REGION = r"[a-z]{2,4}(-[a-z]+){1,2}-[0-9]{1,2}"
_MOST_RULES = 60  # of a security group
_LARGEST_DISK = 16 << 40


def _several(parse: Callable[[str], str], description: str, most: int = _MOST_RULES) -> Key:
    def read(value: object) -> tuple[str, ...]:
        items = tuple(dict.fromkeys(read_list(value, lambda each: parse(read_text(each)))))
        if not items:
            raise SpecError("This list is empty. Give at least one entry, or leave it out.")
        refuse_too_many(len(items), most)
        return items

    return Key(read, shapes.ONE_OR_MORE, description)


def _parse_region(text: str) -> str:
    if re.fullmatch(f"{_REGION}[a-z]", zone := text.strip()):
        raise SpecError(f"{shown(text)} is a zone. Its region is {zone[:-1]}.")
    return matching(_REGION, "a region of AWS, such as us-east-1")(text)


REGION = fields.text(_parse_region, "Such as us-east-1.")
PROFILE = fields.text(
    matching(r"[^\x00-\x1f\[\]]{1,128}", "the name of a profile. `aws configure list-profiles` lists them"),
    "In the server's AWS configuration. By default, the credentials that the SDK finds.",
)
_parse_subnet = matching(r"subnet-[0-9a-f]{8,17}", "a subnet's id, such as subnet-0a1b2c3d4e5f67890")
_parse_zone = matching(_REGION + r"[a-z0-9-]{0,12}[a-z]", "a zone, such as us-east-1a")
_parse_image = matching(
    r"ami-[0-9a-f]{8,17}|/[\w./-]{1,1000}",
    "an AMI's id, such as ami-0a1b2c3d4e5f67890, or the path of an SSM parameter",
)
_parse_instance_profile = matching(
    r"(arn:aws[a-z-]*:iam::[0-9]{12}:instance-profile/[\w+=,.@/-]*)?[\w+=,.@-]{1,128}",
    "the name or ARN of an instance profile, which is what gives a VM a role",
)


class AwsPoolSpec(RentedPoolSpec):
    PLACE_KEYS: ClassVar[tuple[str, ...]] = ("region", "profile")
    VM_KEYS: ClassVar[tuple[str, ...]] = ("zones", "subnet", "image", "instance_profile", "private")

    region: Annotated[str, REGION]
    profile: Annotated[str | None, PROFILE] = None
    zones: Annotated[
        tuple[str, ...], _several(_parse_zone, "Those to try, in order. By default, all that offer the machine.")
    ] = ()
    subnet: Annotated[
        tuple[str, ...], _several(_parse_subnet, "One, or one for each zone to try. By default, the default VPC's.")
    ] = ()
    image: Annotated[
        str | None,
        fields.text(_parse_image, "An AMI, or an SSM parameter that names one. By default, the Deep Learning AMI."),
    ] = None
    instance_profile: Annotated[
        str | None, fields.text(_parse_instance_profile, "Gives the VM and its workloads a role.")
    ] = None
    ssh_from: Annotated[
        tuple[str, ...], _several(parse_range, "The addresses that may reach port 22. By default, all.")
    ] = ("0.0.0.0/0",)
    private: Annotated[bool, fields.boolean("Give it no public address, and connect to its private one.")] = False


def _check(values: dict[str, Any], found: Collector) -> None:
    region = values.get("region", "")
    if stray := next((zone for zone in values.get("zones", ()) if not zone.startswith(region)), None):
        found.add(f"{stray} is not in {region}. Change one of the two.", "zones")
    if values.get("private") and values.get("static_ip"):
        found.add("`static_ip` is a public address, and `private` means none. Keep one of the two.", "static_ip")
    if (machine := values.get("machine")) and not re.fullmatch(r"[a-z0-9-]+\.[a-z0-9-]+", machine):
        found.add(f"{shown(machine)} is not an EC2 type, such as g6.xlarge. `stoker offers` lists them.", "machine")
    if values.get("disk", 0) > _LARGEST_DISK:
        found.add("The boot disk can have at most 16TiB.", "disk")


_SLIPS = {
    "machine": "instance_type",
    "zones": "zone availability_zone",
    "subnet": "subnet_id vpc",
    "image": "ami",
    "instance_profile": "role iam_role",
    "ssh_from": "allowed_ips cidr security_group",
    "static_ip": "elastic_ip",
}
AWS = PoolKind(
    AwsPoolSpec,
    Keys("an AWS pool", "kind: aws", AwsPoolSpec.file_keys(), POOL_SLIPS | _SLIPS),
    {"region": "us-east-1"},
    _check,
)
